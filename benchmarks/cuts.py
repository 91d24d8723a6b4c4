"""The pancreas made harder, with its truth kept. The tests use these too."""

from itertools import pairwise

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

TRUNK = ["Ductal", "Ngn3 low EP", "Ngn3 high EP", "Pre-endocrine"]
FATES = ["Alpha", "Beta", "Delta", "Epsilon"]
TRANSITIONS = [*pairwise(TRUNK), *((TRUNK[-1], fate) for fate in FATES)]


def only(data: anndata.AnnData, clusters: list[str]) -> anndata.AnnData:
    part = data[data.obs["clusters"].isin(clusters)].copy()
    part.uns["transitions"] = [f"{a} -> {b}" for a, b in TRANSITIONS if a in clusters and b in clusters]
    return part


def fewer(data: anndata.AnnData, cells: int, seed: int) -> anndata.AnnData:
    return data[np.sort(np.random.default_rng(seed).choice(data.n_obs, cells, replace=False))].copy()


def thinner(data: anndata.AnnData, kept: float | np.ndarray, seed: int) -> anndata.AnnData:
    """`kept` is the share of molecules that stay: one number, or (cells, genes)."""
    rng, data = np.random.default_rng(seed), data.copy()
    for name in ("spliced", "unspliced"):
        data.layers[name] = sparse.csr_matrix(rng.binomial(data.layers[name].toarray(), kept).astype(np.int32))
    data.X = data.layers["spliced"]
    return data


def in_samples(data: anndata.AnnData, sample: np.ndarray, sd: float, seed: int) -> anndata.AnnData:
    """Each sample captures each gene at a lognormal rate of its own."""
    capture = np.random.default_rng([seed, 1]).lognormal(0, sd, (sample.max() + 1, data.n_vars))
    data = thinner(data, (capture / capture.max(0))[sample], seed)
    data.obs["sample"] = pd.Categorical([f"sample{number}" for number in sample])
    return data


def two_samples(data: anndata.AnnData, seed: int, sd: float = 0.5) -> anndata.AnnData:
    return in_samples(data, np.random.default_rng(seed).integers(2, size=data.n_obs), sd, seed)


def time_course(data: anndata.AnnData, seed: int) -> anndata.AnnData:
    """Three samples that each hold mostly one stage, with a milder batch effect."""
    stage = data.obs["clusters"].map({name: min(at, 4) for at, name in enumerate(TRUNK + FATES)}).to_numpy(float)
    day = np.digitize(stage + np.random.default_rng(seed).normal(0, 0.6, data.n_obs), [1.6, 3.4])
    return in_samples(data, day, 0.25, seed)


def snapshots(data: anndata.AnnData, captures: int) -> anndata.AnnData:
    """Of a simulation: the cells close to a few true times, which `obs["day"]` numbers."""
    way = (data.obs["true_time"] / data.obs["true_time"].max()).to_numpy()
    distances = np.abs(way[:, None] - np.linspace(0.08, 0.93, captures))
    data = data[is_caught := distances.min(1) < 0.02].copy()
    data.obs["day"] = distances.argmin(1)[is_caught]
    return data
