"""Small groups of like cells that stand for them all, and the gaps that part them into lineages."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fateflow.lineage.curves import squared_distances

CELLS_PER_LANDMARK = 14
LANDMARKS = (40, 150)
SEEDING_TRIES, LLOYD_STEPS = 3, 12
# A landmark under this share of the median size, within these numbers of cells, may bridge a gap, but is no tip.
SOLID_SHARE, SOLID_CELLS = 0.4, (4, 10)
LEAST_VOID = 2.0  # In noise sd.
# A void parts two lineages if it is over this share of what both sides span in its direction, so that neither heads
# for the other, and over this share of the width of each.
VOID_OF_SPAN, VOID_OF_WIDTH = 0.55, 0.3
# Less is enough for a wide void that does not lead from one tip to another. The margin is thin: gaps within
# simulated lineages reach 0.35 of the width, and brain cells lie from 0.38 off the pancreas.
ASKEW_VOID_OF_SPAN, WIDE_VOID = 0.4, 0.37
FILLED_BY_NOISE = 2.0  # In noise sd, of such a void.
TIP_REACH = 0.85  # A tip has this share of its side's width behind it.


@dataclass(frozen=True)
class Landmarks:
    points: np.ndarray  # (cells, components)
    of_cell: np.ndarray  # (cells,) from 0, with none unused

    @classmethod
    def among(cls, points: np.ndarray, seed: int) -> Self:
        """By k-means, seeded as in k-means++ (Arthur and Vassilvitskii 2007), which favours rare and distant states."""
        count = int(np.clip(len(points) / CELLS_PER_LANDMARK, min(LANDMARKS[0], len(points) // 4), LANDMARKS[1]))
        rng, seeds = np.random.default_rng(seed), [0]
        columns, norms = np.ascontiguousarray(points.T), np.square(points).sum(1)
        left = squared_distances(points[:1], points)[0]
        while len(seeds) < count and left.any():
            shares = left.cumsum(dtype=float)
            tries = np.searchsorted(shares / shares[-1], rng.random(SEEDING_TRIES), side="right")
            after = norms + norms[tries, None]
            after -= 2 * points[tries] @ columns
            np.minimum(left, np.maximum(after, 0, out=after), out=after)
            seeds.append(tries[best := after.sum(1, dtype=float).argmin()])
            left = after[best]
        centres = points[seeds]
        for _ in range(LLOYD_STEPS):
            closeness = points @ centres.T
            closeness -= np.square(centres).sum(1) / 2
            centres = (found := cls.numbered(points, closeness.argmax(1))).centres
        return found

    @classmethod
    def numbered(cls, points: np.ndarray, keys: np.ndarray) -> Self:
        keys = keys - keys.min()
        return cls(points, (np.cumsum(np.bincount(keys) > 0) - 1)[keys])

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.of_cell)

    @cached_property
    def weights(self) -> np.ndarray:
        """How hard each pulls at a curve. The root gives rare states a say."""
        return np.sqrt(self.sizes / np.median(self.sizes))

    @cached_property
    def centres(self) -> np.ndarray:
        return self.means(self.points)

    @cached_property
    def distances(self) -> np.ndarray:
        return np.sqrt(squared_distances(self.centres, self.centres), dtype=float) + 1e-3

    @property
    def scatter(self) -> float:
        """The median distance of a cell from its landmark."""
        return float(np.median(np.linalg.norm(self.points - self.centres[self.of_cell], axis=1)))

    @property
    def gaps(self) -> np.ndarray:
        """(landmarks, landmarks) how much of the straight way between two lies beyond the cells of both."""
        order = np.argsort(self.of_cell, kind="stable")
        offsets = self.points[order] - self.centres[self.of_cell[order]]
        outwards = offsets @ self.centres.T - np.vecdot(offsets, self.centres[self.of_cell[order]])[:, None]
        reach = np.maximum.reduceat(outwards, np.cumsum(self.sizes) - self.sizes) / self.distances
        return (self.distances - reach - reach.T).clip(0)

    @property
    def voids(self) -> np.ndarray:
        """(landmarks, landmarks) whether the gap between two is wider than the cells' scatter."""
        return self.gaps > self.scatter

    @property
    def is_solid(self) -> np.ndarray:
        return self.sizes >= min(np.clip(SOLID_SHARE * np.median(self.sizes), *SOLID_CELLS), self.sizes.max())

    def means(self, values: np.ndarray) -> np.ndarray:
        shares = (1 / self.sizes[self.of_cell]).astype(np.float32)
        return sparse.csc_matrix((shares, self.of_cell, np.arange(len(shares) + 1))) @ values

    def groups(self, are_joined: Callable[[np.ndarray, np.ndarray], bool]) -> np.ndarray:
        """(landmarks,) the group of each: their spanning tree, cut at its voids.

        `are_joined` is given the cells on either side of a void, as masks, and may know better.
        """
        tree = csgraph.minimum_spanning_tree(self.distances).tocoo()
        kept = np.ones(tree.nnz, bool)

        def parts() -> np.ndarray:
            links = sparse.coo_matrix((tree.data[kept], (tree.row[kept], tree.col[kept])), shape=tree.shape)
            return csgraph.connected_components(links, directed=False)[1]

        for link in np.argsort(-tree.data):
            a, b = tree.row[link], tree.col[link]
            way = (self.centres[b] - self.centres[a]) / self.distances[a, b]
            before, after, centres = (*(self.points[self.of_cell == end] @ way for end in (a, b)), self.centres @ way)
            if (void := after.min() - before.max()) > LEAST_VOID:
                kept[link] = False
                near, far = (part := parts()) == part[a], part == part[b]
                span = max(centres[far].max(), after.max()) - min(centres[near].min(), before.min())
                width = max(self.distances[np.ix_(side, side)].max() for side in (near, far))
                is_wide = void + FILLED_BY_NOISE > max(ASKEW_VOID_OF_SPAN * span, WIDE_VOID * width)
                is_askew = is_wide and not (self._is_tip(a, near) and self._is_tip(b, far))
                is_narrow = not is_askew and void < max(VOID_OF_SPAN * span, VOID_OF_WIDTH * width)
                kept[link] = is_narrow or are_joined(near[self.of_cell], far[self.of_cell])
        return parts()

    def _is_tip(self, landmark: int, side: np.ndarray) -> bool:
        return self.distances[landmark, side].max() >= TIP_REACH * self.distances[np.ix_(side, side)].max()
