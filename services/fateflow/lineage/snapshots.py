"""Joining the stages of a time course whose captures lie too far apart for their cells to touch."""

from itertools import permutations

import numpy as np
from scipy.sparse import csgraph

from fateflow.core.ranks import share_later
from fateflow.lineage.landmarks import Landmarks

CLEARLY_LATER = 0.9  # How often a cell of one stage was captured after a cell of the other.
# Of the cells of its own captures. Fewer may as well be another cell type that turns up then.
LEAST_OF_CAPTURE, LEAST_CELLS = 0.2, 10


def with_stages_in_order(may_hop: np.ndarray, landmarks: Landmarks, times: np.ndarray) -> np.ndarray:
    """(landmarks, landmarks) whether a way may lead from one to the other, given the cells' capture `times`.

    A stage lies between voids, and follows the nearest of those that were captured just before. Distance alone would
    not do, since far states are all about equally far from each other, and a sister is often the nearest.
    """
    stages, stage = csgraph.connected_components(may_hop & ~landmarks.voids)
    members = (stage[landmarks.of_cell] == at for at in range(stages))
    own = {at: times[cells] for at, cells in enumerate(members) if _fills_its_captures(cells, times)}
    is_before = np.zeros((stages, stages), bool)
    for early, late in permutations(own, 2):
        is_before[early, late] = share_later(own[early], own[late]) > CLEARLY_LATER
    just_before, follows = is_before & ~(is_before @ is_before), is_before.sum(0)[stage] > 0

    may_hop = may_hop & ~(follows[:, None] & follows & (stage[:, None] != stage))
    for late in np.unique(stage[follows]):
        exits, entries = just_before[stage, late], stage == late
        parent = stage[exits][landmarks.distances[np.ix_(exits, entries)].min(1).argmin()]
        may_hop[np.ix_(exits & (stage == parent), entries)] = True
    return may_hop | may_hop.T


def _fills_its_captures(cells: np.ndarray, times: np.ndarray) -> bool:
    first, last = np.quantile(times[cells], [0.25, 0.75], method="nearest")
    return cells.sum() >= LEAST_CELLS and cells[(first <= times) & (times <= last)].mean() >= LEAST_OF_CAPTURE
