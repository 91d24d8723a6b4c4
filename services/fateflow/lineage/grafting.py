"""Fitting a grown skeleton to its cells, and moving each twig to the fork that suits it best.

Growth joins a tip by the cheapest way through the landmarks, which can lead through a sister fate or across a void.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fateflow.core.counts import spread_evenly
from fateflow.lineage.curves import Curves, squared_distances, twigs
from fateflow.lineage.landmarks import Landmarks

FITTING_STEPS, ROUNDS = 3, 2
STIFFNESS = 4.0  # Keeps the curve from winding through a thick stretch.
MOST_FORKS_TRIED = 8
CELLS_FOR_VOIDS = 1500
# Prices for each landmark, in units of the median one's squared distance from the curves.
PRICE_OF_SPREAD = 0.7  # Of a nat. Two branches side by side lie nearer to any cells than one, but spread them thinner.
PRICE_OF_DETOUR = 15.0  # Of its way from the start, over the longest way. A fate should not grow out of its sister.
PRICE_OF_VOID = 0.5  # Of an edge that no cell lies on.


def regrafted(grown: Curves, landmarks: Landmarks, spacing: float, starts: np.ndarray) -> Curves:
    """`starts` (some, components) are where the cells come from. With none, every twig stays at its fork."""
    centres, weights = landmarks.centres, landmarks.weights

    def fitted(curves: Curves) -> Curves:
        curves = curves.evenly_spaced(spacing)
        for _ in range(FITTING_STEPS):
            curves = curves.centred(centres, weights, STIFFNESS)
        return curves

    best = fitted(grown)
    unit, longest = np.median(best.feet(centres).distance) + 1e-6, best.along.max()
    cells = spread_evenly(landmarks.points, CELLS_FOR_VOIDS)

    def nodes_of_starts(curves: Curves) -> np.ndarray:
        return squared_distances(starts, curves.nodes).argmin(1)

    def cost(curves: Curves) -> float:
        feet, on_edges = curves.feet(centres), np.bincount(curves.feet(cells).edge, minlength=len(curves.edges))
        held = np.bincount(feet.edge, weights, len(curves.edges)) + 0.5
        spread = -np.log(held / held.sum() / curves.lengths)[feet.edge]
        detour = curves.at(feet, curves.along[nodes_of_starts(curves)].min(0)) / longest
        each = np.square(feet.distance / unit) + PRICE_OF_SPREAD * spread + PRICE_OF_DETOUR * detour
        return float(np.average(each, weights=weights) + PRICE_OF_VOID * np.exp(-on_edges).sum())

    for _ in range(ROUNDS if len(starts) else 0):
        before = best
        for tip in best.nodes[np.setdiff1d(np.flatnonzero(best.degree == 1), nodes_of_starts(best))]:
            moved = min(map(fitted, _other_forks(best, tip, spacing)), key=cost, default=None)
            if moved is not None and cost(moved) < cost(fitted(best)):
                best = moved
        if best is before:
            break
    return best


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
