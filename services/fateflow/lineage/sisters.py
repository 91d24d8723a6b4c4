"""A closer look at each end, for two sister fates that have only begun to part.

Beside the whole tree their difference is faint, and growth takes them for one. Their own cells' components show it.
"""

from collections.abc import Iterator

import numpy as np

from fateflow.core.counts import spread_evenly
from fateflow.lineage.curves import Curves, squared_distances, unbranched_runs
from fateflow.lineage.geometry import Geometry, principal_axes
from fateflow.lineage.group import Group
from fateflow.lineage.star import FIRST_TIP, FORK, SECOND_TIP, Star, best_star

REACHES = (0.25, 0.5)  # Back from a tip, as shares of the longest way.
LEAST_CELLS, MOST_CELLS = 40, 400  # With more, the test would see differences that are too slight to be fates.
COMPONENTS = 4
LEAST_Z = 2.0  # Where the cells only bend, the chain leads, and z is seldom over 1.
LEAST_TIP_CELLS = 10
MOST_TURN_BACK = 0.5  # An arm that leads back to earlier states is a second way in, and no fate.
LEAST_COMMON_SAMPLES = 0.5  # The overlap of the tips' shares of each sample. With less, they may be a batch effect.


def with_faint_sisters(
    group: Group, starts: tuple[int, ...], geometry: Geometry, batch: np.ndarray, may_tell: np.ndarray, spacing: float
) -> Curves | None:
    """The group's curves with each such end split in two, if it has any. Only cells that `may_tell` are looked at."""
    curves, rows = group.curves, np.full(len(geometry.points), -1)
    rows[geometry.sketch] = np.arange(len(geometry.sketch))
    group = group.only(may_tell[group.cells] & (rows[group.cells] >= 0))
    parted = curves
    for run in _ends(curves, starts):
        looks = [(_star_of(geometry, rows[cells]), cells) for cells in _last_cells(group, run)]
        if clear := [(star, cells) for star, cells in looks if _is_clear(star, batch[cells])]:
            star, cells = max(clear, key=lambda each: each[0].z)
            parted = _forked(parted, run, star.corners @ geometry.points[cells])
    return None if parted is curves else parted.evenly_spaced(spacing)


def _ends(curves: Curves, starts: tuple[int, ...]) -> Iterator[list[int]]:
    """The nodes from the last fork or start to each other tip."""
    for run in (run for each in unbranched_runs(curves.edges) for run in (each, each[::-1])):
        if curves.degree[run[-1]] == 1 and run[-1] not in starts:
            yield run[max((at for at, node in enumerate(run) if node in starts), default=0) :]


def _forked(curves: Curves, run: list[int], corners: np.ndarray) -> Curves:
    """With the star's arms in place of the last of the `run`. They may spring from a fork that is there already."""
    nodes, first = np.vstack([curves.nodes, corners[[FIRST_TIP, SECOND_TIP]]]), int(curves.degree[run[0]] < 3)
    at = first + squared_distances(corners[[FORK]], nodes[run[first:]]).argmin()
    if at:
        nodes[run[at]] = corners[FORK]
    kept = curves.edges[~np.isin(curves.edges, run[at + 1 :]).any(1)]
    return Curves(nodes, np.vstack([kept, [run[at], len(nodes) - 2], [run[at], len(nodes) - 1]]))


def _last_cells(group: Group, run: list[int]) -> list[np.ndarray]:
    """For each of the `REACHES` that adds any, the cells of the run within it. The farthest from the tip come first."""
    curves = group.curves
    to_tip = curves.at(group.feet, curves.along[run[-1]])
    own = np.flatnonzero(curves.between(run[0], run[-1])[group.feet.edge])
    own = own[np.argsort(-to_tip[own], kind="stable")]
    firsts = {int((to_tip[own] > reach * curves.along.max()).sum()) for reach in REACHES}
    return [spread_evenly(group.cells[own[at:]], MOST_CELLS) for at in sorted(firsts) if len(own) - at >= LEAST_CELLS]


def _star_of(geometry: Geometry, rows: np.ndarray) -> Star:
    expression = geometry.logged[rows] / geometry.gene_noise
    axes = principal_axes(expression, COMPONENTS)[0].axes
    return best_star(expression @ axes)


def _is_clear(star: Star, batch: np.ndarray) -> bool:
    if star.z < LEAST_Z or star.tips.sum(1).min() < LEAST_TIP_CELLS or star.turn_back > MOST_TURN_BACK:
        return False
    return np.minimum(*(np.bincount(batch, tip / tip.sum()) for tip in star.tips)).sum() >= LEAST_COMMON_SAMPLES
