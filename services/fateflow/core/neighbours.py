"""Nearest neighbours, and clusters and a layout of their graph. Slow imports wait until they are needed."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    import igraph

PAIRS_FOR_PLAIN_SEARCH = 50_000_000  # Above this, scikit-learn's faster search repays its import.
PAIRS_PER_BLOCK = 1_000_000
POINTS_FOR_EXACT_SEARCH = 100_000  # Above this, the quadratic search costs more than compiling pynndescent.
UMAP_EPOCHS = 150
UMAP_MIN_DISTANCE = 0.4  # Smaller values tear a trajectory into islands.
UMAP_START_SPREAD = 4


def nearest_neighbours(points: np.ndarray, k: int, *, seed: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices and distances, both (points, k), of each point's `k` nearest others, nearest first."""
    if len(points) <= POINTS_FOR_EXACT_SEARCH:
        indices, distances = nearest_among(points, points, k + 1)
    else:
        from pynndescent import NNDescent

        indices, distances = NNDescent(points, n_neighbors=k + 1, random_state=seed, n_jobs=threads).neighbor_graph
    # A point need not come first among its identical twins.
    others = np.argsort(indices == np.arange(len(points))[:, None], axis=1, kind="stable")[:, :k]
    return np.take_along_axis(indices, others, 1), np.take_along_axis(distances, others, 1)


def nearest_among(points: np.ndarray, reference: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices and distances, both (points, k), of each point's `k` nearest in `reference`, nearest first."""
    if len(points) * len(reference) > PAIRS_FOR_PLAIN_SEARCH:
        from sklearn.neighbors import NearestNeighbors

        distances, indices = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(reference).kneighbors(points)
        return indices, distances
    points, reference = np.asarray(points, float), np.asarray(reference, float)
    indices, squares = np.empty((len(points), k), np.int64), np.empty((len(points), k))
    lengths, step = np.square(reference).sum(axis=1), max(1, PAIRS_PER_BLOCK // len(reference))
    for start in range(0, len(points), step):
        block = (-2 * points[start : start + step]) @ reference.T
        block += lengths
        nearest = np.argpartition(block, k - 1, axis=1)[:, :k]
        indices[start : start + step], squares[start : start + step] = nearest, np.take_along_axis(block, nearest, 1)
    order = np.lexsort([indices, squares])
    squares = np.take_along_axis(squares, order, 1) + np.square(points).sum(axis=1, keepdims=True)
    return np.take_along_axis(indices, order, 1), np.sqrt(squares.clip(0))


def neighbour_matrix(indices: np.ndarray, values: np.ndarray | None = None) -> sparse.csr_matrix:
    """(points, points) with an entry from each point to each of its (points, k) neighbours: 1, or its `values`."""
    data = np.ones(indices.size, np.float32) if values is None else values.ravel()
    starts = np.arange(0, indices.size + 1, indices.shape[1])
    return sparse.csr_matrix((data, indices.ravel(), starts), shape=(len(indices), len(indices)), copy=True)


def neighbour_graph(indices: np.ndarray, *, directed: bool) -> "igraph.Graph":
    """An edge from each point to each of its (points, k) neighbours, in that order."""
    import igraph

    sources = np.repeat(np.arange(len(indices)), indices.shape[1])
    return igraph.Graph(n=len(indices), edges=np.column_stack([sources, indices.ravel()]), directed=directed)


@contextmanager
def seeded_igraph(seed: int) -> Iterator[None]:
    """igraph has one generator for the process, and no way to ask for it. Afterwards it has its default again."""
    import igraph

    igraph.set_random_number_generator(random.Random(seed))
    try:
        yield
    finally:
        igraph.set_random_number_generator(random)


def leiden_clusters(indices: np.ndarray, resolution: float, seed: int) -> np.ndarray:
    """(points,) labels from 0, largest cluster first (Traag et al. 2019, Scientific Reports 9:5233)."""
    with seeded_igraph(seed):
        graph = neighbour_graph(indices, directed=False)
        found = graph.community_leiden("modularity", resolution=resolution, n_iterations=3)
    labels = np.array(found.membership)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def umap_layout(points: np.ndarray, neighbours: np.ndarray, distances: np.ndarray, seed: int) -> np.ndarray:
    """(cells, 2) UMAP (McInnes et al. 2018), started from the first two components. igraph's needs no compiling."""
    import igraph

    graph = neighbour_graph(neighbours, directed=True)
    with seeded_igraph(seed):
        layout = graph.layout_umap(
            weights=igraph.umap_compute_weights(graph, distances.ravel().tolist()),
            seed=(UMAP_START_SPREAD * points[:, :2] / (points[:, 0].std() or 1)).tolist(),
            min_dist=UMAP_MIN_DISTANCE,
            epochs=UMAP_EPOCHS,
        )
    return np.array(layout.coords, dtype=np.float32)
