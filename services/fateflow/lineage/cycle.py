"""Taking a ring out of the geometry: which cells cycle, their phases, and where they lie without it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from fateflow.lineage.curves import Curves, Feet
from fateflow.lineage.group import Group, feet_in_chunks
from fateflow.lineage.rings import Ring

OFF_RING, FAR_AWAY = 0.5, 1.5  # In radii of the ring: where an exit begins, and how far it must lead.
LEAST_LEAVING = 30  # Fewer cells make no exit.
CLEAR_PHASE = 0.4  # A cluster marks a part of the ring if its cells' phases have this mean resultant length.
ON_RING = 0.85  # Of its cells must cycle, too. The first cells on the way out still look as if they did.
JUST_BEFORE = 0.5  # Radians before the exit.
LEAST_CLUSTERS = 3  # Fewer cannot show which way a ring turns.


@dataclass(frozen=True)
class Cycle:
    ring: Ring
    phase: np.ndarray  # (cells,) radians in [0, 2 pi), from the exit. NaN for a cell that is not cycling.
    has_exit: bool
    shift: np.ndarray  # (cycling cells, dimensions) moves each round the ring to phase 0.

    @classmethod
    def of(cls, ring: Ring, group: Group, points: np.ndarray, strays: np.ndarray) -> Self:
        """A cell cycles if the ring is nearer than any part of the skeleton that leads away from it.

        `strays` are on no skeleton. A tree leaves a part of the ring open, so some of them may lie there.
        """
        curves, skeleton = ring.curves, group.curves
        radius = np.linalg.norm(curves.nodes - curves.nodes.mean(0), axis=1).mean()
        cells = np.union1d(group.cells, strays[curves.feet(points[strays]).distance < radius])
        own = points[cells]
        feet, node_feet = feet_in_chunks(curves, own), curves.feet(skeleton.nodes)
        rest = _leading_away(skeleton, node_feet.distance / radius)
        is_cycling: np.ndarray = np.ones(len(own), bool)
        if len(rest):
            is_cycling = feet.distance < feet_in_chunks(Curves(skeleton.nodes, rest), own).distance
        if (~is_cycling).sum() < LEAST_LEAVING:
            is_cycling[:], rest = True, rest[:0]
        on_ring = Group(curves, cells[is_cycling], Feet(*(part[is_cycling] for part in feet)))

        first = int(np.bincount(on_ring.feet.edge).argmax())  # With no exit, where the cells linger.
        if len(rest):
            first = int(curves.nearest_nodes(node_feet)[min(rest.ravel(), key=node_feet.distance.__getitem__)])
        weights, edge = on_ring.weights / on_ring.weights.sum(), on_ring.feet.edge
        before, phase = np.cumsum(weights) - weights, np.full(len(points), np.nan)
        within = pd.Series(on_ring.feet.way).groupby(edge).rank(pct=True).to_numpy() - 0.5 / np.bincount(edge)[edge]
        phase[on_ring.cells] = 2 * np.pi * ((before[edge] - before[first] + within * weights[edge]) % 1)
        return cls(ring, phase, bool(len(rest)), curves.nodes[first] - curves.at(on_ring.feet, curves.nodes))

    @property
    def is_cycling(self) -> np.ndarray:
        return ~np.isnan(self.phase)

    def set_aside(self, points: np.ndarray) -> np.ndarray:
        points = points.copy()
        points[self.is_cycling] += self.shift
        return points

    def clusters(self, labels: pd.Categorical) -> list[str]:
        """Those that mostly cycle, in the order of their phases."""
        arrows = self._mean_arrows(labels)
        return list(arrows.index[np.argsort(np.angle(arrows.to_numpy()) % (2 * np.pi))])

    def steps(self, labels: pd.Categorical) -> list[tuple[str, str]]:
        """Round the ring, if enough clusters mark parts of it."""
        arrows = self._mean_arrows(labels)
        cycling = pd.Series(self.is_cycling).groupby(labels, observed=True).mean()
        names = [name for name in self.clusters(labels) if abs(arrows[name]) > CLEAR_PHASE and cycling[name] > ON_RING]
        return list(zip(names, names[1:] + names[:1], strict=True)) if len(names) >= LEAST_CLUSTERS else []

    def last_cluster(self, labels: pd.Categorical) -> str:
        """The one from which cells leave, of those that have steps round the ring."""
        arrows = self._mean_arrows(labels)[[a for a, _ in self.steps(labels)]]
        return str((arrows * np.exp(1j * JUST_BEFORE)).map(np.real).idxmax())

    def _mean_arrows(self, labels: pd.Categorical) -> pd.Series:
        arrows = pd.Series(np.exp(1j * self.phase)).groupby(labels, observed=True)
        return arrows.mean()[arrows.count() > arrows.size() / 2].rename(index=str)


def _leading_away(skeleton: Curves, radii: np.ndarray) -> np.ndarray:
    """The edges that are off the ring, and joined to a node far away. `radii` is each node's distance from it."""
    edges = skeleton.edges[(radii > OFF_RING)[skeleton.edges].all(1)]
    links = sparse.coo_matrix((np.ones(len(edges)), tuple(edges.T)), shape=(len(radii),) * 2)
    part = csgraph.connected_components(links, directed=False)[1]
    return edges[np.isin(part[edges[:, 0]], part[radii > FAR_AWAY])]
