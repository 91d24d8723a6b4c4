"""Which modules the cells use. A fit has more modules than it needs, and the rest are spare."""

import numpy as np

ACTIVE_SHARE = 0.1  # Of a cell's spliced RNA.
LEAST_ACTIVE_CELLS, LEAST_ACTIVE_SHARE = 3, 0.001


def spare_modules(cell_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each module is spare, and in how many cells it is active, from its (cells, M) shares of their RNA."""
    cells = (cell_shares > ACTIVE_SHARE).sum(0)
    return (cells < max(LEAST_ACTIVE_CELLS, LEAST_ACTIVE_SHARE * len(cell_shares))) & (cells < cells.max()), cells
