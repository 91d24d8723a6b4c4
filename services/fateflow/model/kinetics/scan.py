"""The two filters of the kinetics table as a compiled scan. The gradient is the same scan run backwards.

Each takes the genes from `first` on, as many as its `table` of shape (2, lineages, rows, genes) is wide.
"""

from typing import Any

import numba
import numpy as np

kernel: Any = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@kernel
def scan(transcription: np.ndarray, weights: np.ndarray, first: int, table: np.ndarray) -> None:
    """Fill `table` from the (lineages, rows, G) transcription and the (2, 3, G) weights of the filters."""
    a, b = first, first + table.shape[3]
    for layer, lineage in np.ndindex(2, len(transcription)):
        keep, now, before = weights[layer, 0, a:b], weights[layer, 1, a:b], weights[layer, 2, a:b]
        table[layer, lineage, 0] = 0
        for k in range(1, table.shape[2]):
            x = table[0, lineage, k] if layer else transcription[lineage, k, a:b]
            x_before = table[0, lineage, k - 1] if layer else transcription[lineage, k - 1, a:b]
            y, y_before = table[layer, lineage, k], table[layer, lineage, k - 1]
            for g in range(len(y)):
                y[g] = keep[g] * y_before[g] + now[g] * x[g] + before[g] * x_before[g]


@kernel
def scan_back(
    transcription: np.ndarray,
    weights: np.ndarray,
    first: int,
    table: np.ndarray,
    d_table: np.ndarray,
    d_transcription: np.ndarray,
    d_weights: np.ndarray,
) -> None:
    """Set the gradients of the scan's inputs from that of its `table`, which is used up."""
    a, b = first, first + table.shape[3]
    d_transcription[:, :, a:b] = 0
    d_weights[:, :, a:b] = 0
    for lineage in range(len(transcription)):
        for layer in (1, 0):
            keep, now, before = weights[layer, 0, a:b], weights[layer, 1, a:b], weights[layer, 2, a:b]
            for k in range(table.shape[2] - 1, 0, -1):
                pull = d_table[layer, lineage, k]
                _add_product(d_table[layer, lineage, k - 1], pull, keep)
                _add_product(d_weights[layer, 0, a:b], pull, table[layer, lineage, k - 1])
                for back, weight in enumerate((now, before)):
                    x = table[0, lineage, k - back] if layer else transcription[lineage, k - back, a:b]
                    d_x = d_table[0, lineage, k - back] if layer else d_transcription[lineage, k - back, a:b]
                    _add_product(d_x, pull, weight)
                    _add_product(d_weights[layer, 1 + back, a:b], pull, x)


@kernel
def _add_product(total: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for g in range(len(total)):
        total[g] += left[g] * right[g]
