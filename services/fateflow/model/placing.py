"""Placing cells on the tree, given the genes. Every cell is scored at every place, in one matrix product."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fateflow.core.counts import Counts
from fateflow.core.threads import map_in_threads
from fateflow.model.blocks import alike_cells, dense_block
from fateflow.model.places import Places
from fateflow.model.sites import Sites, dispersion_of

LEAST_LOG_WEIGHT = -30.0  # Keeps weights out of the subnormal floats.


@dataclass(frozen=True)
class Reference:
    """What a cell's counts are compared with."""

    places: Places
    expression: Tensor  # (genes, 2, places)
    ambient: Tensor  # (batches, genes, 2) as it is captured
    gain: Tensor  # (batches, genes, 2) the batch's detection, times its effect on the gene
    dispersion: Tensor  # (genes, 2)
    shares: Tensor  # (places,) of the cells
    detection_shape: float

    @classmethod
    def of(cls, sites: Sites, places: Places, detection_shape: float) -> "Reference":
        shares = sites["place_shares"][None, None]
        return cls(
            places,
            places.expression(sites),
            sites["detected_ambient"].mT,
            (sites["batch_detection"][:, None, None] * sites["batch_effect"]).mT,
            dispersion_of(sites["count_cv"]).T,
            torch.nn.functional.interpolate(shares, len(places))[0, 0] * (shares.numel() / len(places)),
            detection_shape,
        )

    def odds(self, batch: int) -> Tensor:
        """(genes * 2, places) the mean counts over their dispersion, at the batch's usual detection."""
        ambient, gain = self.ambient[batch, :, :, None], (self.gain[batch] / self.dispersion)[:, :, None]
        return (self.expression + ambient).mul_(gain).flatten(0, 1)


class Placed(NamedTuple):
    weights: Tensor  # (cells, places) the posterior probability of each place
    depth: (
        Tensor  # (cells,) and `size` (places,): at a place, the detection relative to the batch is Gamma(depth, size)
    )
    size: Tensor


class CellPosterior(NamedTuple):
    loc: Tensor  # (2, cells) modules along the lineage, and log detection relative to the batch
    scale: Tensor
    lineage: Tensor  # (cells,) the most likely one


def place_block(reference: Reference, odds: Tensor, counts: Tensor, log_prior: Tensor | float = 0) -> Placed:
    """`counts` (cells, genes * 2) are of about one depth, and of the batch whose `odds` are given.

    A cell's depth tells its detection at each place. Its counts are then scored against that place's means at the
    block's depth. The score is linear in the counts, and its slope has the mean zero at any depth.
    """
    theta, shape = reference.dispersion.flatten(), reference.detection_shape
    weight = 1 / (1 + odds.amax(1))  # An overdispersed gene says less about detection than its counts suggest.
    depth, size = counts @ weight, (weight * theta) @ odds
    usual = depth.mean() + 1
    scaled = odds * (usual / size)
    log_total = (scaled + 1).log_()
    score = counts @ scaled.log_().sub_(log_total)
    score.addr_(depth / usual, theta @ log_total, alpha=-1).addr_(depth, (shape / size).log1p(), alpha=-1)
    score += log_prior + reference.shares.log() - shape * (size + shape).log()
    weights = score.sub_(score.amax(1, keepdim=True)).clamp_min_(LEAST_LOG_WEIGHT).exp_()
    return Placed(weights.div_(weights.sum(1, keepdim=True)), depth + shape, size + shape)


def place_cells(reference: Reference, counts: Counts, threads: int = 1) -> CellPosterior:
    """Each cell's posterior, on the CPU. The counts are made dense a block at a time."""
    places, device = reference.places, reference.expression.device

    def place(cells: np.ndarray) -> tuple[Tensor, ...]:
        block = dense_block(counts, cells)
        placed = place_block(reference, reference.odds(block.batch), block.counts.to(device).flatten(1).float())
        # Where a cell is as likely on several lineages, as before a fork, rounding must not choose between them.
        lineage = (placed.weights @ places.on_lineage.T).round(decimals=3).argmax(1)
        weights = placed.weights * places.on_lineage[lineage]
        weights /= weights.sum(1, keepdim=True)
        values = torch.stack([places.position, -placed.size.log()])[:, None]
        mean = (weights * values).sum(2)
        variance = (weights * (values - mean[:, :, None]).square()).sum(2)
        mean[1] += placed.depth.digamma()
        variance[0] += weights @ places.width.square() / 12  # The cell is anywhere within its place.
        variance[1] += 1 / placed.depth
        return mean.cpu(), variance.sqrt().cpu(), lineage.cpu()

    groups = alike_cells(counts, np.arange(counts.cells), device)
    order = torch.from_numpy(np.concatenate(groups)).argsort()
    found = zip(*map_in_threads(place, groups, threads), strict=True)
    return CellPosterior(*(torch.cat(part, dim=-1)[..., order] for part in found))
