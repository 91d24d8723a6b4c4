"""Placing any number of cells on a fit, a part at a time. No number depends on how the parts are shared out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from fateflow.core.counts import Counts, chunks, spread_evenly
from fateflow.core.dataset import Dataset
from fateflow.core.expression import Projection
from fateflow.core.progress import Listener
from fateflow.core.threads import map_in_threads
from fateflow.lineage.geometry import principal_axes
from fateflow.model.blocks import alike_cells, dense_block
from fateflow.model.fixed import module_and_progress
from fateflow.model.one_thread import one_torch_thread
from fateflow.model.placing import CellPosterior, Reference, cell_posterior, own_odds, place_block
from fateflow.model.posterior import Posterior
from fateflow.model.project.misfit import misfit_of
from fateflow.model.project.reference import reference_of
from fateflow.model.saved import SavedFit

CELLS_PER_PART = 8192  # Enough to make blocks of about one depth, in each of several samples.
PLACES_PER_MODULE = 18  # Finer places cost as much more, and change no order of the cells.
CELLS_FOR_AXES, PLACES_PER_ROW = 2000, 3
CELLS_FOR_A_SHIFT = 20  # A sample's own shift in a module counts half, if it has this many cells there.

# Arrays whose last axis is the cells: the fields of `CellPosterior`, `totals` (2, cells), `misfit`, `is_novel` and
# `components`.
Placement = dict[str, np.ndarray]


@dataclass(frozen=True)
class Placer:
    reference: Reference
    axes: Projection

    @classmethod
    @one_torch_thread()
    @threadpool_limits.wrap(1)
    def of(cls, fit: SavedFit, some: Counts) -> Self:
        """The principal axes are those of `some` cells and of the places, which speak for the rare states."""
        reference = reference_of(fit, PLACES_PER_MODULE)
        cells = spread_evenly(np.arange(some.cells), CELLS_FOR_AXES)
        blocks = (dense_block(some, group) for group in alike_cells(some, cells, torch.device("cpu")))
        usual = reference.expression.permute(2, 0, 1)[::PLACES_PER_ROW] + reference.ambient.mean(0)
        logged = [_logged(reference, block.counts / _gain(reference, block.batch)) for block in blocks]
        return cls(reference, principal_axes(np.concatenate([*logged, _logged(reference, usual)]))[0])

    @one_torch_thread()
    @threadpool_limits.wrap(1)
    def place(self, counts: Counts, parts: Sequence[slice], listener: Listener, threads: int) -> Placement:
        """`counts` have the fit's genes and batches."""
        found = []
        for part in parts:
            found.append(self._place_part(counts.read(part), threads))
            listener.progress("Placing the cells", len(found), len(parts))
        return joined(found)

    def _place_part(self, counts: Counts, threads: int) -> Placement:
        def place(cells: np.ndarray) -> Placement:
            block, reference = dense_block(counts, cells), self.reference
            odds, values = reference.odds(block.batch), block.counts.float()
            placed = place_block(reference, odds, values.flatten(1))
            own = own_odds(reference, odds, placed)
            misfit = misfit_of(reference, own, values.flatten(1))
            found = cell_posterior(reference, odds, values.flatten(1), placed, own)._asdict()
            found |= {"misfit": misfit.size, "is_novel": misfit.is_novel}
            components = self.axes.project(_logged(reference, values.div_(_gain(reference, block.batch))))
            return {name: each.numpy() for name, each in found.items()} | {"components": components.T}

        groups = alike_cells(counts, np.arange(counts.cells), torch.device("cpu"))
        order, placement = np.concatenate(groups).argsort(), joined(map_in_threads(place, groups, threads))
        return {name: values[..., order] for name, values in placement.items()} | {"totals": counts.layer_totals}


def parts_of(cells: int, shard: int = 1, shards: int = 1) -> list[slice]:
    """Those of one shard, counted from 1. It may have none."""
    parts = chunks(cells, CELLS_PER_PART)
    return parts[(shard - 1) * len(parts) // shards : shard * len(parts) // shards]


def joined(placements: Sequence[Placement]) -> Placement:
    filled = [each for each in placements if each]
    return {name: np.concatenate([each[name] for each in filled], axis=-1) for name in (filled[0] if filled else ())}


def are_empty(dataset: Dataset, placement: Placement) -> np.ndarray:
    """`dataset` has all genes. The `placement` counts only the fitted ones, so its empty cells are read again."""
    is_empty = placement["totals"].sum(0) == 0
    for some in chunks(len(cells := np.flatnonzero(is_empty))):
        is_empty[cells[some]] = ~dataset.counts.read(cells[some]).layer_totals.any(0)
    return is_empty


def cell_arrays(placement: Placement) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(placement[name]) for name in CellPosterior._fields}


def mixed_components(placement: Placement, posterior: Posterior) -> np.ndarray:
    """(cells, components) in which like cells of all samples coincide. Their depths alone would set them apart."""
    components, is_known = np.ascontiguousarray(placement["components"].T), ~placement["is_novel"]
    module, batch = module_and_progress(posterior)[0], posterior.batch.numpy()
    if np.ptp(batch):
        for cells in pd.Series(module).groupby(module).indices.values():
            known = cells[is_known[cells]]
            by_sample = pd.DataFrame(components[known] - components[known].sum(0) / max(len(known), 1))
            sums = by_sample.groupby(batch[known]).sum().reindex(range(batch.max() + 1), fill_value=0).to_numpy()
            members = np.bincount(batch[known], minlength=len(sums))[:, None]
            components[cells] -= (sums / (members + CELLS_FOR_A_SHIFT))[batch[cells]].astype(np.float32)
    return components


def _gain(reference: Reference, batch: int) -> torch.Tensor:
    """(genes, 2) what sets the batch apart. The floor keeps a stray count of an unmeasured gene small."""
    gain = reference.gain[batch]
    return gain.clamp_min(gain.median(0).values / 10)


def _logged(reference: Reference, molecules: torch.Tensor) -> np.ndarray:
    """(cells, genes) log(1 + both layers) of (cells, genes, 2), at the usual depth."""
    depth = (reference.expression.sum((0, 1)) @ reference.shares) * reference.gain.median()
    both = molecules[:, :, 0] + molecules[:, :, 1]
    return both.mul_(depth / both.sum(1, keepdim=True).clamp_min(1e-6)).add_(1).log_().numpy()
