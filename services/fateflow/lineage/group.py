"""One group of cells that hang together, on its skeleton."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fateflow.core.counts import chunks
from fateflow.lineage.curves import Curves, Feet, twigs, unbranched_runs

# A cell is an outlier if it is farther from the skeleton than both: times the median, and a share of the longest way.
OUTLIER_TIMES_MEDIAN, OUTLIER_OF_LENGTH = 4.0, 0.25
# A stretch deserves detail for its length and, less so, for its cells, as the knots of a quantiser do.
CELL_COUNT_POWER = 1 / 3
NEAR = 0.05  # Of the longest way.
SAME_CELLS = 0.95


@dataclass(frozen=True)
class Group:
    curves: Curves
    cells: np.ndarray
    feet: Feet
    is_resting: bool = False  # It is one state, beside other groups, and its skeleton means nothing.

    @classmethod
    def on(cls, curves: Curves, points: np.ndarray, cells: np.ndarray) -> Self:
        """Without the outliers among these `cells`."""
        feet = feet_in_chunks(curves, points[cells])
        limit = max(OUTLIER_TIMES_MEDIAN * np.median(feet.distance), OUTLIER_OF_LENGTH * curves.along.max())
        return cls(curves, cells, feet).only(feet.distance <= limit)

    def only(self, kept: np.ndarray) -> Self:
        """`kept` is a mask over `cells`."""
        return replace(self, cells=self.cells[kept], feet=Feet(*(part[kept] for part in self.feet)))

    @cached_property
    def node(self) -> np.ndarray:
        """(cells,) the nearest"""
        return self.curves.nearest_nodes(self.feet)

    @cached_property
    def weights(self) -> np.ndarray:
        """(edges,) the detail that each deserves"""
        cells = np.bincount(self.feet.edge, minlength=len(self.curves.edges)) + 1
        return self.curves.lengths ** (1 - CELL_COUNT_POWER) * cells**CELL_COUNT_POWER

    @property
    def is_empty(self) -> np.ndarray:
        """(edges,) whether no cell lies on each"""
        return np.bincount(self.feet.edge, minlength=len(self.curves.edges)) == 0

    @cached_property
    def longest_weight(self) -> float:
        a, b = np.unravel_index(self.curves.along.argmax(), self.curves.along.shape)
        return float(self.weights @ self.curves.between(int(a), int(b)))

    def progress_along(self, run: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The positions in `cells` of those on this run of nodes, and the way of each along it, in (0, 1)."""
        curves, signs = self.curves, self.curves.away_from(run[0])
        edges = np.flatnonzero(curves.between(run[0], run[-1]))
        edges = edges[np.argsort(curves.along[run[0], curves.edges[edges]].min(1))]
        own, before = np.flatnonzero(np.isin(self.feet.edge, edges)), np.zeros(len(signs))
        before[edges] = np.cumsum(self.weights[edges]) - self.weights[edges]
        edge = self.feet.edge[own]
        by_edge = pd.Series(self.feet.way[own] * signs[edge]).groupby(edge)
        within = ((by_edge.rank() - 0.5) / by_edge.transform("size")).to_numpy()
        return own, (before[edge] + within * self.weights[edge]) / self.weights[edges].sum()

    def pieces(self, weight: float) -> np.ndarray:
        """(cells,) pieces of the skeleton of about this `weight`. They do not depend on its direction."""
        piece, first = np.zeros(len(self.cells), int), 0
        for run in [] if self.is_resting else unbranched_runs(self.curves.edges):
            count = max(round(self.weights @ self.curves.between(run[0], run[-1]) / weight), 1)
            own, progress = self.progress_along(run)
            piece[own], first = first + (count * progress).astype(int), first + count
        return piece

    def unbranched(self, points: np.ndarray, chosen: np.ndarray) -> Self:
        """The `chosen` cells, which may include outliers, on one straight edge between the ends of the longest way."""
        ends = np.unravel_index(self.curves.along.argmax(), self.curves.along.shape)
        curves = Curves(self.curves.nodes[list(ends)], np.array([[0, 1]]))
        return type(self)(curves, np.flatnonzero(chosen), feet_in_chunks(curves, points[chosen]))

    def without_twigs_of(self, is_cycling: np.ndarray, points: np.ndarray, least: int) -> Self:
        """Less those with under `least` other cells, unless one holds most of the ring. They are its cells' noise."""
        found = twigs(self.curves.edges.tolist())
        on_twigs = [is_cycling[self.cells[np.isin(self.node, twig[1:])]] for twig, _ in found]
        others = np.array(
            [np.inf if own.sum() > is_cycling[self.cells].sum() / 2 else (~own).sum() for own in on_twigs]
        )
        if others.min(initial=least) >= least:
            return self
        kept, edges = np.unique(found[others.argmin()][1], return_inverse=True)
        curves = Curves(self.curves.nodes[kept], edges.reshape(-1, 2))
        pruned = type(self)(curves, self.cells, feet_in_chunks(curves, points[self.cells]))
        return pruned.without_twigs_of(is_cycling, points, least)

    def tally(self, labels: pd.Categorical) -> np.ndarray:
        """(nodes, labels) how many cells of each are nearest."""
        codes, table = labels.codes[self.cells], np.zeros((len(self.curves.nodes), len(labels.categories)))
        np.add.at(table, (self.node[codes >= 0], codes[codes >= 0]), 1)
        return table

    def around(self, tally: np.ndarray) -> np.ndarray:
        """(nodes, labels) the sum around each node, fading with the way from it."""
        return np.exp(-self.curves.along / (NEAR * self.curves.along.max())) @ tally

    def homes(self, labels: pd.Categorical) -> dict[str, int]:
        """The middle node of each label that has most of its cells in this group."""
        tally = self.tally(labels)
        here = tally.sum(0) > np.bincount(labels.codes + 1, minlength=tally.shape[1] + 1)[1:] / 2
        return dict(zip(labels.categories[here], (self.curves.along @ tally).argmin(0)[here].tolist(), strict=True))


def feet_in_chunks(curves: Curves, points: np.ndarray) -> Feet:
    return Feet(*map(np.concatenate, zip(*(curves.feet(points[some]) for some in chunks(len(points))), strict=True)))


def are_much_the_same(cells: np.ndarray, others: np.ndarray) -> bool:
    return bool(np.isin(cells, others).sum() > SAME_CELLS * max(len(cells), len(others)))
