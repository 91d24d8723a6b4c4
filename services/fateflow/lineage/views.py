"""Where rings are sought: parts of a group, each seen in the planes in which a ring would show its hole."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fateflow.core.counts import spread_evenly
from fateflow.lineage.group import Group

LEAST_CELLS, MOST_CELLS = 60, 2000
REACHES = np.geomspace(0.15, 1, 14)  # Of the longest way, from a tip.
END_SHARES = (0.15, 0.3)  # Of the cells, at the end of an axis.
AXES = 4  # A tube that bends needs two, and its ring two more.
TOLL_OF_SLICE = 1.0  # In z. It cuts through the cells blindly, so a ring that the skeleton holds whole is preferred.


class View(NamedTuple):
    cells: np.ndarray
    shown: np.ndarray  # At most MOST_CELLS of them.
    planes: list[np.ndarray]  # (shown, 2) where they span about 1 each way
    toll: float


def views_of(group: Group, points: np.ndarray) -> Iterator[View]:
    for cells in _around_tips(group):
        shown = spread_evenly(cells, MOST_CELLS)
        axes = _on_widest_axes(points[shown])[:, :3]
        yield View(cells, shown, [_centred(axes[:, [0, other]]) for other in range(1, axes.shape[1])], 0.0)
    # A skeleton winds round a tube, so none of its parts need hold a whole ring.
    for cells in _slices(group, points) if points.shape[1] > 2 else ():
        shown = spread_evenly(cells, MOST_CELLS)
        yield View(cells, shown, [_centred(_roundest_plane(points[shown]))], TOLL_OF_SLICE)


def _around_tips(group: Group) -> Iterator[np.ndarray]:
    """The cells near each tip, and all but those, which leaves an exit out."""
    along, tips = group.curves.along, np.flatnonzero(group.curves.degree == 1)
    around = [along[tip] <= reach * along.max() for tip in tips for reach in REACHES]
    for near in np.unique([*around, *(~each for each in around[::2])], axis=0):
        if len(cells := group.cells[near[group.node]]) >= LEAST_CELLS:
            yield cells


def _slices(group: Group, points: np.ndarray) -> Iterator[np.ndarray]:
    """All cells, and those at the ends of their two widest axes."""
    axes = _on_widest_axes(points[group.cells])[:, :2].T
    ends = [group.cells[axis > np.quantile(axis, 1 - share)] for axis in (*axes, *-axes) for share in END_SHARES]
    return (cells for cells in (group.cells, *ends) if len(cells) >= LEAST_CELLS)


def _on_widest_axes(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -AXES - 1 : -1]


def _roundest_plane(points: np.ndarray) -> np.ndarray:
    """Where the radius varies least, by the fourth moments (Cardoso 1989). It looks down a tube of any length."""
    white = _on_widest_axes(points)
    white /= white.std(0) + 1e-6
    return white @ np.linalg.eigh(white.T * np.square(white).sum(1) @ white)[1][:, :2]


def _centred(plane: np.ndarray) -> np.ndarray:
    low, high = np.quantile(plane, [0.03, 0.97], axis=0)
    return (plane - (low + high) / 2) / (high - low + 1e-6)
