"""UMAP (McInnes et al. 2018), with all points moved at once in each epoch.

umap-learn compiles for longer than a whole analysis takes, and igraph's layout tears a trajectory into scraps.
"""

import numpy as np
from scipy import sparse

from fateflow.core.neighbours import nearest_among, nearest_neighbours, neighbour_matrix

POINTS_FOR_WHOLE_UMAP, UMAP_LANDMARKS = 20_000, 10_000
A, B = 0.583, 1.334  # Closeness on the map is 1 / (1 + A distance^2B). These are for scanpy's least distance, 0.5.
EPOCHS, FIRST_RATE, NEGATIVE_SAMPLES = 300, 2, 5
SOFTENING = 0.1  # Of a squared distance, so that two points on one spot do not fly apart.
START_SD, START_REACH = 3, 10
NEWTON_STEPS = 12


def umap_layout(points: np.ndarray, neighbours: np.ndarray, distances: np.ndarray, seed: int) -> np.ndarray:
    """(cells, 2), started from the first two components.

    Of many points, only a sample is laid out, and the others are placed beside their nearest in it.
    """
    if len(points) > POINTS_FOR_WHOLE_UMAP:
        # Points with distant neighbours are drawn more often, so that a rare state keeps its shape.
        reach = np.square(distances.mean(axis=1), dtype=float) + 1e-12
        sample = points[np.random.default_rng(seed).choice(len(points), UMAP_LANDMARKS, False, reach / reach.sum())]
        layout = umap_layout(sample, *nearest_neighbours(sample, neighbours.shape[1], seed=seed, threads=1), seed)
        return placed_beside(layout, nearest_among(points, sample, 3)[0])
    links, rng, cells = _fuzzy_links(neighbours, distances), np.random.default_rng(seed), len(points)
    start = (START_SD * (points[:, :2] - points[:, :2].mean(0)) / (points[:, 0].std() or 1)).clip(
        -START_REACH, START_REACH
    )
    places = (start[:, 0] + 1j * start[:, 1]).astype(np.complex64)
    for rate in np.linspace(FIRST_RATE, 0, EPOCHS, endpoint=False):
        drawn = rng.random(links.nnz) < links.data
        own, other = links.row[drawn], links.col[drawn]
        near = places[own] - places[other]
        far = places[own] - places[rng.integers(cells, size=(NEGATIVE_SAMPLES, len(own)))]
        close, apart = (np.square(step.real) + np.square(step.imag) for step in (near, far))
        force = (far * (2 * B / ((SOFTENING + apart) * (1 + A * apart**B)))).sum(0)
        force -= near * (4 * A * B * close ** (B - 1) / (1 + A * close**B))  # A link pulls from both its ends.
        total = np.bincount(own, force.real, cells) + 1j * np.bincount(own, force.imag, cells)
        places += rate * total / np.bincount(own, minlength=cells).clip(1)
    return np.column_stack([places.real, places.imag])


def _fuzzy_links(neighbours: np.ndarray, distances: np.ndarray) -> sparse.coo_matrix:
    """The chance that either of two points picks the other. A point's chances fall from 1, and add up to log2(k)."""
    gaps, decay = distances - distances[:, :1], np.zeros((len(distances), 1))
    gaps /= gaps.mean(1, keepdims=True) + 1e-12
    for _ in range(NEWTON_STEPS):
        chances = np.exp(-gaps * decay)
        decay += ((chances.sum(1) - np.log2(gaps.shape[1])) / (np.vecdot(gaps, chances) + 1e-6))[:, None]
    picks = neighbour_matrix(neighbours, chances)
    return (picks + picks.T - picks.multiply(picks.T)).tocoo()


def placed_beside(layout: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Places for points whose (points, k) `nearest` lie at `layout`: on the way from the first towards the others."""
    first = layout[nearest[:, 0]]
    steps = layout[nearest] - first[:, None]
    # A neighbour on another island must not pull a point into the gap.
    steps *= np.linalg.norm(steps, axis=2, keepdims=True) < 0.05 * np.ptp(layout, axis=0).max()
    shares = np.random.default_rng(0).dirichlet(np.ones(nearest.shape[1]), len(nearest)).astype(layout.dtype)
    return first + (shares[:, :, None] * steps).sum(axis=1)
