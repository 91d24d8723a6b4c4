"""Fitting a grown skeleton to its cells, and moving each twig to the fork that suits it best.

Growth joins a tip by the cheapest way through the landmarks, which can lead through a sister fate or across a void.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fateflow.core.counts import spread_evenly
from fateflow.lineage.curves import Curves, squared_distances, twigs
from fateflow.lineage.landmarks import Landmarks
from fateflow.lineage.tips import LEAST_DISTANCE, TO_STAY

FITTING_STEPS, ROUNDS = 3, 2
STIFFNESS = 10.0  # Keeps the curve from winding through a thick stretch.
MOST_FORKS_TRIED, MOST_FORKS_FITTED = 8, 2
CELLS_FOR_VOIDS = 1500
LEAST_UNIT = 3.0  # In noise sd, so that no fork is moved to fit noise.
# Prices, in squared units. The unit is the median landmark's distance from the curves.
PRICE_OF_LENGTH = 0.3  # Of the longest way. Two branches side by side lie nearer to any cells than one.
PRICE_OF_DETOUR = 15.0  # Of that length, on the mean way from the start. A fate should not grow out of its sister.
PRICE_OF_VOID = 0.5  # Of an edge that no cell lies on.
HOOK_SLOPE = 0.5  # Of its length, by which each edge of a hook comes nearer to the rest of the skeleton.
HOOK_SHARE = 0.15  # Of its twig's cells, at most.


def regrafted(grown: Curves, landmarks: Landmarks, spacing: float, starts: np.ndarray) -> Curves:
    """`starts` (some, components) are where the cells come from. With none, every twig stays at its fork."""
    centres, weights = landmarks.centres, landmarks.weights

    def fitted(curves: Curves) -> Curves:
        curves = curves.evenly_spaced(spacing)
        for _ in range(FITTING_STEPS):
            curves = curves.centred(centres, weights, STIFFNESS)
        return curves

    best = fitted(grown)
    unit, longest = max(np.median(best.feet(centres).distance), LEAST_UNIT), best.along.max()
    cells, shares = spread_evenly(landmarks.points, CELLS_FOR_VOIDS), weights / weights.sum()

    def nodes_of_starts(curves: Curves) -> np.ndarray:
        return squared_distances(starts, curves.nodes).argmin(1)

    def rough_costs(curves: Curves) -> np.ndarray:
        """How badly the curves fit the landmarks, and the same with the price of their detours."""
        feet = curves.feet(centres)
        misfit = shares @ np.square(feet.distance / unit) + PRICE_OF_LENGTH * curves.lengths.sum() / longest
        detour = shares @ curves.at(feet, curves.along[nodes_of_starts(curves)].min(0)) / longest
        return misfit + np.array([0, PRICE_OF_DETOUR * detour])

    def costs(curves: Curves) -> np.ndarray:
        held = np.bincount(curves.feet(cells).edge, minlength=len(curves.edges))
        return rough_costs(curves) + PRICE_OF_VOID * np.exp(-held).sum()

    for _ in range(ROUNDS if len(starts) else 0):
        before, staying = best, costs(fitted(best))
        for tip in best.nodes[np.setdiff1d(np.flatnonzero(best.degree == 1), nodes_of_starts(best))]:
            options = sorted(_other_forks(best, tip, spacing), key=lambda each: rough_costs(each).sum())
            moved = map(fitted, options[:MOST_FORKS_FITTED])
            if better := [(own[1], each) for each in moved if ((own := costs(each)) < staying).all()]:
                best = min(better, key=lambda pair: pair[0])[1]
                staying = costs(fitted(best))
        if best is before:
            break
    while (pruned := _without_a_stub(best, TO_STAY * LEAST_DISTANCE * longest)) is not None:
        best = fitted(pruned)
    return best if (unhooked := _without_hooks(best, cells)) is None else unhooked.evenly_spaced(spacing)


def _twigs_and_rests(curves: Curves) -> Iterator[tuple[list[int], Curves, np.ndarray]]:
    """Each twig, the curves without it, and the distance of each of its nodes from those."""
    for twig, links in twigs(curves.edges.tolist()):
        rest = Curves(curves.nodes, np.array(links))
        yield twig, rest, rest.feet(curves.nodes[twig]).distance


def _without_a_stub(curves: Curves, least: float) -> Curves | None:
    """Where growth took a sharp corner for a tip, the way onwards has since been moved up to it, and left a stub."""
    options = [(distances.max(), rest) for _, rest, distances in _twigs_and_rests(curves)]
    reach, rest = min(options, key=lambda pair: pair[0], default=(least, None))
    return rest if reach < least else None


def _without_hooks(curves: Curves, cells: np.ndarray) -> Curves | None:
    """A few mixtures of two fates, such as doublets, can draw a tip on towards its sister."""
    held, hooks = np.bincount(curves.nearest_nodes(curves.feet(cells)), minlength=len(curves.nodes)), []
    for twig, _, distances in _twigs_and_rests(curves):
        heads_back = -np.diff(distances) > HOOK_SLOPE * curves.along[twig[:-1], twig[1:]]
        hook = twig[len(twig) - int(heads_back[::-1].argmin()) :]
        hooks += hook if held[hook].sum() < HOOK_SHARE * held[twig].sum() else []
    return Curves(curves.nodes, curves.edges[~np.isin(curves.edges, hooks).any(1)]) if hooks else None


def _other_forks(curves: Curves, tip: np.ndarray, spacing: float) -> Iterator[Curves]:
    """The outer half of the twig that ends nearest to `tip`, joined straight to each of the nodes nearby."""
    if found := twigs(curves.edges.tolist()):
        twig, rest = min(found, key=lambda each: float(np.linalg.norm(curves.nodes[each[0][-1]] - tip)))
        outer = twig[len(twig) // 2 :]
        distances = np.linalg.norm(curves.nodes - curves.nodes[outer[0]], axis=1)
        is_inner = np.bincount(np.ravel(rest), minlength=len(distances)) > 1
        forks = np.flatnonzero(is_inner & (distances < 2 * distances[twig[0]] + spacing))
        for fork in sorted(forks[forks != twig[0]], key=distances.__getitem__)[:MOST_FORKS_TRIED]:
            yield Curves(curves.nodes, np.array([*rest, *pairwise([fork, *outer])]))
