"""Depth scaling, the moments of genes, the rules that rank them by variability, and principal components."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, svds

from fateflow.core.matrices import cell_sums
from fateflow.core.threads import map_in_threads

MEAN_BINS = 20
GENES_PER_TREND_BIN = 200
MOST_CHUNKS_AT_ONCE = 8  # Each holds a genes x genes product.


def at_depth(
    counts: sparse.csr_matrix, depth: float, totals: np.ndarray | None = None, dtype: type = np.float32
) -> sparse.csr_matrix:
    """Each cell scaled to `depth` counts. `totals`, (cells,), are needed if genes were left out."""
    totals = cell_sums(counts) if totals is None else totals
    values = np.repeat((depth / np.where(totals > 0, totals, 1)).astype(dtype), np.diff(counts.indptr))
    np.multiply(values, counts.data, out=values, dtype=dtype)
    return sparse.csr_matrix((values, counts.indices, counts.indptr), shape=counts.shape)


def log_normalise(
    counts: sparse.csr_matrix, depth: float, totals: np.ndarray | None = None, dtype: type = np.float32
) -> sparse.csr_matrix:
    """log(1 + x) of `at_depth`."""
    scaled = at_depth(counts, depth, totals, dtype)
    np.log1p(scaled.data, out=scaled.data)
    return scaled


def gene_moments(chunks: Iterable[sparse.csr_matrix | np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's mean and unbiased variance, over chunks of cells."""
    cells, sums = 0, np.zeros((2, 1))
    for chunk in chunks:
        cells += chunk.shape[0]
        sums = sums + np.array([np.ones(chunk.shape[0]) @ _power(chunk, exponent) for exponent in (1, 2)])
    mean, square = sums / cells
    return mean, np.maximum(square - mean**2, 0) * cells / max(cells - 1, 1)


def _power(values: sparse.csr_matrix | np.ndarray, exponent: int) -> sparse.csr_matrix | np.ndarray:
    if isinstance(values, np.ndarray):
        return values.astype(float, copy=False) ** exponent
    return sparse.csr_matrix((_power(values.data, exponent), values.indices, values.indptr), values.shape)


def seurat_scores(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Log dispersion, standardised among genes of a like mean (Satija et al. 2015, Nature Biotechnology 33:495)."""
    dispersion = np.log(np.maximum(variance, 1e-12) / mean)
    return _standardised(dispersion, pd.cut(np.log1p(mean), MEAN_BINS)).fillna(1).to_numpy()  # 1: alone in its bin.


def cell_ranger_scores(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The normalised dispersion of Zheng et al. 2017, Nature Communications 8:14049. NaN where a bin has no spread."""
    dispersion = pd.Series(variance / mean)
    bins = np.digitize(mean, np.quantile(mean, np.linspace(0.1, 1, 19)), right=True)
    deviation = (dispersion - dispersion.groupby(bins).transform("median")).abs()
    return (deviation / deviation.groupby(bins).transform("median").replace(0, np.nan)).to_numpy()


def two_sided_scores(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """How far a gene's dispersion lies, either way, from that of genes in the same one of equal bins of the mean."""
    edges = np.linspace(mean.min(), mean.max(), MEAN_BINS + 1)[1:-1]
    return _standardised(variance / mean, np.digitize(mean, edges)).abs().fillna(0).to_numpy()


def excess_variance(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The variance of logged values beyond the median of genes with a like mean."""
    bins = np.array_split(np.argsort(mean, kind="stable"), max(len(mean) // GENES_PER_TREND_BIN, 1))
    centres, medians = ([np.median(values[genes]) for genes in bins] for values in (mean, variance))
    return variance - np.interp(mean, centres, medians)


def highest(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions of the highest scores, in their own order. NaN ranks last."""
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def _standardised(values: np.ndarray, bins: Any) -> pd.Series:
    peers = pd.Series(values).groupby(bins, observed=True)
    return (values - peers.transform("mean")) / peers.transform("std")


@dataclass(frozen=True)
class Projection:
    """Principal axes, on which any cells can be placed. An axis points the way of its largest loading."""

    centre: np.ndarray  # (genes,)
    axes: np.ndarray  # (genes, components), the widest first

    @classmethod
    def fit(cls, values: np.ndarray | sparse.csr_matrix, components: int, seed: int = 0) -> Self:
        """From (cells, genes) floats, which are not copied. There are fewer components than cells or genes."""
        centre = np.asarray(values.mean(axis=0)).ravel()

        def forward(axes: np.ndarray) -> np.ndarray:
            return values @ axes - centre @ axes

        def backward(weights: np.ndarray) -> np.ndarray:
            return values.T @ weights - np.multiply.outer(centre, weights.sum(axis=0))

        centred = LinearOperator(values.shape, forward, backward, forward, values.dtype, backward)
        start = np.random.RandomState(seed).uniform(-1, 1, min(values.shape))
        _, spreads, axes = svds(centred, min(components, min(values.shape) - 1), v0=start)
        return cls(centre, _oriented(axes[np.argsort(-spreads, kind="stable")].T))

    @classmethod
    def of_chunks(cls, chunks: Iterable[np.ndarray], components: int, threads: int = 1) -> Self:
        """As `fit`, in one pass over dense chunks of many cells, which are changed."""
        first = next(chunks := iter(chunks))
        origin, genes = first.mean(axis=0), first.shape[1]  # Near the mean, so that single precision is enough.
        cells, sums, squares = 0, np.zeros(genes), np.zeros((genes, genes))
        chunks = chain([first], chunks)
        while some := list(islice(chunks, min(threads, MOST_CHUNKS_AT_ONCE))):
            for chunk in some:
                chunk -= origin
                cells, sums = cells + len(chunk), sums + chunk.sum(axis=0)
            for product in map_in_threads(lambda chunk: chunk.T @ chunk, some, threads):
                squares += product
        squares -= np.outer(sums / cells, sums)
        widest = genes - min(components, genes - 1), genes - 1
        axes = linalg.eigh(squares, subset_by_index=widest, overwrite_a=True)[1][:, ::-1]
        return cls((origin + sums / cells).astype(first.dtype), _oriented(axes).astype(first.dtype))

    @classmethod
    def of_standardised(cls, blocks: Callable[[], Iterable[np.ndarray]], components: int) -> Self:
        """The axes of z-scored genes, from dense blocks of cells, which are read twice. It suits few genes."""
        sizes, sums = zip(*((len(block), block.sum(axis=0)) for block in blocks()), strict=True)
        centre = np.sum(sums, axis=0) / sum(sizes)
        centred = (block - centre for block in blocks())
        covariance = np.asarray(sum(block.T @ block for block in centred)) / (sum(sizes) - 1)
        sd = np.sqrt(np.diag(covariance))
        sd[sd < 1e-9] = np.inf
        axes = np.linalg.eigh(covariance / np.outer(sd, sd))[1][:, ::-1][:, :components]
        return cls(centre, _oriented(axes) / sd[:, None])

    def project(self, values: np.ndarray | sparse.csr_matrix) -> np.ndarray:
        """(cells, components)"""
        return values @ self.axes - self.centre @ self.axes


def _oriented(axes: np.ndarray) -> np.ndarray:
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
