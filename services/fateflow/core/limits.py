"""What a fit needs of its data, which `prepare` checks too."""

from typing import Any

import numpy as np
from scipy import sparse

MIN_CELLS = 30
MIN_GENES = 10
# Above the first, a fit trains on a sketch of the second size, and writes neither dense layers nor neighbours.
MOST_CELLS_IN_FULL, SKETCH_CELLS = 50_000, 15_000
THIN_UNSPLICED_SHARE, NUCLEAR_UNSPLICED_SHARE = 0.1, 0.5


def shared_counts(unspliced: sparse.csr_matrix, spliced: sparse.csr_matrix) -> np.ndarray:
    """(genes,) the sum of both layers over the cells in which a gene has counts in both."""
    starts = range(0, max(spliced.shape[0], 1), 8192)  # In chunks, since each product is a copy.
    chunks = ((unspliced[start : start + 8192], spliced[start : start + 8192]) for start in starts)
    shared: Any = sum((u.multiply(s > 0) + s.multiply(u > 0)).sum(axis=0, dtype="int64") for u, s in chunks)
    return shared.A1


def has_layers(cells: int, all_layers: bool) -> bool:
    """Whether results hold their dense layers and their neighbours."""
    return all_layers or cells <= MOST_CELLS_IN_FULL
