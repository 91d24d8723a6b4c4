"""The genes behind an edge and behind a hill."""

from typing import Literal

import numpy as np
from scipy import special

from fateflow.landscape.cluster_tree import Edge
from fateflow.landscape.likelihood import ClusterFit

FLAGGED_SHARE = 0.3


def transition_genes(fit: ClusterFit, edge: Edge, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The genes that lose most by pooling the two clusters, up to `share` of all loss, and their losses in nats."""
    pooled = ClusterFit.of(fit.histograms[list(edge)].sum(axis=0, keepdims=True), fit.grid)
    losses = np.maximum(fit.scores[list(edge)].sum(axis=0) - pooled.scores[0], 0)
    ranked = np.argsort(-losses, kind="stable")
    kept = ranked[
        : max(1, np.count_nonzero((np.cumsum(losses[ranked]) <= share * losses.sum()) & (losses[ranked] > 0)))
    ]
    return kept, losses[kept]


def cluster_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(clusters, ...) from (cells, ...)."""
    return np.array([values[labels == cluster].mean(axis=0, dtype=float) for cluster in range(labels.max() + 1)])


def uncertain_shares(gene_nll: np.ndarray, labels: np.ndarray, sds: float, scope: Literal["gene", "all"]) -> np.ndarray:
    """(clusters, genes) the share of cells more than `sds` SDs above the mean NLL, of that gene or of all genes."""
    axis = 0 if scope == "gene" else None
    mean = gene_nll.mean(axis=axis, dtype=float)
    # In blocks, since `std` would copy the whole array to float64.
    squares = sum(np.square(block - mean).sum(axis=axis) for block in np.array_split(gene_nll, 64))
    threshold = mean + sds * np.sqrt(squares / (gene_nll.size / mean.size - 1))
    return cluster_means(gene_nll > threshold, labels)


def bursts(fit: ClusterFit) -> tuple[np.ndarray, np.ndarray]:
    """Burst size and frequency, each (clusters, genes). They describe pseudo-counts, and are not measured kinetics."""
    return (fit.grid.synthesis / fit.grid.off)[fit.points], fit.grid.on[fit.points]


def correlation(first: np.ndarray, second: np.ndarray) -> dict[str, float | None]:
    """Pearson's r and its p-value, or None where one side does not vary."""
    if min(np.ptp(first), np.ptp(second)) < 1e-9:
        return {"r": None, "p": None}
    r, half = float(np.corrcoef(first.ravel(), second.ravel())[0, 1]), first.size / 2 - 1
    return {"r": r, "p": float(2 * special.betainc(half, half, (1 - abs(r)) / 2)) if half else 1.0}
