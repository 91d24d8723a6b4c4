"""Where the cells lie, in units of their noise.

It all comes from unspliced + spliced, so it knows nothing of the split between the two, which the lag reads. None of
it depends on the user's seed or labels.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln, xlogy

from fateflow.core.counts import Counts, chunks, spread_evenly
from fateflow.core.expression import Projection, log_normalise
from fateflow.core.matrices import cell_sums, gene_sums
from fateflow.lineage.doublets import doublet_chances
from fateflow.lineage.samples import log_capture, match_samples, remaining_shifts

COMPONENTS = 30
SKETCH_CELLS = 20_000  # The axes and the skeleton are found on this many cells, and all cells are placed on them.
POWER_STEPS, SPARE_COMPONENTS = 4, 10
COMPONENTS_FOR_NOISE = 10  # What these leave of a gene's variance is taken as its noise.
NOISE_MARGIN = 1.1  # Over the largest variance that pure noise gives.
LEAST_CARRYING_CELLS = 5  # With many more genes than cells, a noisy cell gets a component to itself.
DEPTH_KNOTS = np.geomspace(1 / 16, 16, 13)  # Times the usual depth.
SURE_COUNT = 25  # From here on, counting noise hardly bends a logarithm.
MOST_THINNING = 0.25
# A cell has too few counts to be placed if it is below both.
NEARLY_EMPTY_COUNTS, NEARLY_EMPTY_SHARE = 30, 0.1


@dataclass(frozen=True)
class Geometry:
    components: np.ndarray  # (cells, components) principal components, with the samples allowed for
    points: np.ndarray  # (cells, fewer) those that stand above the noise, each shrunk by its share of noise
    is_placed: np.ndarray  # (cells,) false for the nearly empty
    sketch: np.ndarray  # The cells that shape the skeleton.
    logged: np.ndarray  # (sketch, genes) their centred log expression, in the unit of `points`
    gene_noise: np.ndarray  # (genes,) sd, with a median of 1
    shallowness: np.ndarray  # (sketch,) the median depth over each cell's
    doublet: np.ndarray  # (sketch,) the chance that each holds two unlike cells
    capture: np.ndarray  # (batches, genes) each sample's relative capture of each gene
    is_given: bool = False  # The `points` are the user's, and may leave out differences that `logged` has.

    @classmethod
    def of(cls, counts: Counts, most_components: int = COMPONENTS) -> Self:
        depth = counts.layer_totals.sum(0)
        is_placed = depth >= max(min(NEARLY_EMPTY_COUNTS, NEARLY_EMPTY_SHARE * np.median(depth[depth > 0])), 1)
        sketch = spread_evenly(np.flatnonzero(is_placed), SKETCH_CELLS)
        batch, scaling = counts.batch[sketch], _Scaling(counts, np.ones((counts.batches, counts.genes)), is_placed)
        logged, matches = scaling.logged(sketch), []
        projection, variances = principal_axes(logged, most_components)
        if counts.batches > 1 and (matches := match_samples(logged @ projection.axes, batch)):
            capture = np.exp(log_capture(counts.both_layers(sketch), batch, counts.batches, matches))
            logged = (scaling := _Scaling(counts, capture, is_placed)).logged(sketch)
            projection, variances = principal_axes(logged, most_components)

        components = np.empty((counts.cells, len(variances)), np.float32)
        components[sketch], rest = logged @ projection.axes, np.setdiff1d(np.arange(counts.cells), sketch)
        for some in chunks(len(rest)):
            components[rest[some]] = projection.project(scaling.logged(rest[some]))
        shifts = remaining_shifts(components[sketch], batch, counts.batches, matches)
        components += shifts[counts.batch]

        noise = _gene_noise(logged, projection.axes, variances)
        unit = np.float32(np.median(noise))
        kept = _signal_shares(components[sketch].var(0) / unit**2, logged.shape[1] / len(logged)) / unit
        kept[2:] *= _cells_that_carry(components[sketch, 2:]) >= LEAST_CARRYING_CELLS
        points = (components * kept)[:, kept > 0].astype(np.float32)

        def place_sums(pairs: np.ndarray) -> np.ndarray:
            sums = [projection.project(scaling.logged(*sketch[pairs[:, some]])) for some in chunks(pairs.shape[1])]
            return ((np.vstack(sums) + shifts[batch[pairs[0]]]) * kept)[:, kept > 0].astype(np.float32)

        doublet = doublet_chances(points[sketch], depth[sketch], batch, place_sums)
        logged /= unit
        shallowness = np.median(depth[sketch]) / depth[sketch]
        return cls(components, points, is_placed, sketch, logged, noise / unit, shallowness, doublet, scaling.capture)

    def shaped_by(self, kept: np.ndarray) -> Self:
        """With only these of the sketch. The others are still placed."""
        fields = ("sketch", "logged", "shallowness", "doublet")
        return replace(self, **{name: getattr(self, name)[kept] for name in fields})

    def on(self, embedding: np.ndarray) -> Self:
        """With the user's own embedding, at the size of ours, so that lengths keep their meaning."""
        centred = embedding - embedding[self.sketch].mean(0)
        size = np.sqrt(self.points[self.sketch].var(0).sum() / centred[self.sketch].var(0).sum())
        return replace(self, points=(centred * size).astype(np.float32), is_given=True)


class _Scaling:
    """log1p bends shallow and deep counts differently. Thinning evens the samples, and each cell's bend is undone."""

    def __init__(self, counts: Counts, capture: np.ndarray, is_placed: np.ndarray) -> None:
        self.counts, self.capture, self.rng = counts, capture, np.random.default_rng(0)
        depth, batch = counts.layer_totals.sum(0)[is_placed], counts.batch[is_placed]
        usual = np.array([np.median(own) if (own := depth[batch == at]).size else 1 for at in range(counts.batches)])
        rates = usual[:, None] * capture
        self.kept = (np.quantile(rates, 0.25, axis=0, method="lower") / rates).clip(MOST_THINNING, 1)
        self.depth = np.median(depth * np.median(self.kept, axis=1)[batch])
        self.weight = (rates.mean(0) / rates / self.kept).astype(np.float32)
        self.weight /= np.exp(np.log(self.weight).mean(0))
        self.bias: np.ndarray | None = None  # From the first cells that are asked for, which are the sketch.

    def logged(self, cells: np.ndarray, partners: np.ndarray | None = None) -> np.ndarray:
        """With `partners` from their own samples, of the sums of both."""
        totals = self.counts.both_layers(cells)
        if partners is not None:
            totals += self.counts.both_layers(partners)
        if self.counts.batches > 1:
            entries = np.repeat(self.counts.batch[cells], np.diff(totals.indptr)), totals.indices
            totals.data = self.rng.binomial(totals.data, self.kept[entries]) * self.weight[entries]
        logged, depths = log_normalise(totals, self.depth).toarray(), cell_sums(totals)
        if self.bias is None:
            self.bias = _depth_bias(gene_sums(totals) / depths.sum(), self.depth)
        knot = np.interp(np.log(np.maximum(depths, 1) / self.depth), np.log(DEPTH_KNOTS), np.arange(len(DEPTH_KNOTS)))
        weights = (1 - np.abs(knot[:, None] - np.arange(len(DEPTH_KNOTS)))).clip(0).astype(np.float32)
        for some in chunks(len(logged)):
            logged[some] -= weights[some] @ self.bias
        return logged


def _depth_bias(shares: np.ndarray, usual: float) -> np.ndarray:
    """(knots, genes) how far counting noise lowers the mean log of a gene, in the average cell at each depth."""
    means, counts = np.minimum(usual * DEPTH_KNOTS[:, None] * shares, SURE_COUNT)[..., None], np.arange(2 * SURE_COUNT)
    chances = np.exp(xlogy(counts, means) - means - gammaln(counts + 1))
    expected = (chances @ np.log1p(counts / DEPTH_KNOTS[:, None])[:, :, None])[..., 0]
    return (expected - np.log1p(means[..., 0] / DEPTH_KNOTS[:, None])).astype(np.float32)


def principal_axes(logged: np.ndarray, most: int = COMPONENTS) -> tuple[Projection, np.ndarray]:
    """And their variances, by subspace iteration (Halko et al. 2011). It centres `logged` in place."""
    logged -= (centre := logged.mean(0))
    count = min(most, min(logged.shape) // 2)
    width = min(count + SPARE_COMPONENTS, *logged.shape)
    basis = np.random.default_rng(0).standard_normal((logged.shape[1], width), np.float32)
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(logged.T @ (logged @ basis))[0]
    variances, turn = np.linalg.eigh(np.cov(logged @ basis, rowvar=False, bias=True))
    return Projection(centre, (basis @ turn[:, ::-1][:, :count]).astype(np.float32)), variances[::-1][:count]


def _gene_noise(logged: np.ndarray, axes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    (cells, genes), count = logged.shape, min(COMPONENTS_FOR_NOISE, min(logged.shape) // 8)
    left = np.einsum("cg,cg->g", logged, logged) / cells - np.square(axes[:, :count]) @ variances[:count]
    return np.sqrt(left.clip(1e-6) / (1 - count / genes) / (1 - count / cells)).astype(np.float32)


def _signal_shares(variances: np.ndarray, genes_per_cell: float) -> np.ndarray:
    """How much of each component to keep, in unit noise (Gavish and Donoho 2017). The first two always count."""
    excess = variances - 1 - genes_per_cell
    signal = (excess + np.sqrt((excess**2 - 4 * genes_per_cell).clip(0))) / 2
    signal = signal.clip(1.2 * np.sqrt(genes_per_cell))
    stands_out = (variances > NOISE_MARGIN * (1 + np.sqrt(genes_per_cell)) ** 2) | (np.arange(len(variances)) < 2)
    return stands_out * (signal**2 - genes_per_cell) / (signal + genes_per_cell) / (signal + 1)


def _cells_that_carry(components: np.ndarray) -> np.ndarray:
    """The participation ratio of each."""
    squares = np.square(components, dtype=float)
    return np.square(squares.sum(0)) / (np.square(squares).sum(0) + 1e-30)
