"""A tree of straight pieces through the space of expression."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

ANCHORING = 0.2  # Holds a node that no landmark is near.
REACH = 1.5  # In edges. Farther landmarks hardly pull, or the curve would swerve into the branches that it lacks.

Links = list[tuple[int, int]]


class Feet(NamedTuple):
    """The nearest point of the curves, for each of some points."""

    edge: np.ndarray
    way: np.ndarray  # From the edge's first node (0) to its second (1). It passes those bounds beyond the edge.
    distance: np.ndarray


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.maximum(np.vecdot(points, points)[:, None] + np.vecdot(others, others) - points @ (2 * others.T), 0)


def unbranched_runs(edges: np.ndarray) -> list[list[int]]:
    """The nodes of a tree in runs from one tip or fork to the next."""
    joined: dict[int, list[int]] = {}
    for a, b in np.concatenate([edges, edges[:, ::-1]]).tolist():
        joined.setdefault(a, []).append(b)
    runs = [[start, step] for start in sorted(joined) if len(joined[start]) != 2 for step in joined[start]]
    for run in runs:
        while len(joined[run[-1]]) == 2:
            run.append(sum(joined[run[-1]]) - run[-2])
    return [run for run in runs if run[0] < run[-1]]


def twigs(links: Links) -> list[tuple[list[int], Links]]:
    """Each run from a fork to a tip, and the links without it."""
    degree, runs = np.bincount(np.ravel(links)), unbranched_runs(np.array(links))
    found = [run for each in runs for run in (each, each[::-1]) if degree[run[0]] > 1 == degree[run[-1]]]
    return [(twig, [link for link in links if not set(link) & set(twig[1:])]) for twig in found]


@dataclass(frozen=True)
class Curves:
    nodes: np.ndarray  # (nodes, components)
    edges: np.ndarray  # (edges, 2)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.linalg.norm(self.nodes[self.edges[:, 1]] - self.nodes[self.edges[:, 0]], axis=1) + 1e-6

    @cached_property
    def degree(self) -> np.ndarray:
        return np.bincount(self.edges.ravel(), minlength=len(self.nodes))

    @cached_property
    def along(self) -> np.ndarray:
        """(nodes, nodes) the length of the way between them."""
        links = sparse.csr_matrix((self.lengths, tuple(self.edges.T)), shape=(len(self.nodes),) * 2)
        return csgraph.shortest_path(links, directed=False)

    def away_from(self, node: int) -> np.ndarray:
        """(edges,) 1 where an edge points away from the node, and -1 where it points towards it."""
        return np.sign(self.along[node, self.edges[:, 1]] - self.along[node, self.edges[:, 0]])

    def between(self, a: int, b: int) -> np.ndarray:
        """(edges,) whether each is on the way from one node to the other."""
        return self.away_from(a) != self.away_from(b)

    def feet(self, points: np.ndarray) -> Feet:
        starts = self.nodes[self.edges[:, 0]]
        spans, squares = self.nodes[self.edges[:, 1]] - starts, self.lengths**2
        ways = (points @ spans.T - (starts * spans).sum(1)) / squares
        within = ways.clip(0, 1)
        distances = squared_distances(points, starts) + within * (within - 2 * ways) * squares
        edge = distances.argmin(1)
        own = np.arange(len(points)), edge
        return Feet(edge, ways[own], np.sqrt(distances[own].clip(0)))

    def shares(self, feet: Feet) -> np.ndarray:
        """(points, nodes) each foot as a mixture of its edge's two nodes."""
        way, shares = feet.way.clip(0, 1), np.zeros((len(feet.edge), len(self.nodes)), self.nodes.dtype)
        np.put_along_axis(shares, self.edges[feet.edge], np.column_stack([1 - way, way]), axis=1)
        return shares

    def at(self, feet: Feet, values: np.ndarray) -> np.ndarray:
        """(points, ...) the nodes' `values`, interpolated."""
        first, second = values[self.edges[feet.edge].T]
        return first + ((second - first).T * feet.way.clip(0, 1)).T

    def nearest_nodes(self, feet: Feet) -> np.ndarray:
        return self.edges[feet.edge, (feet.way > 0.5).astype(int)]

    def depths(self, signs: np.ndarray) -> np.ndarray:
        """(..., nodes) how far downstream each lies, for (..., edges) signs. The origin is arbitrary."""
        outwards = self.away_from(0)
        passed = np.array([outwards * (outwards != self.away_from(node)) for node in range(len(self.nodes))])
        return signs * self.lengths @ passed.T

    def on_sister_branches(self, depth: np.ndarray) -> np.ndarray:
        """(nodes, nodes) whether neither lies downstream of the other, given their `depths`."""
        return self.along - np.abs(depth - depth[:, None]) > 1e-3

    def evenly_spaced(self, spacing: float) -> Self:
        """The same curves, with edges of about this length, which follow one another along each run."""
        runs = unbranched_runs(self.edges)
        ends = sorted({run[at] for run in runs for at in (0, -1)})
        nodes = list(self.nodes[ends])
        edges: list[tuple[int, int]] = []
        for run in runs:
            way = np.r_[0, np.linalg.norm(np.diff(self.nodes[run], axis=0), axis=1).cumsum()]
            places = np.linspace(0, way[-1], max(1, round(way[-1] / spacing)) + 1)[1:-1]
            chain = [ends.index(run[0]), *range(len(nodes), len(nodes) + len(places)), ends.index(run[-1])]
            steps = np.interp(places, way, np.arange(len(run)))[:, None] - np.arange(len(run))
            nodes += list((1 - np.abs(steps)).clip(0) @ self.nodes[run])
            edges += pairwise(chain)
        return type(self)(np.array(nodes, np.float32), np.array(edges))

    def centred(self, points: np.ndarray, weights: np.ndarray, stiffness: float) -> Self:
        """One step of an elastic principal graph (Gorban and Zinovyev 2005): smooth, and amid the nearby points.

        The `stiffness` is against bending, in the unit of the `weights`.
        """
        feet, count = self.feet(points), len(self.nodes)
        shares = self.shares(feet)
        pulls = shares.T * weights * np.exp(-np.square(feet.distance / (REACH * self.lengths.mean())))
        springs = np.zeros((count, count))
        springs[tuple(self.edges.T)] = springs[tuple(self.edges.T[::-1])] = 1 / self.lengths
        bends = (np.eye(count) - springs / springs.sum(1, keepdims=True))[self.degree == 2]
        system = pulls @ shares + stiffness * bends.T @ bends + ANCHORING * np.eye(count)
        return type(self)(
            np.linalg.solve(system, pulls @ points + ANCHORING * self.nodes).astype(np.float32), self.edges
        )


def most_typical(skeletons: list[Curves], points: np.ndarray) -> Curves:
    """The one whose ways between the `points` are most like those of the others."""
    nodes = [each.nearest_nodes(each.feet(points)) for each in skeletons]
    ways = np.array([each.along[np.ix_(own, own)].ravel() for each, own in zip(skeletons, nodes, strict=True)])
    ways /= ways.mean(1, keepdims=True) + 1e-6
    return skeletons[np.linalg.norm(ways - ways[:, None], axis=2).sum(1).argmin()]
