"""Whether a group of cells is one state, in which they differ only by noise."""

import numpy as np

from fateflow.core.counts import spread_evenly
from fateflow.lineage.geometry import Geometry, principal_axes

LEAST_CELLS_AND_GENES = 20
MOST_CELLS = 400  # With more, the test would see differences that are too slight to be a course.
COMPONENTS = 2  # Of a fork or a ring, each half may put either first.
MOST_CHI_SQUARED = 20.0  # With 4 degrees of freedom, noise passes this once in 2,000 tries.


def is_one_state(geometry: Geometry, cells: np.ndarray) -> bool:
    """Along any course, even a faint one, two halves of the genes place the cells alike in their first components."""
    expression = geometry.logged[spread_evenly(np.flatnonzero(np.isin(geometry.sketch, cells)), MOST_CELLS)]
    if min(expression.shape) < LEAST_CELLS_AND_GENES:
        return False
    expression -= expression.mean(0)
    expression /= np.linalg.norm(expression, axis=1, keepdims=True) + 1e-9  # Or the noisiest cell would lead in both.
    halves = expression[:, ::2], expression[:, 1::2]
    first, second = (np.linalg.qr(half @ principal_axes(half, COMPONENTS)[0].axes)[0] for half in halves)
    return bool(len(expression) * np.square(first.T @ second).sum() <= MOST_CHI_SQUARED)
