"""How far the tree would survive another sample of cells."""

from collections import Counter

import numpy as np

from fateflow.landscape.cluster_tree import Edge, Timeline, spanning_edges
from fateflow.landscape.clustering import Progress, no_progress
from fateflow.landscape.likelihood import ClusterFit, level_histograms
from fateflow.landscape.promoter import Grid

RESAMPLES = 100


def tree_of_cells(
    counts: np.ndarray, labels: np.ndarray, grid: Grid, capture_time: np.ndarray | None, drawn: np.ndarray | None = None
) -> list[Edge]:
    """The tree of all cells, or of those `drawn`, who may repeat."""
    drawn = np.arange(len(labels)) if drawn is None else drawn
    fit = ClusterFit.of(level_histograms(counts, labels, np.bincount(drawn, minlength=len(labels))), grid)
    timeline = None if capture_time is None else Timeline.of(labels[drawn], capture_time[drawn])
    return spanning_edges(fit.distances(), timeline)


def edge_support(
    counts: np.ndarray,
    labels: np.ndarray,
    grid: Grid,
    capture_time: np.ndarray | None,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> dict[Edge, float]:
    """The share of resamples, drawn within each cluster, whose tree has each sorted pair. No edge is forced on them."""
    members = [np.flatnonzero(labels == cluster) for cluster in range(labels.max() + 1)]
    seen: Counter[Edge] = Counter()
    for done in range(RESAMPLES):
        drawn = np.concatenate([rng.choice(cells, len(cells)) for cells in members])
        seen.update(tree_of_cells(counts, labels, grid, capture_time, drawn))
        progress(done + 1, RESAMPLES)
    return {edge: times / RESAMPLES for edge, times in seen.items()}
