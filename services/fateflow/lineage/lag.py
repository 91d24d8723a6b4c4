"""The lag: is a gene's unspliced share high where the gene rises, and low where it falls?

Each edge of the skeleton adds its own term, whose sign is the way that the edge is taken. So any way of directing the
skeleton is scored from one pass over the counts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from fateflow.core.counts import Counts, chunks, spread_evenly
from fateflow.lineage.curves import Curves, Feet

CELLS = 6000  # Genes are the units of evidence, so more cells add little.
SHARE_ROUNDS = 5
VALUES_AT_ONCE = 2**16  # These stay in the cache.
EXTRA_VARIANCE = 0.05  # Of a gene's log odds on an edge, beyond counting noise. It keeps deep genes from ruling.
SMOOTHING = 1.25  # The sd of the window for a gene's level, in edges.
PSEUDO_LEVEL = 0.1  # Of a gene's mean, added so that silent stretches have no slope.
# A gene's split also drifts for other reasons, such as how well a cell's introns are caught. One that changes by more
# than the gene's level does is no lag. The pattern that takes it out fits only roughly, and about this much is left,
# which may lean the same way in every gene.
DRIFT_LEFT = 0.3
GENE_Z_LIMIT = 10.0
LEADING_SHARE, LEAST_LEADING = 0.1, 50  # The genes that change most count in full.


class Shares(NamedTuple):
    """What the cell and the gene leave unexplained of each unspliced count. The arrays are (cells, genes)."""

    cells: np.ndarray
    residuals: np.ndarray
    variances: np.ndarray
    totals: np.ndarray  # With each sample's capture divided out.

    @classmethod
    def of(cls, cells: np.ndarray, edge: np.ndarray, counts: Counts, capture: np.ndarray) -> Self:
        """For some of these `cells`, which lie on these edges of a skeleton."""
        cells = cells[_evenly_by_edge(edge)]
        batch, layers = counts.batch[cells], (counts.unspliced[cells], counts.both_layers(cells))
        unspliced, totals = (layer.astype(np.float32).toarray() for layer in layers)
        return cls(cells, *_unexplained(unspliced, totals, batch), totals / capture.astype(np.float32)[batch])

    def among(self, cells: np.ndarray) -> Self:
        kept = np.isin(self.cells, cells)
        return self if kept.all() else type(self)(*(part[kept] for part in self))


@dataclass(frozen=True)
class Lag:
    terms: np.ndarray  # (edges, genes) residual times slope
    squares: np.ndarray  # (edges, genes) the weighted square of the slope
    overlaps: np.ndarray  # (2, edges, genes) of the slope with the two patterns that are no evidence
    residuals: np.ndarray  # (cells, genes)
    edge: np.ndarray  # (cells,)
    leverage: np.ndarray  # (edges, genes) what one unit of residual adds to its term
    drift: np.ndarray  # (genes,) the z of the residuals along 1 / level, beyond noise and that of the log level

    @classmethod
    def along(cls, curves: Curves, feet: Feet, shares: Shares) -> Self:
        """`feet` are those of the cells of `shares`."""
        residuals, variances = shares.residuals, shares.variances
        by_edge = _summing(feet.edge, len(curves.edges))
        at_nodes = _levels(curves, feet, shares)[curves.edges.T]
        level = at_nodes.mean(0) + PSEUDO_LEVEL
        slope = (at_nodes[1] - at_nodes[0]) / curves.lengths[:, None] / level
        trust = 1 / (1 + EXTRA_VARIANCE * (variance := by_edge @ variances))
        weight, pull = variance * trust, by_edge @ residuals * trust

        # Ambient RNA is mostly spliced, so it lowers a gene's unspliced share as 1 / level, lag or no lag.
        patterns: list[np.ndarray] = []
        for pattern in (np.ones_like(level), 1 / level):
            pattern = pattern - sum(other * (weight * other * pattern).sum(0) for other in patterns)
            patterns.append(pattern / np.sqrt((weight * pattern**2).sum(0) + 1e-6))
            along = (pull * patterns[-1]).sum(0)
            pull = pull - weight * patterns[-1] * along
        drift = (np.abs(along) - np.abs((weight * np.log(level) * patterns[-1]).sum(0)) - 1).clip(0)
        overlaps = weight * slope * patterns
        return cls(pull * slope, weight * slope**2, overlaps, residuals, feet.edge, trust * slope, drift)

    @cached_property
    def bias(self) -> float:
        """What the drifts may add to the sum of the genes' z over the whole skeleton."""
        return DRIFT_LEFT * float(self._weights(np.ones(len(self.terms))) @ self.drift)

    def gene_z(self, signs: np.ndarray) -> np.ndarray:
        """(..., genes) for (..., edges) signs. With no lag, that of a leading gene is about standard normal."""
        return (signs @ self.terms / self._norms(signs)).clip(-GENE_Z_LIMIT, GENE_Z_LIMIT) * self._weights(signs)

    def own_gene_z(self, signs: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(genes,) for the `own` edges, with whatever the others explain taken out, however fast they are."""
        inside, outside = signs * own, signs * ~own
        alike = -((inside @ self.overlaps) * (outside @ self.overlaps)).sum(0) / self._norms(outside)
        left = inside @ self.terms - alike * (outside @ self.terms) / self._norms(outside)
        norms = np.sqrt(np.maximum(self._norms(inside) ** 2 - alike**2, 1e-3 * own @ self.squares) + 1e-9)
        return (left / norms).clip(-GENE_Z_LIMIT, GENE_Z_LIMIT) * self._weights(own)

    def inflation(self, signs: np.ndarray) -> float:
        """How much wider the genes' sum scatters because a cell pulls many genes one way (Cameron et al. 2011)."""
        norms = self._norms(signs)
        shrink = self._weights(signs) * GENE_Z_LIMIT / np.maximum(np.abs(signs @ self.terms), GENE_Z_LIMIT * norms)
        parts = self.residuals * (signs[:, None] * self.leverage * shrink).astype(np.float32)[self.edge]
        parts -= (
            _summing(self.edge, len(signs))
            @ parts
            / np.maximum(np.bincount(self.edge, minlength=len(signs)), 1)[:, None]
        )[self.edge]
        shared = np.square(parts.sum(1)).sum() - np.einsum("cg,cg->", parts, parts)
        return float(np.sqrt(1 + max(shared, 0) / max(np.square(self.gene_z(signs)).sum(), 1e-9)))

    def _weights(self, edges: np.ndarray) -> np.ndarray:
        """A gene counts by the z that a lag would give it on these edges, up to that of the leading genes."""
        squares = (edges != 0) @ self.squares
        leading = min(max(round(LEADING_SHARE * squares.shape[-1]), LEAST_LEADING), squares.shape[-1])
        return np.sqrt(np.minimum(squares / (np.sort(squares)[..., -leading, None] + 1e-12), 1))

    def _norms(self, signs: np.ndarray) -> np.ndarray:
        whole = np.abs(signs) @ self.squares
        return np.sqrt(np.maximum(whole - np.square(signs @ self.overlaps).sum(0), 1e-3 * whole) + 1e-9)


def summed_z(gene_z: np.ndarray) -> np.ndarray:
    """Over the last axis. It is standard normal if each gene is as likely to lean one way as the other."""
    return gene_z.sum(-1) / spread_of_sum(gene_z)


def spread_of_sum(gene_z: np.ndarray) -> np.ndarray:
    """With one gene's worth of noise added. A skeleton of one edge can show no lag, and rounding would pass for it."""
    return np.sqrt(np.square(gene_z).sum(-1) + 1)


def _evenly_by_edge(edge: np.ndarray) -> np.ndarray:
    """At most CELLS cells, taken from the fullest edges only, so that thin stretches keep theirs."""
    sizes = np.bincount(edge)
    quotas = np.arange(1, min(sizes.max(), CELLS) + 1)
    quota = quotas[np.minimum.outer(quotas, sizes).sum(1) <= CELLS].max(initial=1)
    return np.sort(np.concatenate([spread_evenly(np.flatnonzero(edge == at), quota) for at in range(len(sizes))]))


def _summing(group: np.ndarray, groups: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(group), np.float32), (group, np.arange(len(group)))), (groups, len(group)))


def _unexplained(unspliced: np.ndarray, totals: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Residuals and variances of unspliced ~ Binomial(total, p), with logit p = a[cell] + b[sample, gene]."""
    by_batch = _summing(batch, batch.max() + 1).tocsc()
    seen, seen_by_cell = by_batch @ unspliced, unspliced.sum(1)
    gene_odds, cell_odds = (seen + 0.1) / (by_batch @ totals - seen + 0.1), np.ones(len(totals), np.float32)
    runs = chunks(len(totals), max(1, VALUES_AT_ONCE // totals.shape[1]))
    summing = [by_batch[:, cells].toarray() for cells in runs]

    def moments(cells: slice) -> tuple[np.ndarray, np.ndarray]:
        odds = gene_odds[batch[cells]]
        odds *= cell_odds[cells, None]
        rest = np.reciprocal(odds + 1)
        odds *= rest
        odds *= totals[cells]
        return odds, np.multiply(odds, rest, out=rest)

    for _ in range(SHARE_ROUNDS):
        expected, spread = np.zeros((2, *seen.shape), np.float32)
        for cells, own in zip(runs, summing, strict=True):
            mean, variance = moments(cells)
            cell_odds[cells] *= np.exp(((seen_by_cell[cells] - mean.sum(1)) / (variance.sum(1) + 1e-6)).clip(-1, 1))
            mean, variance = moments(cells)
            expected += own @ mean
            spread += own @ variance
        gene_odds *= np.exp(((seen - expected) / (spread + 1e-6)).clip(-1, 1))
    mean, variance = moments(slice(None))
    return unspliced - mean, variance


def _levels(curves: Curves, feet: Feet, shares: Shares) -> np.ndarray:
    """(nodes, genes) each gene's share of the counts, smoothed along the skeleton, over its mean.

    In the whole, a gene weighs as it does in the cell's odds. Otherwise every gene would seem to fall where a hormone,
    which has hardly any introns, takes over.
    """
    sums = curves.shares(feet).T.astype(np.float32) @ shares.totals
    depth = sums.sum(1) + 1e-6
    # By the root of their depth, so that a crowded node does not drown its neighbours.
    window = np.exp(-np.square(curves.along / (SMOOTHING * curves.lengths.mean())) / 2) * np.sqrt(depth)
    levels = window @ (sums / depth[:, None])
    levels /= (levels @ (shares.variances.sum(0) / (sums.sum(0) + 1e-6)))[:, None] + 1e-12
    return levels / (levels.mean(0) + 1e-12)
