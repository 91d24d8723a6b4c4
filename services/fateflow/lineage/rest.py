"""Whether a group of cells is one state, in which they differ only by noise."""

import numpy as np

from fateflow.core.counts import spread_evenly
from fateflow.lineage.geometry import Geometry, principal_axes

MOST_CELLS = 400  # With more, the test would see differences that are too slight to be a course.
LEAST_Z = 4.0  # In noise, z is standard normal.


def is_one_state(geometry: Geometry, cells: np.ndarray) -> bool:
    """Along any course, even a faint one, two halves of the genes order the cells alike by their first components."""
    rows = spread_evenly(np.flatnonzero(np.isin(geometry.sketch, cells)), MOST_CELLS)
    if len(rows) <= LEAST_Z**2 or geometry.logged.shape[1] < LEAST_Z**2:  # Too few to tell.
        return False
    centred = geometry.logged[rows] - geometry.logged[rows].mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9  # Or the noisiest cell would lead in both.
    first, second = ((half @ principal_axes(half, 1)[0].axes)[:, 0] for half in (centred[:, ::2], centred[:, 1::2]))
    return bool(len(rows) * (first @ second) ** 2 <= LEAST_Z**2 * (first @ first) * (second @ second))
