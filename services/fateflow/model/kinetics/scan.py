"""The two filters of the kinetics table as a compiled scan."""

import numpy as np

from fateflow.core.kernel import kernel


@kernel(fastmath=True)
def scan(activity: np.ndarray, target: np.ndarray, weights: np.ndarray, kept: np.ndarray, table: np.ndarray) -> None:
    """Fill the (2, kept rows, G) `table`.

    `activity` is (lineages, rows, M), `target` (M, G), `weights` (lineages, 2, 4, G) and `kept` (lineages, rows).
    """
    filled, genes = 0, target.shape[1]
    for lineage in range(len(activity)):
        # Transcription, unspliced and spliced RNA, at this row and the one before. They stay in the cache.
        state, rows = np.zeros((2, 3, genes), table.dtype), np.flatnonzero(kept[lineage])
        for k in range(rows[-1] + 1 if len(rows) else 0):
            current, last = state[k % 2], state[1 - k % 2]
            made = current[0]
            made[:] = 0
            for module in range(len(target)):
                share, own = activity[lineage, k, module], target[module]
                if share != 0:
                    for g in range(genes):
                        made[g] += share * own[g]
            for layer in range(2):
                of_layer = weights[lineage, layer]
                keep, now, before = of_layer[0], of_layer[1 if k else 3], of_layer[2]
                x, x_before, y, y_before = current[layer], last[layer], current[layer + 1], last[layer + 1]
                for g in range(genes):
                    y[g] = keep[g] * y_before[g] + now[g] * x[g] + before[g] * x_before[g]
            if kept[lineage, k]:
                for layer in range(2):
                    y, stored = current[layer + 1], table[layer, filled]
                    for g in range(genes):
                        stored[g] = y[g]
                filled += 1
