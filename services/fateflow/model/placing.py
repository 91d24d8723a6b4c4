"""Placing cells on the tree, given the genes. Every cell is scored at every place, in one matrix product."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fateflow.core.counts import Counts
from fateflow.core.threads import map_in_threads
from fateflow.model.blocks import alike_cells, dense_block
from fateflow.model.cycle import PHASES, phase_posterior, phase_weights, swing_table
from fateflow.model.introns import best_introns, log_prior_of
from fateflow.model.kernels import log_, product
from fateflow.model.places import Places
from fateflow.model.scatter import scatter_of
from fateflow.model.sites import Sites, dispersion_of

LEAST_LOG_WEIGHT = -30.0  # Keeps weights out of the subnormal floats.
# In modules. A cell far off the tree need not switch where the tree does, so its time is less sure than its state.
OFF_TREE_SD = 0.25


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
    intron_shape: Tensor
    swing: Tensor | None = None  # (PHASES + 1, genes * 2) if there is a cycle
    cycling: Tensor | None = None  # (places,) the share of the cells there that cycle

    @classmethod
    def of(cls, sites: Sites, places: Places, detection_shape: float) -> "Reference":
        def by_place(name: str) -> Tensor:
            return torch.nn.functional.interpolate(sites[name][None, None], len(places))[0, 0]

        cycle = (
            (swing_table(sites["cycle_harmonics"]), by_place("cycling_shares")) if "cycle_harmonics" in sites else ()
        )
        return cls(
            places,
            places.expression(sites),
            sites["detected_ambient"].mT,
            (sites["batch_detection"][:, None, None] * sites["batch_effect"]).mT,
            dispersion_of(sites["count_cv"]).T,
            by_place("place_shares") * (len(sites["place_shares"]) / len(places)),
            detection_shape,
            sites["intron_shape"],
            *cycle,
        )

    @cached_property
    def layers(self) -> Tensor:
        """(2, genes * 2) 1 in the columns of each layer. A product with it is five times faster than a `repeat`."""
        return torch.eye(2, device=self.dispersion.device).repeat(1, len(self.dispersion))

    def odds(self, batch: int) -> Tensor:
        """(genes * 2, places) the mean counts over their dispersion, at the batch's usual detection."""
        ambient, gain = self.ambient[batch, :, :, None], (self.gain[batch] / self.dispersion)[:, :, None]
        return (self.expression + ambient).mul_(gain).flatten(0, 1)


class Placed(NamedTuple):
    """At a place, a cell's detection relative to its batch is Gamma(depth, size), given its share of introns."""

    weights: Tensor  # (cells, places) the posterior probability of each place
    depth: Tensor  # (cells,)
    size: Tensor  # (cells, places)
    introns: Tensor  # (cells, places) the factor on its unspliced counts
    score: Tensor  # (cells, places) the log-likelihood, but for a constant in each cell
    seen: Tensor  # (2, cells) the weighted counts of each layer
    expected: Tensor  # (2, places) the same for a usual cell
    phases: Tensor | None  # (cells, PHASES + 1) the probability of each state of the cycle, if there is one

    @property
    def exposure(self) -> Tensor:
        """(2, cells, places) the weights, times the detection of each layer."""
        spliced = self.weights * self.depth[:, None] / self.size
        return torch.stack([spliced * self.introns, spliced])

    def detection_at(self, place: Tensor) -> Tensor:
        """(cells, 2) of each layer, at one `place` for each cell."""
        size, introns = (values.gather(1, place[:, None]) for values in (self.size, self.introns))
        return torch.cat([introns, torch.ones_like(introns)], dim=1) * (self.depth[:, None] / size)


class CellPosterior(NamedTuple):
    """As in `Posterior`."""

    loc: Tensor
    scale: Tensor
    lineage: Tensor
    branches: Tensor
    phase: Tensor
    introns: Tensor


def place_block(
    reference: Reference, odds: Tensor, counts: Tensor, log_prior: Tensor | float = 0, state: Tensor | None = None
) -> Placed:
    """`counts` (cells, genes * 2) are of about one depth, and of the batch whose `odds` are given.

    With a cycle, a `state` (cells,) holds each cell's phase fixed. Without one, places and phases are found in turn.
    """
    swing, cycling, theta = reference.swing, reference.cycling, reference.dispersion.flatten()
    place = _placer(reference, odds, counts, log_prior)
    if swing is None or cycling is None:
        return place(None)
    if state is not None:
        return place(torch.nn.functional.one_hot(state, PHASES + 1).float())
    usual = (odds @ (reference.shares * cycling) / (reference.shares @ cycling))[None]
    phases = phase_weights(swing, usual, usual, theta, counts, counts.new_full((1, 1), 0.5))
    for _ in range(2):
        placed = place(phases)
        may = (chance := cycling[placed.weights.argmax(1)]) > 0
        own, before = _resting_odds(reference, odds, placed, may), phases[may]
        phases = torch.zeros_like(phases)
        phases[:, PHASES] = 1
        phases[may] = phase_weights(swing, own, own * product(before, swing), theta, counts[may], chance[may, None])
    return placed._replace(phases=phases)


def _placer(
    reference: Reference, odds: Tensor, counts: Tensor, log_prior: Tensor | float
) -> Callable[[Tensor | None], Placed]:
    """It places the cells for given phases, on which the costly product does not depend.

    A cell's depth in each layer tells its detection at each place. Its counts are then scored against that place's
    means at the block's depths. The score is linear in the counts, and its slope has the mean zero at any depth.
    """
    theta, shape, layers = reference.dispersion.flatten(), reference.detection_shape, reference.layers
    weight = layers / (1 + odds.amax(1))  # An overdispersed gene says less about detection than its counts suggest.
    counted, expected = product(counts, weight.T).T, (weight * theta) @ odds
    usual = counted.mean(1, keepdim=True) + 1
    scaled = (odds.unflatten(0, (-1, 2)) * (usual / expected)).flatten(0, 1)
    log_total = log_(scaled + 1)
    of_counts = product(counts, log_(scaled).sub_(log_total))
    swing = torch.ones_like(theta)[None] if reference.swing is None else reference.swing
    exposure = product((swing * (layers * theta / usual)[:, None]).flatten(0, 1), log_total)  # (2 * states, places)

    def place(phases: Tensor | None) -> Placed:
        seen = counted
        if phases is not None and reference.cycling is not None:
            typical = weight * theta * (odds @ (reference.shares * reference.cycling))
            seen = counted / ((typical / typical.sum(1, keepdim=True)) @ swing.T @ phases.T)
        states = seen.T if phases is None else (seen.T[:, :, None] * phases[:, None]).flatten(1)
        introns = best_introns(seen[:, :, None], expected[:, None], reference.intron_shape)
        depth, size = seen.sum(0) + shape, torch.addcmul(expected[1] + shape, introns, expected[0])
        score = of_counts - states @ exposure + log_prior_of(introns, reference.intron_shape) - shape * size.log()
        score += seen[0, :, None] * (introns * expected[0] / size).log() + seen[1, :, None] * (expected[1] / size).log()
        return Placed(_weights(score + log_prior, reference), depth, size, introns, score, seen, expected, phases)

    return place


def _weights(score: Tensor, reference: Reference) -> Tensor:
    score += reference.shares.log()
    weights = score.sub_(score.amax(1, keepdim=True)).clamp_min_(LEAST_LOG_WEIGHT).exp_()
    return weights.div_(weights.sum(1, keepdim=True))


def own_odds(reference: Reference, odds: Tensor, placed: Placed) -> Tensor:
    """(cells, genes * 2) at each cell's best place, and its own detection and phase."""
    own = _resting_odds(reference, odds, placed, slice(None))
    if placed.phases is None or reference.swing is None:
        return own
    return own.mul_(product(placed.phases, reference.swing))


def _resting_odds(reference: Reference, odds: Tensor, placed: Placed, cells: Tensor | slice) -> Tensor:
    best = placed.weights.argmax(1)
    return odds.T.contiguous()[best[cells]].mul_(placed.detection_at(best)[cells] @ reference.layers)


def cell_posterior(reference: Reference, odds: Tensor, counts: Tensor, placed: Placed, own: Tensor) -> CellPosterior:
    """On the CPU, from the arguments of `place_block` and its result. It allows for each cell's scatter.

    `own` are the cells' `own_odds`, and are overwritten.
    """
    places, theta = reference.places, reference.dispersion.flatten()
    scatter = scatter_of(counts, own, odds[:, :: places.per_module // 3], theta)
    placed = placed._replace(weights=_weights(placed.score / scatter[:, None], reference))
    on_lineage = places.lineage_chances(reference.shares).double()
    position, spread = places.position.double(), places.width.square() / 12  # A cell is anywhere within its place.
    weights, log_size = placed.weights.double().T, placed.size.double().log().T
    chance, first, second = (on_lineage * power @ weights for power in (1, position, position.square() + spread))
    branches = torch.stack([chance, first / chance, (second / chance - (first / chance).square()).sqrt()]).float()
    lineage, mean = chance.argmax(0), (log_size * weights).sum(0)
    loc, scale = branches[1:].gather(1, lineage.expand(2, 1, -1))[:, 0]
    variance = ((log_size.square() * weights).sum(0) - mean.square()).clamp_min(0) + 1 / placed.depth
    loc, scale = (
        torch.stack([loc, placed.depth.digamma() - mean.float()]),
        torch.stack([scale.square() + OFF_TREE_SD**2 * (1 - 1 / scatter), variance.float()]).sqrt(),
    )
    phase = torch.full_like(loc, torch.nan) if placed.phases is None else phase_posterior(placed.phases)
    introns = (placed.weights * placed.introns).sum(1)
    return CellPosterior(*(part.cpu() for part in (loc, scale, lineage, branches, phase, introns)))


def place_cells(reference: Reference, counts: Counts, threads: int = 1) -> CellPosterior:
    """Each cell's posterior. The counts are made dense a block at a time."""
    device = reference.expression.device

    def place(cells: np.ndarray) -> CellPosterior:
        block = dense_block(counts, cells)
        values = block.counts.to(device).flatten(1).float()
        odds = reference.odds(block.batch)
        placed = place_block(reference, odds, values)
        return cell_posterior(reference, odds, values, placed, own_odds(reference, odds, placed))

    groups = alike_cells(counts, np.arange(counts.cells), device)
    order = torch.from_numpy(np.concatenate(groups)).argsort()
    found = zip(*map_in_threads(place, groups, threads), strict=True)
    return CellPosterior(*(torch.cat(part, dim=-1)[..., order] for part in found))
