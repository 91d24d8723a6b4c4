"""Each cell's place on the tree, and its negative log-likelihood (NLL) there, in bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fateflow.core.counts import chunks
from fateflow.landscape import kernels
from fateflow.landscape.cluster_tree import Edge, unit_range
from fateflow.landscape.likelihood import level_histograms

WEIGHTS, STRIDE = np.linspace(0, 1, 100), 9  # A stride through them ends on the last.
ROWS_PER_BLOCK = 256  # Few enough to stay in the cache.


@dataclass(frozen=True)
class Placement:
    ends: np.ndarray  # (cells, 2) the clusters that the cell lies between
    weight: np.ndarray  # (cells,) from 0 at the first end to 1 at the second
    nll: np.ndarray  # (cells,)

    def pseudotime(self, of_clusters: np.ndarray) -> np.ndarray:
        start, end = of_clusters[self.ends].T
        return unit_range(start + self.weight * (end - start)).round(12)  # Rounded, so that ties stay ties.


@dataclass(frozen=True)
class GeneNll:
    """The (cells, genes) terms of a placement's `nll`, for the cells asked for. An atlas's would take gigabytes."""

    placement: Placement
    counts: np.ndarray
    log_p: np.ndarray

    def __getitem__(self, cells: np.ndarray | slice) -> np.ndarray:
        counts, ends, weight = self.counts[cells], self.placement.ends[cells], self.placement.weight[cells]
        log_p, (_, genes, levels) = np.ravel(self.log_p), self.log_p.shape
        terms = np.empty(counts.shape, np.float32)
        for some in chunks(len(counts), ROWS_PER_BLOCK):
            places = counts[some] + levels * np.arange(genes)
            start, end = (log_p.take(places + genes * levels * clusters[:, None]) for clusters in ends[some].T)
            terms[some] = _mixed_bits(start, end, weight[some, None])
        return terms


def place_cells(counts: np.ndarray, labels: np.ndarray, log_p: np.ndarray, edges: Sequence[Edge]) -> Placement:
    """Slide each cell along its cluster's edges to where it is likeliest, mixing the two ends gene by gene.

    `log_p` is (clusters, genes, levels). A lone cluster has no edge, and its cells get their NLL under its own fit.
    """
    ends, weight, nll = np.zeros((len(labels), 2), np.int64), np.zeros(len(labels)), np.full(len(labels), np.inf)
    lone = [(cluster, cluster) for cluster in np.setdiff1d(labels, np.array(edges, int)).tolist()]
    held = level_histograms(counts, labels) > 0
    for start, end in sorted((min(edge), max(edge)) for edge in edges) + lone:
        cells = np.flatnonzero((labels == start) | (labels == end))
        seen = held[start] | held[end]
        rows = seen.cumsum().reshape(seen.shape) - 1
        best, least = _likeliest(counts[cells], rows, _along_edge(log_p[start][seen], log_p[end][seen]))
        moved = cells[better := least < nll[cells]]
        ends[moved], weight[moved], nll[moved] = (start, end), WEIGHTS[best[better]], least[better]
    return Placement(ends, weight, nll)


def _likeliest(counts: np.ndarray, rows: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's best column, and its sum there. That is convex in the weight, so a coarse search brackets it."""
    best, least = np.empty(len(counts), int), np.empty(len(counts))
    coarse = STRIDE * kernels.sum_over_genes(counts, rows, table[:, ::STRIDE].copy()).argmin(axis=1)
    for middle in np.unique(coarse):
        first, own = max(middle - STRIDE + 1, 0), coarse == middle
        sums = kernels.sum_over_genes(counts[own], rows, table[:, first : middle + STRIDE].copy())
        best[own], least[own] = first + sums.argmin(axis=1), sums.min(axis=1)
    return best, least


def _along_edge(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """(values, WEIGHTS) bits"""
    table = np.empty((len(start), len(WEIGHTS)))
    for rows in chunks(len(start), ROWS_PER_BLOCK):
        table[rows] = _mixed_bits(start[rows, None], end[rows, None], WEIGHTS)
    return table


def _mixed_bits(start: np.ndarray, end: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Relative to the likelier end. The other underflows only where it is far too unlikely for a cell to be put."""
    larger = np.maximum(start, end)
    mixed = np.exp(start - larger) * (1 - weight)
    mixed += np.exp(end - larger) * weight
    with np.errstate(divide="ignore"):
        np.log(mixed, out=mixed)
    mixed += larger
    return np.multiply(mixed, -1 / np.log(2), out=mixed)
