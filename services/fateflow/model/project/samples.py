"""The depth and the gene effects of new samples.

They are what is left once each cell has been placed: seen over expected counts, at the cells' own places. So a sample
that is late, or lacks a fate, has other places and no larger effects.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fateflow.core.counts import Counts
from fateflow.core.threads import map_in_threads
from fateflow.model.blocks import alike_cells, dense_block
from fateflow.model.one_thread import one_torch_thread
from fateflow.model.placing import Reference, own_odds, place_block
from fateflow.model.project.misfit import misfit_of

ROUNDS = 3
# A sample of other cells must not pass for the reference's with large effects. So only this much of the spread of
# the log ratios counts as technical, and only this much of any one.
MOST_EFFECT_SD, MOST_EFFECT = 0.5, 1.1
SURELY_SEEN = 25  # Expected counts. A gene with none at all was not measured: joined tables fill such with zeros.
UNMEASURED = 1e-6  # Its gain, with which it says nothing of any cell.


class SampleEffects(NamedTuple):
    gain: Tensor  # (batches, genes, 2)
    depth: np.ndarray  # (batches,) relative to the reference
    effect_sd: np.ndarray  # (batches,) of the log, over the spliced genes
    is_unmeasured: np.ndarray  # (batches, genes)


@one_torch_thread()
def sample_effects(reference: Reference, counts: Counts, threads: int) -> SampleEffects:
    """`counts` are some cells of each new sample."""
    usual, ambient = (part.log().mean(0).exp() for part in (reference.gain, reference.ambient))
    typical = (usual * (reference.expression @ reference.shares + ambient)).sum(0)  # (2,) a cell's totals
    groups = alike_cells(counts, np.flatnonzero(counts.layer_totals.any(0)), torch.device("cpu"))

    def of_sample(batch: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        blocks = [dense_block(counts, cells).counts.float() for cells in groups if counts.batch[cells[0]] == batch]
        cells = sum(map(len, blocks))
        level = (sum(block.sum((0, 1)) for block in blocks) + 1e-3 * typical) / (cells + 1e-3) / typical
        effect, is_unmeasured, sd = torch.zeros_like(usual), torch.zeros(len(usual), dtype=torch.bool), torch.zeros(2)
        is_silent = sum((block.sum((0, 2)) for block in blocks), torch.zeros(len(usual))) == 0
        for turn in range(ROUNDS if blocks else 0):
            gain = usual * level * effect.exp()
            own = replace(reference, gain=gain.masked_fill(is_unmeasured[:, None], UNMEASURED)[None])
            seen, expected, detection, used = _sums(replace(own, ambient=ambient[None]), blocks, trim=turn > 0)
            expected *= usual * level / own.gain[0]
            is_unmeasured = is_silent & (expected.sum(1) > SURELY_SEEN)
            noise = 1 / (expected + 1) + 1 / (used * reference.dispersion)
            noise[is_unmeasured] = torch.inf
            shift, effect, sd = _shrunk(((seen + 1) / (expected + 1)).log(), noise)
            level = level * shift.exp() * detection / used
        gain = (usual * level * effect.exp()).masked_fill(is_unmeasured[:, None], UNMEASURED)
        return gain, level @ typical / typical.sum(), sd[1], is_unmeasured

    found = zip(*map_in_threads(of_sample, range(counts.batches), threads), strict=True)
    gain, *others = map(torch.stack, found)
    return SampleEffects(gain, *(part.numpy() for part in others))


def _sums(reference: Reference, blocks: list[Tensor], trim: bool) -> tuple[Tensor, Tensor, float, int]:
    """The (genes, 2) counts seen and expected, the summed detection, and the cells. `trim` leaves novel ones out.

    The better half always stays, since large gene effects make every cell look novel at first.
    """
    odds, detection, used = reference.odds(0), 0.0, 0
    seen, expected = torch.zeros(2, len(odds))
    for block in blocks:
        counts, kept = block.flatten(1), torch.ones(len(block))
        placed = place_block(reference, odds, counts)
        if trim:
            misfit = misfit_of(reference, own_odds(reference, odds, placed), counts)
            kept = (~misfit.is_novel | (misfit.size <= misfit.size.median())).float()
        exposure = kept[:, None] * placed.exposure[1]
        if placed.phases is None or reference.swing is None:
            expected += odds @ exposure.sum(0)
        else:
            expected += (placed.phases.T @ exposure @ odds.T * reference.swing).sum(0)
        seen += kept @ counts
        detection, used = detection + float(exposure.sum()), used + int(kept.sum())
    return seen.view(-1, 2), expected.view(-1, 2) * reference.dispersion, detection, used


def _shrunk(ratio: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From (genes, 2) log ratios and their variances: each layer's mean, the effects about it, and their sd."""
    weight = 1 / (noise + MOST_EFFECT_SD**2)
    weight /= weight.sum(0).clamp_min(1e-9)
    shift = (weight * ratio).sum(0)
    variance = (weight * ((ratio - shift).square() - noise.nan_to_num(posinf=0))).sum(0).clamp_min(1e-4)
    effect = (ratio - shift) * variance.clamp_max(MOST_EFFECT_SD**2) / (variance + noise)
    return shift, effect.clamp(-MOST_EFFECT, MOST_EFFECT), variance.sqrt()
