"""Nearest neighbours, and clusters of their graph. Slow imports wait until they are needed."""

import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from fateflow.core.counts import chunks, spread_evenly
from fateflow.core.threads import map_in_threads

if TYPE_CHECKING:
    import igraph

VALUES_PER_BLOCK, LEAST_POINTS_PER_BLOCK = 1_000_000, 32
POINTS_FOR_CENTRE = 15
SPARE_CANDIDATES = 3  # For the near ties that single precision cannot tell apart.
POINTS_FOR_EXACT_SEARCH = 50_000  # Above this, the quadratic search costs several times the one by regions.
POINTS_PER_REGION, REGIONS_PER_POINT, CENTRING_ROUNDS = 400, 10, 3


def nearest_neighbours(points: np.ndarray, k: int, *, seed: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices and distances, both (points, k), of each point's `k` nearest others, nearest first.

    Among many points, some are missed for others that lie almost as near.
    """
    if len(points) <= POINTS_FOR_EXACT_SEARCH:
        indices, distances = nearest_among(points, points, k + 1, threads)
    else:
        indices, distances = _nearest_by_regions(points, k + 1, seed, threads)
    # A point need not come first among its identical twins.
    others = np.argsort(indices == np.arange(len(points))[:, None], axis=1, kind="stable")[:, :k]
    return np.take_along_axis(indices, others, 1), np.take_along_axis(distances, others, 1)


def nearest_among(points: np.ndarray, reference: np.ndarray, k: int, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The indices and distances, both (points, k), of each point's `k` nearest in `reference`, nearest first.

    Single precision makes a shortlist, and double precision puts it in order.
    """
    # Digits are lost with the distance from the centre, so a stray point must not move it.
    centre = np.median(spread_evenly(reference, POINTS_FOR_CENTRE), axis=0).astype(float)
    reference, listed = reference - centre, min(k + SPARE_CANDIDATES, len(reference))
    size = int(np.sqrt(len(reference) / listed))  # Of a group, so that both choices in `_smallest` cost the same.
    terms = np.zeros((reference.shape[1] + 1, size * -(-len(reference) // size)), np.float32)
    terms[:-1, : len(reference)] = -2 * reference.T
    terms[-1] = np.finfo(np.float32).max  # What only fills up the groups is the farthest.
    terms[-1, : len(reference)] = np.vecdot(reference, reference)
    indices, squares = np.empty((len(points), k), np.int64), np.empty((len(points), k))

    def search(block: slice) -> None:
        own = points[block] - centre
        near = np.sort(_smallest(np.column_stack([own, np.ones(len(own))]).astype(np.float32) @ terms, listed, size))
        steps = reference[near]
        steps -= own[:, None]
        exact = np.vecdot(steps, steps)
        order = np.argsort(exact, axis=1, kind="stable")[:, :k]
        indices[block], squares[block] = np.take_along_axis(near, order, 1), np.take_along_axis(exact, order, 1)

    step = max(VALUES_PER_BLOCK // max(len(reference), listed * len(terms)), LEAST_POINTS_PER_BLOCK)
    with threadpool_limits(1) if threads > 1 else nullcontext():
        map_in_threads(search, chunks(len(points), step), threads)
    return indices, np.sqrt(squares, out=squares)


def _smallest(values: np.ndarray, count: int, size: int) -> np.ndarray:
    """(rows, count) columns. They lie in the `count` groups with the least minima, and minima are quick to find."""
    groups = values.shape[1] // size
    best = np.argpartition(values.reshape(len(values), size, groups).min(axis=1), count - 1, axis=1)[:, :count]
    columns = (best[:, None] + groups * np.arange(size)[:, None]).reshape(len(values), -1)
    candidates = values.take(columns + values.shape[1] * np.arange(len(values))[:, None])
    return np.take_along_axis(columns, np.argpartition(candidates, count - 1, axis=1)[:, :count], 1)


def _nearest_by_regions(points: np.ndarray, k: int, seed: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """An inverted file (Jegou et al. 2011): a point is a candidate in each of its nearest k-means regions."""
    rng, regions = np.random.default_rng(seed), len(points) // POINTS_PER_REGION
    some = points[rng.permutation(len(points))[: 30 * regions]]
    centres = some[:regions]
    for _ in range(CENTRING_ROUNDS):
        members = neighbour_matrix(nearest_among(some, centres, 1)[0])[:, : len(centres)].T.tocsr()
        sizes = np.diff(members.indptr)
        centres = ((members @ some)[sizes > 0] / sizes[sizes > 0, None]).astype(points.dtype)
    near = nearest_among(points, centres, min(REGIONS_PER_POINT, len(centres)), threads)[0].astype(np.int32)
    homes, candidates = (neighbour_matrix(part).tocsc() for part in (near[:, :1], near))
    indices, distances = np.empty((len(points), k), np.int64), np.empty((len(points), k), np.float32)
    for region in np.unique(near[:, 0]):
        own, others = (each.indices[each.indptr[region] : each.indptr[region + 1]] for each in (homes, candidates))
        others = others if len(others) >= k else np.arange(len(points))
        found, distances[own] = nearest_among(points[own], points[others], k)
        indices[own] = others[found]
    return indices, distances


def neighbour_matrix(indices: np.ndarray, values: np.ndarray | None = None) -> sparse.csr_matrix:
    """(points, points) with an entry from each point to each of its (points, k) neighbours: 1, or its `values`."""
    data = np.ones(indices.size, np.float32) if values is None else values.ravel()
    starts = np.arange(0, indices.size + 1, indices.shape[1])
    return sparse.csr_matrix((data, indices.ravel(), starts), shape=(len(indices), len(indices)), copy=True)


def neighbour_graph(indices: np.ndarray) -> "igraph.Graph":
    """An edge between each point and each of its (points, k) neighbours."""
    import igraph

    # igraph would turn an array into Python's lists all at once, at 180 bytes an edge.
    edges = ((point, other) for point, others in enumerate(indices) for other in others.tolist())
    return igraph.Graph(n=len(indices), edges=edges)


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
        graph = neighbour_graph(indices)
        found = graph.community_leiden("modularity", resolution=resolution, n_iterations=3)
    labels = np.array(found.membership)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
