"""What many clustering runs agree on, without the cells x cells matrix of how often two cells are together.

That matrix is C = Z Z', where Z has a row per cell and a one-hot block per run. `runs` is (runs, cells) labels.
"""

import numpy as np
from scipy import sparse

MEDOID_STARTS = 5
MEDOID_CANDIDATES = 512


def consensus_labels(runs: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """(cells,) k-medoids on the rows of C under squared Euclidean distance. It may find fewer clusters than asked."""
    patterns, pattern_of_cell, weights = np.unique(runs, axis=1, return_inverse=True, return_counts=True)
    if len(weights) <= clusters:
        return pattern_of_cell
    points = _embed(patterns, weights)
    candidates: np.ndarray = np.arange(len(points))
    if len(points) > MEDOID_CANDIDATES:  # A medoid is a typical cell, so the common patterns are the ones to try.
        candidates = rng.choice(len(points), MEDOID_CANDIDATES, replace=False, p=weights / weights.sum())
    norms = np.square(points).sum(axis=1)
    distances = np.maximum(norms[candidates, None] + norms - 2 * points[candidates] @ points.T, 0)
    starts = (_spread_start(distances, candidates, weights, clusters, rng) for _ in range(MEDOID_STARTS))
    solutions = (_swap_medoids(distances, weights, start) for start in starts)
    medoids = min(solutions, key=lambda medoids: distances[medoids].min(axis=0) @ weights)
    return distances[medoids].argmin(axis=0)[pattern_of_cell]


def laplacian_spectrum(runs: np.ndarray, count: int) -> np.ndarray:
    """The `count` smallest eigenvalues of I - D^-1/2 C D^-1/2, rising, where D holds the row sums of C."""
    one_hot = _one_hot(runs)
    degrees = one_hot @ one_hot.sum(axis=0)
    largest = np.linalg.eigvalsh((one_hot.T @ sparse.diags_array(1 / degrees) @ one_hot).toarray())[::-1]
    return 1 - np.concatenate([largest, np.zeros(count)])[:count]


def eigengap_candidates(spectrum: np.ndarray) -> list[int]:
    """The numbers of clusters at the three widest gaps, widest first. A short spectrum gives the widest alone."""
    widest = np.argsort(-np.diff(spectrum), kind="stable")[: 3 if len(spectrum) > 5 else 1]
    return (widest + 1).tolist()


def _one_hot(runs: np.ndarray) -> sparse.csr_array:
    width = runs.max() + 1
    columns = (runs + width * np.arange(len(runs))[:, None]).T.ravel()
    starts = np.arange(0, runs.size + 1, len(runs))
    return sparse.csr_array((np.ones(runs.size), columns, starts), shape=(runs.shape[1], width * len(runs)))


def _embed(patterns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Z (Z'Z)^1/2 up to a rotation: points as far apart as the rows of C."""
    one_hot = _one_hot(patterns)
    values, vectors = np.linalg.eigh((one_hot.T @ sparse.diags_array(weights.astype(float)) @ one_hot).toarray())
    kept = values > 1e-10 * values[-1]
    return one_hot @ (vectors[:, kept] * np.sqrt(values[kept]))


def _spread_start(
    distances: np.ndarray, candidates: np.ndarray, weights: np.ndarray, clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """k-means++ (Arthur and Vassilvitskii 2007) among the candidates."""
    chosen: list[int] = []
    for _ in range(clusters):
        odds = weights[candidates] * (distances[chosen][:, candidates].min(axis=0) + 1e-9 if chosen else 1.0)
        odds[chosen] = 0
        chosen.append(rng.choice(len(candidates), p=odds / odds.sum()))
    return np.array(chosen)


def _swap_medoids(distances: np.ndarray, weights: np.ndarray, medoids: np.ndarray) -> np.ndarray:
    """PAM's swaps, all priced at once as in FastPAM1 (Schubert and Rousseeuw 2019, SISAP)."""
    while True:
        first, second = np.sort(distances[medoids], axis=0)[:2]
        members = (distances[medoids].argmin(axis=0)[:, None] == np.arange(len(medoids))) * weights[:, None]
        added = np.minimum(distances, first)
        costs = (added @ weights)[:, None] + (np.minimum(distances, second) - added) @ members
        candidate, leaving = np.unravel_index(costs.argmin(), costs.shape)
        if costs[candidate, leaving] >= (first @ weights) * (1 - 1e-9):
            return medoids
        medoids[leaving] = candidate
