"""Choosing the cells that an atlas is trained on. Rare states get more than their share, and labels play no part."""

from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fateflow.core.counts import Counts, chunks, in_runs
from fateflow.core.dataset import Dataset, require_both_layers
from fateflow.core.expression import highest
from fateflow.core.gene_choice import normalised_dispersion
from fateflow.core.limits import MIN_GENES, MOST_CELLS_IN_FULL, SKETCH_CELLS
from fateflow.core.progress import Listener
from fateflow.core.threads import map_in_threads
from fateflow.errors import InputError
from fateflow.lineage.geometry import NEARLY_EMPTY_SHARE, principal_axes
from fateflow.lineage.hints import DirectionHints
from fateflow.lineage.landmarks import Landmarks
from fateflow.settings.fit import FitSettings

PILOT_CELLS, PILOT_GENES = 8000, 2000  # They give the axes on which all cells are compared.
ROUNDS = 2  # In the second, the landmarks come from the first one's sketch, and so more of them lie in rare states.
CELLS_FOR_LANDMARKS = 10_000
KERNEL_WIDTH = 0.5  # In radii of a landmark's cells.
RARE_PART = 0.2  # Of the sketch goes to the thinnest regions. The rest is even, so that it looks like the data.
CELLS_OF_EACH_SAMPLE = 100  # At least, for its gene effects.


def training_sketch(dataset: Dataset, settings: FitSettings, listener: Listener) -> np.ndarray | None:
    """The positions of the cells to train on, or None for all."""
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


def choose_sketch(dataset: Dataset, size: int, listener: Listener, threads: int) -> np.ndarray:
    """About `size` positions, in rising order, of cells that have counts. It checks every count."""
    with threadpool_limits(1):
        points, totals = _survey(dataset, listener, threads)
        require_both_layers(totals.sum(1), dataset.name)
        cells = np.flatnonzero(totals.any(0))
        points, depth, batch = points[cells], totals.sum(0)[cells], dataset.counts.batch[cells]
        samples, rng = pd.Series(batch).groupby(batch).indices.values(), np.random.default_rng(0)
        is_deep, ticket = np.ones(len(cells), bool), rng.random(len(cells))
        for own in samples:
            points[own] -= points[own].mean(0)
            is_deep[own] = depth[own] > NEARLY_EMPTY_SHARE * np.median(depth[own])

        def drawn(count: int, density: np.ndarray) -> np.ndarray:
            """By priority sampling (Duffield et al. 2007): the rare part with chances inverse to the density."""
            priority = ticket.copy()
            priority[highest(np.where(is_deep, density * (ticket - 1), np.nan), int(RARE_PART * count))] += 1
            return highest(priority, count)

        density = np.ones(len(cells))
        for _ in range(ROUNDS):
            density = _density(points, drawn(min(CELLS_FOR_LANDMARKS, len(cells) // 2), density))
    of_samples = [own[highest(ticket[own], CELLS_OF_EACH_SAMPLE)] for own in samples]
    return cells[np.unique(np.concatenate([drawn(size, density), *of_samples]))]


def _survey(dataset: Dataset, listener: Listener, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's principal components, and its (2, cells) totals."""
    counts = dataset.counts
    pilot = counts.read(in_runs(np.arange(counts.cells), PILOT_CELLS))
    is_seen = pilot.unspliced.getnnz(axis=0) + pilot.spliced.getnnz(axis=0) > 0
    if is_seen.sum() < MIN_GENES:
        raise InputError(f"{dataset.name} has too few genes with counts: {is_seen.sum()}, and {MIN_GENES} are needed.")
    genes = np.flatnonzero(is_seen)[highest(normalised_dispersion(pilot, is_seen), PILOT_GENES)]
    usual = float(np.median((depth := pilot.layer_totals.sum(0))[depth > 0]))

    def logged(some: Counts) -> np.ndarray:
        layers = (layer if len(genes) == some.genes else layer[:, genes] for layer in (some.unspliced, some.spliced))
        both = np.add(*(layer.toarray() for layer in layers), dtype=np.float32)
        both *= (usual / some.layer_totals.sum(0).clip(1)).astype(np.float32)[:, None]
        both += 1
        return np.log(both, out=both)

    axes = principal_axes(logged(pilot))[0]
    points, totals = np.empty((counts.cells, axes.axes.shape[1]), np.float32), np.empty((2, counts.cells), np.int64)

    def read(cells: slice) -> None:
        some = counts.read(cells)
        points[cells], totals[:, cells] = axes.project(logged(some)), some.layer_totals

    for done, part in enumerate(parts := chunks(len(runs := chunks(counts.cells)), 8)):
        map_in_threads(read, runs[part], threads)
        listener.progress("Choosing a sketch", done + 1, len(parts))
    return points, totals


def _density(points: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """(cells,) how many cells lie around each one's landmark. A cell's own noise would make any shallow cell rare."""
    landmarks = Landmarks.among(points[sample])
    centres, lengths = landmarks.centres, np.square(landmarks.centres).sum(1)
    nearest = np.concatenate([(lengths - 2 * points[cells] @ centres.T).argmin(1) for cells in chunks(len(points))])
    radius = np.median(np.linalg.norm(points[sample] - centres[landmarks.of_cell], axis=1)) + 1e-6
    kernel = np.exp(-np.square(landmarks.distances / (KERNEL_WIDTH * radius)) / 2)
    return (kernel @ np.bincount(nearest, minlength=len(centres)))[nearest]
