"""The lag score: is a gene's unspliced share high while the gene rises, and low while it falls?"""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from fateflow.core.counts import Counts, spread_evenly
from fateflow.lineage.direction.pair_order import pair_order

kernel = numba.njit(cache=True)

SMOOTHING = 0.04  # The sd of the window along the order, as a share of the cells.
BINS = 100  # Four bins to one sd of that window.
PSEUDO_SHARE = 0.1  # Of a gene's mean, added before the logarithm so that silent stretches have no slope.
GENE_Z_LIMIT = 10.0
# Genes are the units of evidence, so the score stops growing at about a thousand cells.
CELLS_PER_CLUSTER = 2000
SHARE_ROUNDS = 8


@dataclass(frozen=True)
class Lag:
    """Evidence that cells move along an order. It changes sign when the order, or the two layers, are swapped."""

    z: float  # Standard normal where there is no lag.
    gene_z: np.ndarray  # (genes,)

    def reversed(self) -> "Lag":
        return Lag(0.0 - self.z, -self.gene_z)  # Plain negation would print a zero as -0.0.


def lag_between(counts: Counts, points: np.ndarray, source: np.ndarray, target: np.ndarray) -> Lag:
    """The lag from the cells `source` to the cells `target`."""
    source, target = spread_evenly(source, CELLS_PER_CLUSTER), spread_evenly(target, CELLS_PER_CLUSTER)
    cells = np.concatenate([source, target])
    return lag_along(counts, cells[pair_order(points[cells], np.arange(len(cells)) >= len(source))])


def lag_along(counts: Counts, order: np.ndarray) -> Lag:
    total, unspliced = paired_counts(counts, order)
    share = expected_share(total, unspliced, counts.batch[order])
    bins = min(BINS, len(order))
    slot = (total.row.astype(np.int64) * bins // len(order)) * counts.genes + total.col

    def by_bin(values: np.ndarray) -> np.ndarray:
        return np.bincount(slot, values, bins * counts.genes).reshape(bins, counts.genes)

    residual, variance = unspliced - total.data * share, by_bin(total.data * share * (1 - share))
    slope = _unit_slopes(by_bin(total.data).astype(float), variance)
    unclipped = (by_bin(residual) * slope).sum(0)
    shrink = GENE_Z_LIMIT / np.maximum(np.abs(unclipped), GENE_Z_LIMIT)
    gene_z = unclipped * shrink

    # Genes are the units of evidence, but a cell can pull many genes one way. Both add to the variance
    # (two-way clustering: Cameron, Gelbach and Miller 2011).
    terms = residual * (slope * shrink).ravel()[slot]
    shared_by_cells = len(order) * np.bincount(total.row, terms, len(order)).var() - np.square(terms).sum()
    spread = np.sqrt(np.square(gene_z).sum() + max(shared_by_cells, 0))
    return Lag(float(gene_z.sum() / spread) if spread > 1e-3 else 0.0, gene_z)


def _unit_slopes(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(bins, genes) the slope of each gene's log level along the order, with weighted mean 0 and weighted norm 1."""
    smooth = gaussian_filter1d(total, SMOOTHING * len(total), axis=0, mode="constant")
    level = smooth / np.maximum(smooth.sum(1, keepdims=True), 1e-12)
    level = level / np.maximum(level.mean(0), 1e-12) + PSEUDO_SHARE

    def without(values: np.ndarray, pattern: np.ndarray) -> np.ndarray:
        return values - pattern * (weight * values * pattern).sum(0) / ((weight * pattern**2).sum(0) + 1e-9)

    # Ambient RNA is mostly spliced, so it lowers a gene's unspliced share in proportion to 1 / level, lag or no lag.
    flat = np.ones_like(level)
    slope = without(without(np.gradient(np.log(level), axis=0), flat), without(1 / level, flat))
    return slope / np.sqrt((weight * slope**2).sum(0) + 1e-9)


def paired_counts(counts: Counts, cells: np.ndarray) -> tuple[sparse.coo_matrix, np.ndarray]:
    """Unspliced + spliced of these cells, and the unspliced count at each of its entries."""
    total = counts.both_layers(cells).tocoo()
    return total, counts.unspliced[cells].toarray()[total.row, total.col]


def expected_share(total: sparse.coo_matrix, unspliced: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """p at each entry of `total`, for unspliced ~ Binomial(total, p) with logit p = a[cell] + b[batch, gene]."""
    by_gene = batch[total.row].astype(np.int64) * total.shape[1] + total.col
    seen_by_gene, seen_by_cell = np.bincount(by_gene, unspliced), np.bincount(total.row, unspliced)
    gene_odds = (seen_by_gene + 0.1) / (np.bincount(by_gene, total.data) - seen_by_gene + 0.1)
    by_cell, cell_odds = total.row.astype(np.int64), np.ones(len(seen_by_cell))
    for _ in range(SHARE_ROUNDS):
        _newton_step(total.data, by_cell, cell_odds, seen_by_cell, by_gene, gene_odds)
        _newton_step(total.data, by_gene, gene_odds, seen_by_gene, by_cell, cell_odds)
    odds = cell_odds[by_cell] * gene_odds[by_gene]
    return odds / (1 + odds)


@kernel
def _newton_step(
    total: np.ndarray, group: np.ndarray, odds: np.ndarray, seen: np.ndarray, other: np.ndarray, other_odds: np.ndarray
) -> None:
    """Move each group's `odds` towards those at which it expects the unspliced counts that were `seen`."""
    mean, variance = np.zeros(len(odds)), np.zeros(len(odds))
    for entry in range(len(total)):
        both = odds[group[entry]] * other_odds[other[entry]]
        rest = 1 / (1 + both)
        mean[group[entry]] += total[entry] * both * rest
        variance[group[entry]] += total[entry] * both * rest * rest
    for each in range(len(odds)):
        odds[each] *= np.exp(min(max((seen[each] - mean[each]) / (variance[each] + 1e-9), -1.0), 1.0))
