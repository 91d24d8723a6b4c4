"""Fitting the promoter model to sets of cells. Log-likelihoods are in nats."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fateflow.landscape import kernels
from fateflow.landscape.promoter import Grid


def level_histograms(counts: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """(clusters, genes, LEVELS) from (cells, genes) pseudo-counts. Without labels, all cells are one cluster."""
    labels = np.zeros(len(counts), np.int64) if labels is None else labels.astype(np.int64)
    return kernels.histograms(np.ascontiguousarray(counts), labels, int(labels.max()) + 1)


def cluster_distances(crossed: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(clusters, clusters) nats per cell and gene that one loses under the other's fit, the cheaper way round.

    `crossed[a, b]` is the log-likelihood of the `values[a]` counts of a under the fit of b.
    """
    lost = (np.diag(crossed)[:, None] - crossed) / values[:, None]
    return np.maximum(np.minimum(lost, lost.T), 0)


@dataclass(frozen=True)
class ClusterFit:
    """The likeliest grid point for each gene in each cluster."""

    grid: Grid
    histograms: np.ndarray  # (clusters, genes, LEVELS)
    points: np.ndarray  # (clusters, genes) columns of the grid
    scores: np.ndarray  # (clusters, genes) the log-likelihoods there

    @classmethod
    def of(cls, histograms: np.ndarray, grid: Grid) -> Self:
        points, scores = np.empty(histograms.shape[:2], np.int64), np.empty(histograms.shape[:2])
        for cluster, histogram in enumerate(histograms):
            everywhere = histogram @ grid.log_p
            points[cluster], scores[cluster] = everywhere.argmax(axis=1), everywhere.max(axis=1)
        return cls(grid, histograms, points, scores)

    @property
    def total(self) -> float:
        return float(self.scores.sum())

    def log_p(self) -> np.ndarray:
        """(clusters, genes, LEVELS) ln P of each level under the fitted model."""
        return self.grid.log_p.T[self.points]

    def log_frequency(self) -> np.ndarray:
        """(clusters, genes, LEVELS) ln of each level's observed frequency: the model-free stand-in for `log_p`."""
        with np.errstate(divide="ignore"):
            return np.log(self.histograms / self.histograms.sum(axis=2, keepdims=True))

    def likeliest_clusters(self, counts: np.ndarray) -> np.ndarray:
        """(cells,) for cells that need not have been in the fit."""
        table = np.ascontiguousarray(self.log_p().reshape(len(self.points), -1).T)
        return kernels.sum_over_genes(counts, np.arange(len(table)).reshape(counts.shape[1], -1), table).argmax(axis=1)

    def distances(self) -> np.ndarray:
        flat = self.histograms.reshape(len(self.points), -1)
        return cluster_distances(flat @ self.log_p().reshape(flat.shape).T, flat.sum(axis=1))
