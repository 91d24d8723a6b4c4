"""A transition between two named groups of cells."""

from typing import NamedTuple

import numpy as np


class Step(NamedTuple):
    source: str
    target: str
    source_cells: np.ndarray
    target_cells: np.ndarray
