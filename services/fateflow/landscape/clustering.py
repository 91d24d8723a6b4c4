"""Clustering cells by their likelihood under the promoter model."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fateflow.landscape import kernels
from fateflow.landscape.agreement import adjusted_rand_index
from fateflow.landscape.consensus import consensus_labels, laplacian_spectrum
from fateflow.landscape.likelihood import ClusterFit, level_histograms
from fateflow.landscape.promoter import Grid

Method = Literal["steadied", "consensus", "best-run"]
Progress = Callable[[int, int], None]  # Takes the steps done, and all steps.

MOST_ROUNDS = 200
BALANCED_START_CELLS = 30  # With no more cells a cluster, a uniform draw could leave one empty.
SAME_CLUSTERS_ARI = 0.98
SEARCH_CELLS = 10_000  # The runs see a random sample of a larger table.


def no_progress(done: int, total: int) -> None:
    """The `Progress` of a caller who wants none."""


@dataclass(frozen=True)
class Search:
    counts: np.ndarray  # (cells, genes) pseudo-counts
    grid: Grid
    runs: int
    method: Method
    threads: int = 1

    def cluster(self, clusters: int, rng: np.random.Generator, progress: Progress = no_progress) -> np.ndarray:
        """(cells,) labels from 0, with no gaps. A cluster that empties is lost, so there may be fewer than asked."""
        if clusters == 1:
            return np.zeros(len(self.counts), np.int64)
        sample = self._sample(rng)
        runs, scores = self._greedy_runs(sample, clusters, rng, progress)
        labels = runs[scores.argmax()] if self.method == "best-run" else consensus_labels(runs, clusters, rng)
        if self.method == "steadied":
            # A few borderline cells can tip an edge. The consensus places them by vote, and a run by likelihood.
            alike = [run for run in range(self.runs) if adjusted_rand_index(labels, runs[run]) >= SAME_CLUSTERS_ARI]
            if alike and scores[alike].max() > self._fit(sample, labels).total:
                labels = runs[alike][scores[alike].argmax()]
        if len(sample) < len(self.counts):
            labels = self._fit(sample, _without_gaps(labels)).likeliest_clusters(self.counts)
            if self.method == "best-run":
                kernels.greedy_run(_by_gene(self.counts), self.grid.log_p, labels, clusters, MOST_ROUNDS)
        return _without_gaps(labels)

    def spectrum(self, most_clusters: int, rng: np.random.Generator, progress: Progress = no_progress) -> np.ndarray:
        """(most_clusters,) eigenvalues of the runs' consensus, whose gaps suggest a number of clusters."""
        runs, _ = self._greedy_runs(self._sample(rng), most_clusters, rng, progress)
        return laplacian_spectrum(runs, most_clusters)

    def _sample(self, rng: np.random.Generator) -> np.ndarray:
        if len(self.counts) <= SEARCH_CELLS:
            return self.counts
        return self.counts[rng.choice(len(self.counts), SEARCH_CELLS, replace=False)]

    def _fit(self, counts: np.ndarray, labels: np.ndarray) -> ClusterFit:
        return ClusterFit.of(level_histograms(counts, labels), self.grid)

    def _greedy_runs(
        self, counts: np.ndarray, clusters: int, rng: np.random.Generator, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        runs = np.array([random_start(len(counts), clusters, rng) for _ in range(self.runs)])
        by_gene, scores = _by_gene(counts), np.empty(self.runs)

        def run(labels: np.ndarray) -> float:
            return kernels.greedy_run(by_gene, self.grid.log_p, labels, clusters, MOST_ROUNDS)

        pool = ThreadPoolExecutor(self.threads)
        try:
            for done, score in enumerate(pool.map(run, runs)):
                scores[done] = score
                progress(done + 1, self.runs)
        finally:
            pool.shutdown(cancel_futures=True)
        return runs, scores


def random_start(cells: int, clusters: int, rng: np.random.Generator) -> np.ndarray:
    if cells <= BALANCED_START_CELLS * clusters:
        return rng.permutation(np.arange(cells) % clusters)
    return rng.integers(clusters, size=cells)


def _by_gene(counts: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(counts.T)


def _without_gaps(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]
