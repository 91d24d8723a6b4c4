"""The two filters of the kinetics table as a compiled scan."""

import numpy as np

from fateflow.core.kernel import kernel


@kernel(fastmath=True)
def scan(transcription: np.ndarray, weights: np.ndarray, table: np.ndarray) -> None:
    """Fill the (2, lineages, rows, G) `table` from the transcription and the (2, 3, G) weights of the filters."""
    for layer, lineage in np.ndindex(2, len(transcription)):
        keep, now, before = weights[layer, 0], weights[layer, 1], weights[layer, 2]
        table[layer, lineage, 0] = 0
        for k in range(1, table.shape[2]):
            x = table[0, lineage, k] if layer else transcription[lineage, k]
            x_before = table[0, lineage, k - 1] if layer else transcription[lineage, k - 1]
            y, y_before = table[layer, lineage, k], table[layer, lineage, k - 1]
            for g in range(len(y)):
                y[g] = keep[g] * y_before[g] + now[g] * x[g] + before[g] * x_before[g]
