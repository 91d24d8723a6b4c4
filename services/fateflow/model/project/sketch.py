"""Choosing the cells that an atlas is trained on. Rare states get more than their share, and labels play no part.

A rare state is too small to turn the principal axes of an even sample. So more axes are found in what those leave of
the cells that they explain worst. On all the axes, part of the sketch is drawn with chances that fall with the density.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from fateflow.core.counts import Counts, chunks, in_runs
from fateflow.core.dataset import Dataset, require_both_layers
from fateflow.core.expression import Projection, highest
from fateflow.core.gene_choice import normalised_dispersion
from fateflow.core.limits import MIN_GENES, MOST_CELLS_IN_FULL, SKETCH_CELLS
from fateflow.core.progress import Listener
from fateflow.core.threads import map_in_threads
from fateflow.errors import InputError
from fateflow.lineage.geometry import principal_axes
from fateflow.lineage.hints import DirectionHints
from fateflow.lineage.landmarks import Landmarks
from fateflow.settings.fit import FitSettings

PILOT_CELLS, PILOT_GENES = 4000, 2000  # They give the first axes.
SCOUTED_CELLS, ODD_SHARE = 80_000, 0.015  # Of this many cells, the share that is explained worst gives more.
LEAST_ODD_CELLS = 300
ABOVE_NOISE = 1.3  # An axis counts if it has this many times the variance of the last that was found.
STATE_COMPONENTS = 10  # How well a cell is explained is held against its depth, and against these.
READS_AT_ONCE = 8
ROUNDS = 2  # In the second, the landmarks come from the first one's draw, and so more of them lie in rare states.
CELLS_FOR_LANDMARKS = 6000
KERNEL_WIDTH = 0.6  # In radii of a landmark's cells.
STEEPNESS = 2  # Landmarks gather where the cells are, which hides about half of any contrast in density.
RARE_PART = 0.25  # Of the sketch. The rest is even, so that it looks like the data.
CELLS_OF_EACH_SAMPLE = 100  # At least, for its gene effects.


class Sketch(NamedTuple):
    cells: np.ndarray  # Positions, in rising order.
    weights: np.ndarray  # How many cells each stands for.


def training_sketch(dataset: Dataset, settings: FitSettings, listener: Listener) -> Sketch | None:
    """None if all cells are trained on."""
    cells = len(dataset.obs)
    size = settings.sketch_cells or (SKETCH_CELLS if cells > MOST_CELLS_IN_FULL else cells)
    if settings.sketch_cells == 0 or size >= cells:
        return None
    # A wrong label or column is refused before the pass over all counts.
    DirectionHints.checked(replace(dataset, counts=dataset.counts.read(slice(1))), settings)
    return choose_sketch(dataset, size, listener, settings.thread_count)


def sketched(dataset: Dataset, sketch: np.ndarray) -> Dataset:
    """In memory."""
    return dataset.of_cells(np.isin(np.arange(len(dataset.obs)), sketch)).loaded()


def choose_sketch(dataset: Dataset, size: int, listener: Listener, threads: int) -> Sketch:
    """About `size` cells that have counts. It checks every count."""
    with threadpool_limits(1):
        scale, everyone = _Scale.of(dataset), np.arange(len(dataset.obs))
        axes = _axes_with_rare_states(dataset.counts, scale, listener, threads)
        points, totals, _ = scale.survey(dataset.counts, everyone, axes, "Choosing a sketch", listener, threads)
        require_both_layers(totals.sum(1), dataset.name)
        cells = np.flatnonzero(totals.any(0))
        points, depth, samples = points[cells], totals.sum(0)[cells], _by_sample(dataset.counts.batch[cells])
        trust, ticket = np.ones(len(cells)), np.random.default_rng(0).random(len(cells))
        for own in samples:
            points[own] -= points[own].mean(0)
            trust[own] = np.minimum(depth[own] / np.median(depth[own]), 1)  # Noise puts shallow cells in thin regions.

        def drawn(count: int, rarity: np.ndarray) -> np.ndarray:
            priority = ticket.copy()
            priority[highest(rarity, int(RARE_PART * count))] += 1
            return highest(priority, count)

        rarity = np.abs(points / (points.std(0) + 1e-6)).max(1) * np.sqrt(trust)
        for _ in range(ROUNDS):  # Priority sampling: Duffield et al. 2007, Journal of the ACM 54:32.
            rarity = (trust**2 / _density(points, drawn(CELLS_FOR_LANDMARKS, rarity))) ** STEEPNESS / (1 - ticket)
    chosen = drawn(size, rarity)
    # The chance of each is that of the lowest ticket with which it would have been drawn.
    least_rarity = np.sort(rarity)[-int(RARE_PART * size) :][0]
    chance = np.maximum(1 - np.delete(ticket, chosen).max(initial=0), rarity * (1 - ticket) / least_rarity)
    for own in samples:
        chance[own] = np.maximum(chance[own], CELLS_OF_EACH_SAMPLE / len(own))
    chosen = np.unique(np.concatenate([chosen, *(own[highest(ticket[own], CELLS_OF_EACH_SAMPLE)] for own in samples)]))
    return Sketch(cells[chosen], 1 / chance[chosen].clip(max=1))


@dataclass(frozen=True)
class _Scale:
    """log(1 + unspliced + spliced) of the variable genes, at one depth."""

    pilot: Counts
    genes: np.ndarray
    depth: float

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        pilot = dataset.counts.read(in_runs(np.arange(len(dataset.obs)), PILOT_CELLS))
        is_seen, depth = pilot.both_layers(slice(None)).getnnz(axis=0) > 0, pilot.layer_totals.sum(0)
        if is_seen.sum() < MIN_GENES:
            raise InputError(f"{dataset.name} has counts in {is_seen.sum()} genes, and a fit needs {MIN_GENES}.")
        genes = np.flatnonzero(is_seen)[highest(normalised_dispersion(pilot, is_seen), PILOT_GENES)]
        return cls(pilot, genes, float(np.median(depth[depth > 0])))

    def logged(self, some: Counts) -> np.ndarray:
        layers: list[sparse.csr_matrix] = [some.unspliced, some.spliced]
        unspliced, spliced = (
            (each if len(self.genes) == some.genes else each[:, self.genes]).toarray() for each in layers
        )
        both = np.add(unspliced, spliced, dtype=np.float32)
        both *= (self.depth / some.layer_totals.sum(0).clip(1)).astype(np.float32)[:, None]
        both += 1
        return np.log(both, out=both)

    def survey(
        self, counts: Counts, cells: np.ndarray, axes: Projection, stage: str, listener: Listener, threads: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `cells`' components, their (2, cells) totals, and the squared length that the axes leave of each."""
        points, left = np.empty((len(cells), axes.axes.shape[1]), np.float32), np.empty(len(cells), np.float32)
        totals, runs = np.empty((2, len(cells)), np.int64), chunks(len(cells))

        def read(run: slice) -> None:
            centred = self.logged(some := counts.read(cells[run]))
            centred -= axes.centre
            points[run], totals[:, run] = centred @ axes.axes, some.layer_totals
            left[run] = np.einsum("cg,cg->c", centred, centred) - np.square(points[run]).sum(1)

        for some in chunks(len(runs), READS_AT_ONCE):
            map_in_threads(read, runs[some], threads)
            listener.progress(stage, some.stop, len(runs))
        return points, totals, left


def _axes_with_rare_states(counts: Counts, scale: _Scale, listener: Listener, threads: int) -> Projection:
    cells, axes = in_runs(np.arange(counts.cells), SCOUTED_CELLS), _clear_axes(scale.logged(scale.pilot), least=2)
    points, totals, left = scale.survey(counts, cells, axes, "Looking for rare states", listener, threads)
    depth = np.log1p(totals.sum(0))
    table = np.column_stack([np.log(left.clip(1e-6)), points[:, :STATE_COMPONENTS], depth, depth**2, depth**3])
    for own in _by_sample(counts.batch[cells]):
        table[own] -= table[own].mean(0)
    oddness = table[:, 0] - table[:, 1:] @ np.linalg.lstsq(table[:, 1:], table[:, 0])[0]
    odd = scale.logged(counts.read(cells[highest(oddness, max(int(ODD_SHARE * len(cells)), LEAST_ODD_CELLS))]))
    odd -= axes.centre + axes.project(odd) @ axes.axes.T
    odd /= np.linalg.norm(odd, axis=1, keepdims=True) + 1e-6  # A few shallow cells would otherwise turn the axes.
    return Projection(axes.centre, np.hstack([axes.axes, _clear_axes(odd, least=0).axes]))


def _clear_axes(values: np.ndarray, least: int) -> Projection:
    """Each axis of noise would blur a rare state more."""
    found, variances = principal_axes(values)
    return replace(found, axes=found.axes[:, : max((variances > ABOVE_NOISE * variances[-1]).sum(), least)])


def _by_sample(batch: np.ndarray) -> list[np.ndarray]:
    return list(pd.Series(batch).groupby(batch).indices.values())


def _density(points: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """(cells,) how many cells lie around each one's landmark. A cell's own noise would make any shallow cell rare."""
    landmarks = Landmarks.among(points[sample], seed=0)
    centres, lengths = landmarks.centres, np.square(landmarks.centres).sum(1)
    nearest = np.concatenate([(lengths - 2 * points[cells] @ centres.T).argmin(1) for cells in chunks(len(points))])
    radius = np.median(np.linalg.norm(points[sample] - centres[landmarks.of_cell], axis=1)) + 1e-6
    kernel = np.exp(-np.square(landmarks.distances / (KERNEL_WIDTH * radius)) / 2)
    return (kernel @ np.bincount(nearest, minlength=len(centres)))[nearest]
