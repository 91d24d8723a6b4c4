"""Growing the skeleton of one group of cells: its longest way first, and then a branch to each further tip.

A tip stands clear of the skeleton, beyond the cells' own scatter. It also has genes of its own, which are higher than
anywhere on the skeleton. Doublets and dividing cells of a later stage have none. A tip needs less of that if it
explains much of what the skeleton leaves, and none if it is very far away, or far with cells all the way out.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csgraph

from fateflow.lineage.curves import Curves, Links, squared_distances, twigs
from fateflow.lineage.landmarks import Landmarks

EDGES_ACROSS = 11  # To the width of the group.
LEAST_SPACING = 2.0  # In noise sd.
STIFFNESS = 1.0  # Low, or a corner that the curve cuts would pass for a tip.
THIN_CELLS = 3  # A hop through a landmark of this many cells costs double.
TRUNK_PULL = 0.5  # A branch pays this share of its way from the middle, so that a fate does not grow out of its sister.
MOST_TIPS, MOST_CANDIDATES = 25, 8
MOST_TIPS_TO_REROUTE = 8  # Its cost grows with their cube.
CORNER, LONGEST_DETOUR = 0.7, 1.5  # Another way keeps this share of the tip's distance from a corner, at this cost.
# What a tip needs. Lengths are shares of the longest way.
LEAST_DISTANCE, LEAST_SCATTERS = 0.06, 3.0
# Times the lower quartile of the cells' distances. In a ball of noise, every landmark is far from a curve.
LEAST_ALOOF = 1.0
LEAST_CELLS, LEAST_SHARE = 8, 0.0005
LEAST_OWN_EXPRESSION, LONG_BRANCH = 0.04, 0.27
SOME_OWN_EXPRESSION, MUCH_OF_THE_REST, MANY_SCATTERS = 0.02, 0.15, 4.5  # Together, in place of either.
FAR_ALOOF, THINNEST_PART = 6.0, 0.05  # Likewise, if each quarter of the way out has this share of its cells.
TO_STAY = 0.9  # Of those, once the other branches have grown.
GENE_NOISE_ALLOWED = 1.5  # In standard errors of a landmark's mean.
LEAST_SCATTER, CELLS_FOR_SCATTER = 0.8, 60


class Growth:
    def __init__(self, landmarks: Landmarks, expression: np.ndarray, noise: np.ndarray) -> None:
        """`expression` is the landmarks' mean of each gene, and `noise` its sd in one of their cells."""
        self.landmarks, self.least_noise, self.expression = landmarks, noise.min(0), expression
        solid, sizes = landmarks.is_solid, landmarks.sizes
        self.sure_expression = expression - GENE_NOISE_ALLOWED * noise / np.sqrt(sizes)[:, None]
        # Squared, so that a way follows the cells and does not cut across.
        self.hops = landmarks.distances**2 * (1 + THIN_CELLS / np.minimum.outer(sizes, sizes))
        self.costs, self.before = csgraph.shortest_path(self.hops, return_predecessors=True)
        self.spacing = max(landmarks.distances[np.ix_(solid, solid)].max() / EDGES_ACROSS, LEAST_SPACING)
        self.longest = self._longest_way()
        self.length = float(self.smoothed(list(pairwise(self.longest))).lengths.sum()) if len(self.longest) > 1 else 0.0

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
            tip = next((tip for tip, merit in self._as_tips(links) if merit > 1 and is_free[tip]), None)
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
        for _, merit in self._as_tips(rest, twig[1:]):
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

    def _as_tips(self, links: Links, among: list[int] | None = None) -> Iterator[tuple[int, float]]:
        """The landmarks that stand out most, of all or of those `among`, in that order.

        Each comes with its merit: the least of its marks, as shares of what a tip needs.
        """
        points, centres, sizes = self.landmarks.points, self.landmarks.centres, self.landmarks.sizes
        curves = self.smoothed(links)
        feet = curves.feet(centres)
        distance = feet.distance + 1e-6
        covered = np.isin(np.arange(len(sizes)), links) | (distance < np.median(distance)) & self.landmarks.is_solid
        excess = (self.sure_expression - self.expression[covered].max(0)).clip(0)
        own_expression = np.linalg.norm(excess * self.least_noise, axis=1) / self.length

        reach = distance / self.length
        near_count = min(max(CELLS_FOR_SCATTER, len(points) // 4), len(points))
        cell_feet = curves.feet(points)
        usual = np.quantile(cell_feet.distance, 0.25) + 1e-6  # Most cells may lie on branches that are yet to grow.
        may_do = (
            np.max([own_expression / SOME_OWN_EXPRESSION, reach / LONG_BRANCH, distance / usual / FAR_ALOOF], 0)
            > TO_STAY
        )
        tips = np.flatnonzero(self.landmarks.is_solid & may_do & (reach > TO_STAY * LEAST_DISTANCE))
        tips = tips if among is None else np.intersect1d(tips, among)
        prominence = np.hypot(reach, own_expression)
        bases, cell_bases = (curves.at(each, curves.nodes) for each in (feet, cell_feet))
        offsets, used = points - cell_bases, np.unique(links)
        for tip in tips[np.argsort(-prominence[tips])][:MOST_CANDIDATES]:
            outwards = offsets @ (centres[tip] - bases[tip]) / distance[tip]
            is_out = outwards > distance[tip] / 2
            gains = cell_feet.distance**2 - squared_distances(points, centres[[tip]])[:, 0]
            is_nearer = gains > -(distance[tip] ** 2) / 4
            cells = (is_out & is_nearer).sum()
            near = np.argpartition(squared_distances(cell_bases, bases[[tip]])[:, 0], near_count - 1)[:near_count]
            others = outwards[near][~is_out[near]]
            scatter = 1.48 * np.median(np.abs(others - np.median(others))) if others.size else 0
            explained = gains.clip(0).sum() / np.square(cell_feet.distance).sum()
            scatters = distance[tip] / max(scatter, LEAST_SCATTER)
            aloof = distance[tip] / usual
            way = _traced(self.before[used[self.costs[used, tip].argmin()]], tip)
            way_out = cell_feet.distance[np.isin(self.landmarks.of_cell, way)] / distance[tip]
            substance = max(
                own_expression[tip] / LEAST_OWN_EXPRESSION,
                reach[tip] / LONG_BRANCH,
                min(own_expression[tip] / SOME_OWN_EXPRESSION, explained / MUCH_OF_THE_REST, scatters / MANY_SCATTERS),
                min(aloof / FAR_ALOOF, _filled(way_out)),
            )
            marks = reach[tip] / LEAST_DISTANCE, scatters / LEAST_SCATTERS, aloof / LEAST_ALOOF, substance
            yield int(tip), min(marks) * (cells >= max(LEAST_CELLS, LEAST_SHARE * len(points)))


def _filled(ways: np.ndarray) -> float:
    """Over 1 if cells lie at all these `ways` from the skeleton (0) to a tip (1), as they do not towards doublets."""
    cells = np.histogram(ways, 4, (0.2, 1))[0]
    return cells.min() / max(LEAST_CELLS, THINNEST_PART * cells.sum())


def _traced(before: np.ndarray, end: int) -> list[int]:
    way = [end]
    while before[way[-1]] >= 0:
        way.append(int(before[way[-1]]))
    return way[::-1]
