"""Growing the skeleton of one group of cells: its longest way first, and then a branch to each further tip."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csgraph

from fateflow.lineage.curves import Curves, Links, twigs
from fateflow.lineage.landmarks import Landmarks
from fateflow.lineage.tips import LEAST_DISTANCE, TO_STAY, Tips

EDGES_ACROSS = 11  # To the width of the group.
LEAST_SPACING = 2.0  # In noise sd.
STIFFNESS = 1.0  # Low, or a corner that the curve cuts would pass for a tip.
THIN_CELLS = 3  # A hop through a landmark of this many cells costs double.
TOLL_OF_VOID = 10  # The factor on a hop across one, so that no way cuts across a bend.
MOST_WINDING = 3.0  # In widths. Tips are measured against the longest way, and would look small beside a winding one.
TRUNK_PULL = 0.5  # A branch pays this share of its way from the middle, so that a fate does not grow out of its sister.
MOST_TIPS = 25
MOST_TIPS_TO_REROUTE = 8  # Its cost grows with their cube.
CORNER, LONGEST_DETOUR = 0.7, 1.5  # Another way keeps this share of the tip's distance from a corner, at this cost.


class Growth:
    def __init__(self, landmarks: Landmarks, expression: np.ndarray, noise: np.ndarray, may_hop: np.ndarray) -> None:
        """`expression` and `noise` are those of `Tips`. A way leads only between the landmarks that `may_hop`."""
        self.landmarks, solid, sizes = landmarks, landmarks.is_solid, landmarks.sizes
        # Squared, so that a way follows the cells and does not cut across.
        self.hops = landmarks.distances**2 * (1 + THIN_CELLS / np.minimum.outer(sizes, sizes))
        self.hops[landmarks.voids] *= TOLL_OF_VOID
        self.hops[~may_hop] = 0  # To csgraph, that is no link.
        self.costs, self.before = csgraph.shortest_path(self.hops, return_predecessors=True)
        width = landmarks.distances[np.ix_(solid, solid)].max()
        self.spacing, self.longest = max(width / EDGES_ACROSS, LEAST_SPACING), self._longest_way()
        length = self.smoothed(list(pairwise(self.longest))).lengths.sum() if len(self.longest) > 1 else width
        self.length = float(min(length, MOST_WINDING * width))
        self.tips = Tips(landmarks, expression, noise, self.length)

    def skeleton(self, given: Links | None = None, may_be_tip: np.ndarray | bool = True) -> Curves:
        """With `given` links, it grows from those, and keeps them all."""
        if len(self.longest) == 1:
            return Curves(self.landmarks.centres[self.longest * 2], np.array([[0, 1]]))
        links = list(given or pairwise(self.longest))
        on_trunk = np.unique(links)
        middle = int(on_trunk[(self.costs[on_trunk] @ self.landmarks.sizes).argmin()])
        links = self._grown(links, middle, may_be_tip)
        return self.smoothed(links if given else self._with_passed_tips(self._pruned(links), middle))

    def smoothed(self, links: Links) -> Curves:
        centres, weights = self.landmarks.centres, self.landmarks.weights
        return Curves(centres, np.array(links)).evenly_spaced(self.spacing).centred(centres, weights, STIFFNESS)

    def way_from(self, starts: list[int], tolls: np.ndarray, tip: int, barred: np.ndarray) -> Links:
        """The cheapest way to `tip` from any of the `starts`, each of which has its toll."""
        hops = self.hops.copy()
        hops[barred] = 0  # The ways are sought from the tip, so they can end at a barred landmark, but not go on.
        costs, before = csgraph.dijkstra(hops, indices=tip, return_predecessors=True)
        return list(pairwise(_traced(before, starts[(tolls + costs[starts]).argmin()])[::-1]))

    def _longest_way(self) -> list[int]:
        distances, solid, rows = self.landmarks.distances, self.landmarks.is_solid, np.arange(len(self.costs))
        lengths = np.zeros_like(distances)
        for ends in np.argsort(self.costs, axis=1).T[1:]:
            before = self.before[rows, ends]
            lengths[rows, ends] = lengths[rows, before] + distances[before, ends]
        start, end = np.unravel_index(((lengths + distances) * np.outer(solid, solid)).argmax(), lengths.shape)
        return _traced(self.before[start], int(end))

    def _grown(self, links: Links, middle: int, may_be_tip: np.ndarray | bool = True) -> Links:
        for _ in range(MOST_TIPS):
            is_free = may_be_tip & ~np.isin(np.arange(len(self.hops)), links)
            merits = self.tips.beside(self.smoothed(links), np.unique(links))
            tip = next((tip for tip, merit in merits if merit > 1 and is_free[tip]), None)
            if tip is None:
                break
            links = links + self._branch(links, middle, TRUNK_PULL, tip, np.zeros(0, int))
        return links

    def _branch(self, links: Links, middle: int, pull: float, tip: int, barred: np.ndarray) -> Links:
        used = np.unique(links)
        tolls = pull * self._costs_along(links, middle)[used]
        return self.way_from(used.tolist(), tolls, tip, np.union1d(used, barred).astype(int))

    def _costs_along(self, links: Links, start: int) -> np.ndarray:
        tree, ends = np.zeros_like(self.hops), tuple(np.transpose(links))
        tree[ends] = self.hops[ends]
        return csgraph.dijkstra(tree, directed=False, indices=start)

    def _pruned(self, links: Links) -> Links:
        """Less the weakest twig, for as long as one would not grow again."""
        merit, rest = min(((self._merit(*each), each[1]) for each in twigs(links)), default=(np.inf, links))
        return self._pruned(rest) if merit < TO_STAY else links

    def _merit(self, twig: list[int], rest: Links) -> float:
        """That of the twig's best landmark as a tip, or of the first that is good enough to stay."""
        best = 0.0
        for _, merit in self.tips.beside(self.smoothed(rest), np.unique(rest), twig[1:]):
            if (best := max(best, merit)) >= TO_STAY:
                break
        return best

    def _with_passed_tips(self, links: Links, middle: int) -> Links:
        """A fate that touches its sister can be reached through it. Another way is tried if nearly as good."""
        centres, distances = self.landmarks.centres, self.landmarks.distances
        found = twigs(links)
        for twig, rest in found if len(found) <= MOST_TIPS_TO_REROUTE else ():
            swerve = Curves(centres, np.array([[twig[0], twig[-1]]])).feet(centres[twig]).distance
            tip, corner = twig[-1], twig[swerve.argmax()]
            if swerve.max() > LEAST_DISTANCE * self.length and middle not in twig[1:]:
                other = rest + self._branch(
                    rest, middle, 1, tip, np.flatnonzero(distances[corner] < CORNER * distances[corner, tip])
                )
                costs = [self._costs_along(each, middle)[tip] for each in (other, links)]
                if costs[0] < LONGEST_DETOUR * costs[1]:
                    other = self._pruned(self._grown(other, middle))
                    if len(twigs(other)) > len(found):
                        return self._with_passed_tips(other, middle)
        return links


def _traced(before: np.ndarray, end: int) -> list[int]:
    way = [end]
    while before[way[-1]] >= 0:
        way.append(int(before[way[-1]]))
    return way[::-1]
