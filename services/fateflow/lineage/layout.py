"""Laying modules along the lineage: which module follows which, and where each cell starts."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Layout:
    parents: list[int]  # The earlier module that each one follows, or -1.
    module: np.ndarray  # (cells,) the module in whose span a cell lies
    progress: np.ndarray  # (cells,) its way through that span, in [0, 1)
