"""How far the tree would survive another sample of cells."""

from collections import Counter

import numpy as np

from fateflow.landscape import kernels
from fateflow.landscape.cluster_tree import Edge, Timeline, spanning_edges
from fateflow.landscape.clustering import Progress, no_progress
from fateflow.landscape.genes import cells_by_cluster
from fateflow.landscape.likelihood import ClusterFit, cluster_distances, level_histograms
from fateflow.landscape.promoter import Grid

RESAMPLES = 100
GENES_PER_NOTICE = 25


def tree_of_cells(counts: np.ndarray, labels: np.ndarray, grid: Grid, capture_time: np.ndarray | None) -> list[Edge]:
    timeline = None if capture_time is None else Timeline.of(labels, capture_time)
    return spanning_edges(ClusterFit.of(level_histograms(counts, labels), grid).distances(), timeline)


def edge_support(
    counts: np.ndarray,
    labels: np.ndarray,
    grid: Grid,
    capture_time: np.ndarray | None,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> dict[Edge, float]:
    """The share of resamples, drawn within each cluster, whose tree has each sorted pair. No edge is forced on them."""
    members = cells_by_cluster(labels)
    drawn = np.empty((len(labels), RESAMPLES), np.uint8)
    for times in drawn.T:
        chosen = np.concatenate([rng.choice(cells, len(cells)) for cells in members])
        times[:] = np.bincount(chosen, minlength=len(labels))
    seen: Counter[Edge] = Counter()
    for times, distances in zip(drawn.T, resampled_distances(counts, labels, grid, drawn, progress), strict=True):
        timeline = None if capture_time is None else Timeline.of(labels.repeat(times), capture_time.repeat(times))
        seen.update(spanning_edges(distances, timeline))
    return {edge: times / RESAMPLES for edge, times in seen.items()}


def resampled_distances(
    counts: np.ndarray, labels: np.ndarray, grid: Grid, drawn: np.ndarray, progress: Progress = no_progress
) -> list[np.ndarray]:
    """`ClusterFit.distances` for each column of `drawn`, which holds how often each cell is in that resample.

    It goes gene by gene, since all resamples of a gene in a cluster have the same few levels.
    """
    labels, sizes, genes = labels.astype(np.int64), np.bincount(labels), counts.shape[1]
    rough = grid.log_p.astype(np.float32)  # Enough to find the best point.
    crossed = np.zeros((drawn.shape[1], len(sizes), len(sizes)))
    for gene in range(genes):
        found = kernels.resampled_histograms(np.ascontiguousarray(counts[:, gene]), labels, len(sizes), drawn)
        held = found.any(axis=2)
        points = [_best_points(own[levels], rough[levels]) for own, levels in zip(found, held, strict=True)]
        levels = held.any(axis=0)
        fitted = np.ascontiguousarray(grid.log_p[levels].T)[np.transpose(points)]  # (resamples, clusters, levels)
        crossed += found[:, levels].transpose(2, 0, 1).astype(float, "C") @ fitted.swapaxes(1, 2)
        if (genes - gene) % GENES_PER_NOTICE == 1:
            progress(gene + 1, genes)
    return [cluster_distances(each, genes * sizes) for each in crossed]


def _best_points(histograms: np.ndarray, log_p: np.ndarray) -> np.ndarray:
    """(resamples,) from (levels, resamples) counts. Points that lose even at their best counts are skipped."""
    guess = (histograms[:, 0] @ log_p).argmax()
    rivals = kernels.rival_points(histograms, log_p, guess)
    return rivals[(histograms.T @ (log_p[:, rivals] - log_p[:, guess, None])).argmax(axis=1)]
