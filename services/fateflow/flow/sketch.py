"""Carrying what was worked out on a sample of the cells to all of them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fateflow.core.neighbours import nearest_among

STAND_INS = 3
CELLS_PER_WINDOW = 200  # Of the sample. A cell is compared with those of its own window of time, and of the two beside.


class Sketch(NamedTuple):
    cells: np.ndarray  # Sorted positions.
    nearest: np.ndarray  # (all cells, stand-ins) positions in `cells`, nearest first. One of them stands for itself.

    @classmethod
    def of(cls, cells: np.ndarray, stretch: np.ndarray, time: np.ndarray, points: np.ndarray) -> "Sketch":
        nearest = np.empty((len(time), STAND_INS), np.int32)
        for each in np.unique(stretch):
            own, sampled = np.flatnonzero(stretch == each), np.flatnonzero(stretch[cells] == each)
            sampled = sampled[np.argsort(time[cells[sampled]], kind="stable")]
            window = np.searchsorted(time[cells[sampled]], time[own]) // CELLS_PER_WINDOW
            for number in np.unique(window):
                near = sampled[max(number - 1, 0) * CELLS_PER_WINDOW : (number + 2) * CELLS_PER_WINDOW]
                found, _ = nearest_among(points[own[window == number]], points[cells[near]], min(STAND_INS, len(near)))
                nearest[own[window == number]] = near[found][:, np.arange(STAND_INS) % found.shape[1]]
        nearest[cells] = np.arange(len(cells))[:, None]
        return cls(cells, nearest)

    @property
    def is_whole(self) -> bool:
        return len(self.cells) == len(self.nearest)

    def values(self, sampled: np.ndarray) -> np.ndarray:
        """The mean of each cell's stand-ins."""
        return (
            sum((sampled[column] for column in self.nearest.T[1:]), sampled[self.nearest[:, 0]]) / self.nearest.shape[1]
        )

    def links(self, sampled: sparse.csr_matrix) -> sparse.csr_matrix:
        """(all cells, all cells), with empty rows for the cells outside the sample."""
        if self.is_whole:
            return sampled
        lengths = np.zeros(len(self.nearest), int)
        lengths[self.cells] = np.diff(sampled.indptr)
        parts = sampled.data, self.cells[sampled.indices], np.r_[0, lengths.cumsum()]
        return sparse.csr_matrix(parts, (len(lengths), len(lengths)))

    def walk(self, sampled: sparse.csr_matrix) -> sparse.csr_matrix:
        """As `links`, but a cell outside the sample steps to one of its stand-ins."""
        if self.is_whole:
            return sampled
        others = np.setdiff1d(np.arange(len(self.nearest)), self.cells, assume_unique=True)
        places = np.repeat(others, STAND_INS), self.cells[self.nearest[others].ravel()]
        steps = np.full(len(places[0]), 1 / STAND_INS, np.float32), places
        return self.links(sampled) + sparse.csr_matrix(steps, (len(self.nearest), len(self.nearest)))
