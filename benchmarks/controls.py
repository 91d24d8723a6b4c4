"""Data in which the right answer about direction is known. The tests use them too."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse


def without_lag(data: anndata.AnnData, seed: int) -> anndata.AnnData:
    """The same totals, split between the layers at random, by odds that depend only on the cell and on the gene."""
    total = (data.layers["unspliced"] + data.layers["spliced"]).tocoo()
    seen = [np.asarray(data.layers["unspliced"].sum(axis)).ravel() for axis in (1, 0)]
    odds = np.full(total.nnz, 0.25)
    for _ in range(15):  # Proportional fitting of both margins.
        for index, margin in zip((total.row, total.col), seen, strict=True):
            expected = np.bincount(index, total.data * odds / (1 + odds), len(margin))
            odds *= ((margin + 1e-6) / (expected + 1e-6))[index]
    drawn = np.random.default_rng(seed).binomial(total.data, odds / (1 + odds))
    unspliced = sparse.csr_matrix((drawn.astype(np.int32), (total.row, total.col)), total.shape)
    return _with_layers(data, unspliced, total.tocsr() - unspliced)


def with_layers_swapped(data: anndata.AnnData) -> anndata.AnnData:
    return _with_layers(data, data.layers["spliced"], data.layers["unspliced"])


def resting_tissue(seed: int, difference: float, cells: int = 900, genes: int = 400) -> anndata.AnnData:
    """Three cell types at steady state, with spliced ambient RNA. Below a `difference` of about 0.2 they touch."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=cells)
    markers = rng.random((3, genes)) < [[0.02], [0.1], [0.25]]  # Lopsided, so that more genes rise than fall.
    level = rng.lognormal(0, 1.2, genes) * np.exp(difference * (rng.normal(0, 0.5, (3, genes)) + 2 * markers))
    detection, ambient = rng.gamma(10, 0.1, (cells, 1)), 0.1 * level.mean(0)
    means = (level[kind] + 0.2 * ambient) * rng.lognormal(-1.3, 0.7, genes), level[kind] + ambient
    return _drawn(*(rng.gamma(10, detection * mean / 10) for mean in means), [f"type{k}" for k in kind], rng)


def resting_gradient(seed: int, cells: int = 2000, genes: int = 1000) -> anndata.AnnData:
    """One cell type at steady state, whose cells differ in how well their introns are caught.

    Genes with more introns respond more, and about as unevenly as those of the real kidney and pancreas do.
    """
    rng = np.random.default_rng(seed)
    way, level = rng.beta(*rng.uniform(0.6, 3, 2), (cells, 1)), rng.lognormal(-0.5, 1.3, genes)
    introns = rng.normal(0, 1.1, genes)
    capture = np.exp(introns - 1.6 + (1.2 * introns + rng.normal(0, 0.6, genes)) * (way - 0.5))
    level = level * rng.gamma(8, 1 / 8, (cells, genes)) * rng.lognormal(0, 0.3, (cells, 1))
    return _drawn(level * capture, level, "resting", rng)


def beside_resting_types(
    data: anndata.AnnData, types: int, cells: int, seed: int, spread: float = 0, ratio_sd: float = 0
) -> anndata.AnnData:
    """With more cell types of `cells` cells each, at steady state. Each differs from the mean cell in its own way.

    With a `spread`, the cells of a type also differ along three axes of its own, as real ones do, but with no lag.
    `ratio_sd` is that of the log of a gene's ratio of the layers between types. In real tissues it is about 0.3.
    """
    rng, kind = np.random.default_rng(seed), np.repeat(np.arange(types), cells)
    factors = rng.lognormal(-0.5, 1, (types, data.n_vars))[kind] * rng.gamma(10, 0.1, (len(kind), 1))
    if spread:
        axes = rng.normal(0, spread, (types, 3, data.n_vars)) * (rng.random((types, 3, data.n_vars)) < 0.25)
        factors *= np.exp(rng.normal(0, [1, 0.7, 0.5], (types, cells, 3)) @ axes).reshape(factors.shape)
    unspliced, spliced = (np.asarray(data.layers[name].mean(0)) * factors for name in ("unspliced", "spliced"))
    ratios = np.random.default_rng([seed, 1]).lognormal(0, ratio_sd, (types, data.n_vars))
    others = _drawn(unspliced * ratios[kind], spliced, [f"type{k}" for k in kind], rng)
    if "sample" in data.obs:
        others.obs["sample"] = data.obs["sample"].iloc[0]
    others.var_names, others.obs_names = data.var_names, "resting" + others.obs_names
    return anndata.concat([data, others], join="outer", merge="first", uns_merge="first")


def _drawn(
    unspliced: np.ndarray, spliced: np.ndarray, clusters: str | list, rng: np.random.Generator
) -> anndata.AnnData:
    obs = pd.DataFrame({"clusters": clusters}, [f"cell{c}" for c in range(len(spliced))]).astype("category")
    empty = anndata.AnnData(obs=obs, var=pd.DataFrame(index=[f"Gene{g}" for g in range(spliced.shape[1])]))
    return _with_layers(
        empty, *(sparse.csr_matrix(rng.poisson(mean).astype(np.int32)) for mean in (unspliced, spliced))
    )


def _with_layers(data: anndata.AnnData, unspliced: sparse.csr_matrix, spliced: sparse.csr_matrix) -> anndata.AnnData:
    layers = {"unspliced": unspliced, "spliced": spliced}
    return anndata.AnnData(spliced, obs=data.obs, var=data.var, obsm=dict(data.obsm), layers=layers)
