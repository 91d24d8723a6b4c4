"""Comparing two clusterings of the same cells."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from fateflow.landscape.cluster_tree import Edge


def adjusted_rand_index(labels: np.ndarray, others: np.ndarray) -> float:
    """Hubert and Arabie 1985, Journal of Classification 2:193."""
    table = _overlap(labels, others)
    both, rows, columns = (special.comb(sizes, 2).sum() for sizes in (table, table.sum(axis=1), table.sum(axis=0)))
    chance = rows * columns / special.comb(len(labels), 2)
    return float((both - chance) / room) if (room := (rows + columns) / 2 - chance) else 1.0


def matched_edges(labels: np.ndarray, others: np.ndarray, their_edges: Sequence[Edge]) -> list[Edge]:
    """Another clustering's edges in terms of ours, with clusters paired to share the most cells."""
    ours, theirs = optimize.linear_sum_assignment(_overlap(labels, others), maximize=True)
    match = dict(zip(theirs.tolist(), ours.tolist(), strict=True))
    pairs = ((match[a], match[b]) for a, b in their_edges if a in match and b in match)
    return sorted((min(pair), max(pair)) for pair in pairs)


def _overlap(labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    table = np.zeros((labels.max() + 1, others.max() + 1))
    np.add.at(table, (labels, others), 1)
    return table
