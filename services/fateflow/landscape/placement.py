"""Each cell's place on the tree, and its negative log-likelihood (NLL) there, in bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fateflow.core.counts import chunks
from fateflow.landscape import kernels
from fateflow.landscape.cluster_tree import Edge, unit_range
from fateflow.landscape.likelihood import level_histograms

WEIGHTS = np.linspace(0, 1, 100)
ROWS_PER_BLOCK = 256  # Few enough to stay in the cache.


@dataclass(frozen=True)
class Placement:
    ends: np.ndarray  # (cells, 2) the clusters that the cell lies between
    weight: np.ndarray  # (cells,) from 0 at the first end to 1 at the second
    nll: np.ndarray  # (cells,)

    def pseudotime(self, of_clusters: np.ndarray) -> np.ndarray:
        start, end = of_clusters[self.ends].T
        return unit_range(start + self.weight * (end - start)).round(12)  # Rounded, so that ties stay ties.

    def gene_nll(self, counts: np.ndarray, log_p: np.ndarray) -> np.ndarray:
        """(cells, genes) the terms of `nll`."""
        terms, genes = np.empty(counts.shape, np.float32), np.arange(counts.shape[1])
        for cells in chunks(len(counts), ROWS_PER_BLOCK):
            start, end = (log_p[clusters[:, None], genes, counts[cells]] for clusters in self.ends[cells].T)
            terms[cells] = _mixed_bits(start, end, self.weight[cells, None])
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
        along = kernels.sum_over_genes(counts[cells], rows, _along_edge(log_p[start][seen], log_p[end][seen]))
        better = along.min(axis=1) < nll[cells]
        moved, along = cells[better], along[better]
        ends[moved], weight[moved], nll[moved] = (start, end), WEIGHTS[along.argmin(axis=1)], along.min(axis=1)
    return Placement(ends, weight, nll)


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
