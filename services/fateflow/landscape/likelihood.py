"""Fitting the promoter model to sets of cells. Log-likelihoods are in nats."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fateflow.landscape import kernels
from fateflow.landscape.promoter import Grid


def level_histograms(
    counts: np.ndarray, labels: np.ndarray | None = None, weights: np.ndarray | None = None
) -> np.ndarray:
    """(clusters, genes, LEVELS) from (cells, genes) pseudo-counts. Without labels, all cells are one cluster."""
    labels = np.zeros(len(counts), np.int64) if labels is None else labels.astype(np.int64)
    weights = np.ones(len(counts)) if weights is None else weights.astype(float)
    return kernels.histograms(np.ascontiguousarray(counts), labels, int(labels.max()) + 1, weights)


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
        return kernels.sum_over_genes(counts, np.ascontiguousarray(self.log_p().transpose(1, 2, 0))).argmax(axis=1)

    def distances(self) -> np.ndarray:
        """(clusters, clusters) nats per cell and gene that one loses under the other's fit, the cheaper way round."""
        clusters = len(self.points)
        flat = self.histograms.reshape(clusters, -1)
        crossed = flat @ self.log_p().reshape(clusters, -1).T
        lost = (np.diag(crossed)[:, None] - crossed) / flat.sum(axis=1, keepdims=True)
        return np.maximum(np.minimum(lost, lost.T), 0)
