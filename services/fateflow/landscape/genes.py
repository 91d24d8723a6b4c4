"""The genes behind an edge and behind a hill."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from scipy import sparse, special

from fateflow.core.counts import chunks
from fateflow.core.expression import gene_moments
from fateflow.landscape.cluster_tree import Edge
from fateflow.landscape.likelihood import ClusterFit
from fateflow.landscape.placement import GeneNll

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


def group_means(values_of: Callable[[slice], np.ndarray], groups: Sequence[np.ndarray], cells: int) -> np.ndarray:
    """(groups, ...) in one pass over the cells' values. The groups are positions, and may overlap."""
    sizes = np.array([len(group) for group in groups])
    members = np.ones(sizes.sum(), bool), np.concatenate(groups), np.r_[0, sizes.cumsum()]
    by_cell = sparse.csr_array(members, (len(groups), cells)).tocsc()
    sums = np.asarray(sum(by_cell[:, some].astype(float) @ values_of(some) for some in chunks(cells)))
    return (sums.T / sizes).T


def cells_by_cluster(labels: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(labels == cluster) for cluster in range(labels.max() + 1)]


def uncertain_shares(
    gene_nll: GeneNll | np.ndarray, labels: np.ndarray, sds: float, scope: Literal["gene", "all"]
) -> np.ndarray:
    """(clusters, genes) the share of cells more than `sds` SDs above the mean NLL, of that gene or of all genes."""
    blocks = (gene_nll[some] for some in chunks(len(labels)))
    mean, variance = gene_moments(block if scope == "gene" else block.reshape(-1, 1) for block in blocks)
    threshold = mean + sds * np.sqrt(variance)
    return group_means(lambda some: gene_nll[some] > threshold, cells_by_cluster(labels), len(labels))


def bursts(fit: ClusterFit) -> tuple[np.ndarray, np.ndarray]:
    """Burst size and frequency, each (clusters, genes). They describe pseudo-counts, and are not measured kinetics."""
    return (fit.grid.synthesis / fit.grid.off)[fit.points], fit.grid.on[fit.points]


def correlation(first: np.ndarray, second: np.ndarray) -> dict[str, float | None]:
    """Pearson's r and its p-value, or None where one side does not vary."""
    if min(np.ptp(first), np.ptp(second)) < 1e-9:
        return {"r": None, "p": None}
    r, half = float(np.corrcoef(first.ravel(), second.ravel())[0, 1]), first.size / 2 - 1
    return {"r": r, "p": float(2 * special.betainc(half, half, (1 - abs(r)) / 2)) if half else 1.0}
