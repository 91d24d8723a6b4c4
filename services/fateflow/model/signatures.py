"""The modules' signatures over all expressed genes, given their fitted activations.

Many good markers have too few unspliced counts to be fitted. Each gene's spliced counts are regressed on what the
modules made of the fitted genes:

    spliced[c, g] ~ Poisson(detection[c] * sum over m of molecules[c, m] * yield[m, g]),  yield >= 0

No module describes a cluster of outliers, such as a few glia beside a lineage of neurons. It gets a signature of its
own, as an `island`, or a slide would give its RNA to the modules.
"""

import numpy as np
import pandas as pd

from fateflow.core.counts import chunks, group_sums
from fateflow.core.dataset import Dataset
from fateflow.core.genes import with_ids_and_symbols
from fateflow.core.module_use import spare_modules
from fateflow.core.signatures import Signatures
from fateflow.model.summaries import Summaries

POOLS_PER_MODULE = 8
ITERATIONS = 100
GENES_AT_ONCE = 512  # These stay in the cache.
PRIOR_CELLS = 0.1  # Every module also sees this much of the average cell, so that a rare one has no zeros by chance.


def extended_signatures(dataset: Dataset, summaries: Summaries, clusters: pd.Categorical, verdict: str) -> Signatures:
    """`dataset` holds all genes."""
    molecules, cells = summaries.module_molecules().astype(float).clip(1e-30), summaries.cells
    islands, typical = island_members(clusters, ~summaries.on_tree.numpy()), molecules.sum(1).mean()
    molecules = np.hstack([molecules * ~islands.any(1, keepdims=True), typical * islands]).clip(1e-30)
    shares, time = molecules / molecules.sum(1, keepdims=True), cells["time"].to_numpy()

    pool = pools_of_like_cells(shares, time)
    spliced = group_sums(dataset.counts.spliced, pool, pool.max() + 1)
    expressed = spliced.any(0)
    exposure = pd.DataFrame(cells["detection"].to_numpy()[:, None] * molecules).groupby(pool).sum().to_numpy()
    prior = PRIOR_CELLS * exposure.sum() / len(cells)
    yields = poisson_regression(spliced[:, expressed], exposure, prior)

    parents, extra = list(summaries.posterior.tree.parents), range(islands.shape[1])
    names = [f"module_{module}" for module in range(len(parents))] + [f"island_{island}" for island in extra]
    cluster_shares = pd.DataFrame(shares, columns=names).groupby(clusters, observed=True).mean().T
    modules = pd.DataFrame(
        {
            "time": np.where(np.arange(len(names)) < len(parents), time @ shares / shares.sum(0), np.nan),
            "follows": parents + [-1] * len(extra),
            "spare": spare_modules(shares)[0],
            "cluster": cluster_shares.idxmax(axis=1),
        },
        index=names,
    )
    genes = with_ids_and_symbols(dataset.var)[["gene_id", "gene_symbol"]][expressed]
    steady_state = yields * np.append(summaries.signatures().sum(0), [typical] * len(extra))[:, None]
    return Signatures(steady_state.astype(np.float32), modules, genes, cluster_shares, verdict)


def island_members(clusters: pd.Categorical, outlier: np.ndarray) -> np.ndarray:
    """(cells, islands) for the outliers of each cluster that is mostly outliers."""
    share = pd.Series(outlier).groupby(clusters, observed=True).mean()
    return (clusters.codes[:, None] == clusters.categories.get_indexer(share.index[share > 0.5])) & outlier[:, None]


def pools_of_like_cells(shares: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Each cell's pool. A sum of Poisson counts is Poisson, so pools spare the regression a pass over the cells."""
    leading = shares.argmax(1)
    rank = pd.Series(time).groupby(leading).rank(method="first", pct=True).to_numpy()
    return np.unique(leading * POOLS_PER_MODULE + np.ceil(rank * POOLS_PER_MODULE), return_inverse=True)[1]


def poisson_regression(counts: np.ndarray, exposure: np.ndarray, prior: float) -> np.ndarray:
    """(M, genes) yields for `counts` (pools, genes) and `exposure` (pools, M), by expectation-maximisation.

    Each module is given `prior` more exposure, at the yield of all pools together.
    """
    counts, exposure = counts.astype(np.float32), exposure.astype(np.float32)
    totals = exposure.sum(0)[:, None] + np.float32(prior)
    shares = exposure.T / totals

    def of_run(own: np.ndarray) -> np.ndarray:
        overall = own.sum(0) / exposure.sum()
        yields, of_prior = np.tile(overall, (len(totals), 1)), np.float32(prior) * overall / totals
        for _ in range(ITERATIONS):
            expected = exposure @ yields
            yields *= shares @ np.divide(own, np.maximum(expected, 1e-20, out=expected), out=expected)
            yields += of_prior
        return yields

    return np.hstack([of_run(counts[:, genes].copy()) for genes in chunks(counts.shape[1], GENES_AT_ONCE)])
