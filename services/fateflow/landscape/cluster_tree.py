"""The tree that joins the clusters. `distances` is (clusters, clusters), and an edge is a pair of clusters."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

Edge = tuple[int, int]

EARLY_PERCENTILE = 5
OUTLIER_MADS = 3 * 1.4826  # Three SDs of a normal distribution.


@dataclass(frozen=True)
class Timeline:
    """When each cluster's cells were captured."""

    times: np.ndarray  # The distinct capture times, rising.
    cells: np.ndarray  # (clusters, times) numbers of cells

    @classmethod
    def of(cls, labels: np.ndarray, capture_time: np.ndarray) -> Self:
        times, position = np.unique(capture_time, return_inverse=True)
        cells = np.zeros((labels.max() + 1, len(times)), np.int64)
        np.add.at(cells, (labels, position), 1)
        return cls(times, cells)

    @property
    def stages(self) -> np.ndarray:
        """(clusters,) the commonest capture time, and the earliest of equals."""
        return self.times[self.cells.argmax(axis=1)]

    @property
    def orders_clusters(self) -> bool:
        return bool(np.ptp(self.stages) > 0)

    def order(self, distances: np.ndarray) -> np.ndarray:
        """The clusters by stage. Within one, first the nearest to an earlier stage, or the earliest captured."""
        stages = self.stages
        nearest_earlier = np.where(stages < stages[:, None], distances, np.inf).min(axis=1)
        return np.lexsort((self.cells @ self.times / self.cells.sum(axis=1), nearest_earlier, stages))

    def parent_edges(self, distances: np.ndarray) -> Iterator[Edge]:
        """Join each later cluster to the nearest of those that were there just before it appeared."""
        stages, pairs = self.stages, distances[np.triu_indices(len(distances), 1)]
        typical = np.abs(distances - np.median(pairs)) <= OUTLIER_MADS * np.median(np.abs(pairs - np.median(pairs)))
        for child in np.flatnonzero(stages > stages.min()).tolist():
            present = self.cells[:, self._time_before(child)] * (stages < stages[child]) * typical[child]
            if present.any():
                allowed = (stages >= stages[present.argmax()]) & (stages < stages[child])
                yield int(np.where(allowed, distances[child], np.inf).argmin()), child

    def _time_before(self, cluster: int) -> int:
        early = np.percentile(np.repeat(self.times, self.cells[cluster]), EARLY_PERCENTILE, method="hazen")
        first = np.where(self.cells[cluster] > 0, np.abs(self.times - early), np.inf).argmin()
        return max(int(first) - 1, 0)


def spanning_edges(
    distances: np.ndarray, timeline: Timeline | None = None, given: Iterable[Edge] = (), apart: Sequence[int] = ()
) -> list[Edge]:
    """A tree, as sorted pairs: the given edges, then those that the capture times imply, then the shortest.

    Only given edges join the clusters `apart`, so each of those may get a tree of its own.
    """
    by_time = timeline.parent_edges(distances) if timeline and timeline.orders_clusters else ()
    by_distance = sorted(itertools.combinations(range(len(distances)), 2), key=distances.__getitem__)
    joined = DisjointSet(range(len(distances)))
    edges = [edge for edge in given if joined.merge(*edge)]
    for pair in itertools.pairwise(apart):
        joined.merge(*pair)
    edges += [edge for edge in itertools.chain(by_time, by_distance) if joined.merge(*edge)]
    return sorted((min(edge), max(edge)) for edge in edges)


def routes_from(roots: Sequence[int], edges: Sequence[Edge], *, directed: bool = False) -> dict[int, list[int]]:
    """For each cluster, the clusters on the way to it, from the first root that reaches it. The nearest come first."""
    routes: dict[int, list[int]] = {}
    for root in roots:
        routes.setdefault(root, [root])
        waiting = [root]
        for here in waiting:
            for there in (a + b - here for a, b in edges if here == a or (here == b and not directed)):
                if there not in routes:
                    routes[there] = [*routes[here], there]
                    waiting.append(there)
    return routes


@dataclass(frozen=True)
class ClusterTree:
    edges: list[Edge]  # From earlier to later, where there is a root. A fit's ring is the only loop.
    roots: list[int]  # One for each start, the main one first. None, if there is no direction.
    pseudotime: np.ndarray | None  # (clusters,) from 0 to 1
    cycling: Collection[int] = ()  # The clusters whose cells mostly cycle. No path ends in one.

    @classmethod
    def rooted(
        cls, edges: Sequence[Edge], roots: Sequence[int], distances: np.ndarray, stages: np.ndarray | None = None
    ) -> Self:
        """Pseudotime follows the stages, or without them the distance from the root along the tree."""
        routes = [route for _, route in sorted(routes_from([*roots, *range(len(distances))], edges).items())]
        if stages is None:
            stages = np.array([distances[route[:-1], route[1:]].sum() for route in map(np.array, routes)])
        edges = [(route[-2], route[-1]) for route in routes if len(route) > 1]
        return cls(edges, [root for root in roots if [root] in routes], unit_range(stages))

    @classmethod
    def following(
        cls,
        edges: Sequence[Edge],
        roots: Sequence[int],
        distances: np.ndarray,
        steps: Sequence[Edge],
        cycling: Collection[int],
    ) -> Self:
        """As `rooted`, but a fit's `steps` keep their direction where starts merge, and round a ring.

        Pseudotime passes only on the way from a start to an end. It stands still round a ring.
        """
        routes = routes_from([*roots, *range(len(distances))], edges)
        outwards = [(route[-2], route[-1]) for _, route in sorted(routes.items()) if len(route) > 1]
        to_starts = {cluster for root in roots for cluster in routes[root]}
        to_ends = {cluster for end in routes if end not in cycling for cluster in routes[end]}
        edges = [(b, a) if (b, a) in steps and (b in to_starts or b not in to_ends) else (a, b) for a, b in outwards]
        edges += [step for step in steps if set(step) <= set(cycling) and {step, step[::-1]}.isdisjoint(edges)]
        tree, times = cls(edges, list(roots), None, cycling), dict[int, float]()
        if not (paths := tree.paths()):
            return cls(edges, [], None, cycling)
        for path in paths:
            way = np.cumsum([0, *distances[path[:-1], path[1:]]])
            offsets = [times[cluster] - own for cluster, own in zip(path, way, strict=True) if cluster in times]
            times = dict(zip(path, way + (offsets[0] if offsets else 0), strict=True)) | times
        for cluster in set(routes) - set(on_paths := set(times)):
            nearest = [times[other] for other in routes_from([cluster], edges) if other in on_paths]
            times[cluster] = nearest[0] if nearest else 0.0
        return replace(tree, pseudotime=unit_range(np.array([times[cluster] for cluster in sorted(times)])))

    def paths(self) -> list[list[int]]:
        """From each root to each end that it leads to."""
        passed = {parent for parent, _ in self.edges} | set(self.cycling)
        routes = (routes_from([root], self.edges, directed=True).values() for root in self.roots)
        return sorted(route for route in itertools.chain(*routes) if route[-1] not in passed and len(route) > 1)

    def forks(self) -> set[int]:
        """The clusters in which paths part."""
        steps = {step for path in self.paths() for step in itertools.pairwise(path)}
        return {parent for parent, ways in Counter(parent for parent, _ in steps).items() if ways > 1}


def unit_range(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1)
