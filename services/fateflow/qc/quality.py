"""Dropping poor cells, by limits that follow the data. There is no upper limit on depth: deep cells are good cells."""

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.columns import with_columns
from fateflow.core.matrices import cell_sums
from fateflow.qc.drop_log import DropLog
from fateflow.qc.layers import LAYERS
from fateflow.settings.prepare import PrepareSettings

MITOCHONDRIAL_SYMBOL = r"(?i)mt[-:._]"
MEASURES = ("total_counts", "n_genes", "mito_share")
OUTLIER_DEVIATIONS = 3
# An outlier is not always poor. A cell stays if it has these amounts, or this share of what the typical cell has.
ENOUGH_COUNTS, ENOUGH_GENES, ENOUGH_SHARE = 500, 200, 0.1
HARMLESS_MITO_SHARE = 0.15
MEDIAN_DEVIATION = 0.6744897501960817  # Of a standard normal.


def good_cells(cells: AnnData, settings: PrepareSettings, log: DropLog, *, annotated: bool) -> np.ndarray:
    """Mark the cells within their sample's limits, or within those of the cluster that the user put them in.

    Writes `total_counts`, `n_genes` and `mito_share` to `obs`, from the totals in X. An `annotated` cell with no
    cluster has no peers to be judged by, so it is never too small.
    """
    totals = cell_sums(cells.X)
    mitochondrial = cells.var["gene_symbol"].str.match(MITOCHONDRIAL_SYMBOL).to_numpy(bool)
    if mitochondrial.any():
        log.options_used.add("max_mito_share")
    mito_share = cell_sums(cells.X[:, mitochondrial]) / np.maximum(totals, 1)
    cells.obs = obs = with_columns(
        cells.obs, total_counts=totals, n_genes=cells.X.getnnz(axis=1), mito_share=mito_share
    )
    has_clusters = "clusters" in obs
    trusted = annotated & (obs["clusters"].isna().to_numpy() if has_clusters else np.ones(len(obs), bool))
    checks = [
        ("few_counts", "total_counts", settings.min_counts, lambda values: _lower_limit(values, ENOUGH_COUNTS), -1),
        ("few_genes", "n_genes", settings.min_genes, lambda values: _lower_limit(values, ENOUGH_GENES), -1),
        ("high_mito_share", "mito_share", settings.max_mito_share, _mito_limit, 1),
    ]
    passed = (totals > 0) & (sum(cell_sums(cells.layers[layer]) for layer in LAYERS) > 0)
    log.drop_cells(obs[~passed], "no_counts")
    obs = obs.assign(**{column: obs[column].where(passed) for _, column, *_ in checks})
    for reason, column, fixed, find_limit, bad_side in checks:
        limit = obs.groupby("sample", observed=True)[column].transform(find_limit).to_numpy(float)
        if has_clusters:
            own = obs.groupby(["sample", "clusters"], observed=True)[column].transform(find_limit)
            limit = bad_side * np.fmax(bad_side * limit, bad_side * own.to_numpy(float))
        if bad_side < 0:
            limit = np.where(trusted, 0, limit)
        if fixed is not None:
            limit = np.full(len(obs), float(fixed))
        values = obs[column].to_numpy()
        failed = passed & (bad_side * values > bad_side * limit)
        log.drop_cells(obs[failed], reason, values[failed], limit[failed])
        passed &= ~failed
    return passed


def _lower_limit(values: pd.Series, enough: int) -> float:
    if not values.count():
        return np.nan
    logged = np.log(values.dropna())
    outlying = np.exp(logged.median() - OUTLIER_DEVIATIONS * _robust_sd(logged))
    return min(outlying, ENOUGH_SHARE * values.median(), enough)


def _robust_sd(values: pd.Series) -> float:
    return (values - values.median()).abs().median() / MEDIAN_DEVIATION


def _mito_limit(shares: pd.Series) -> float:
    if not shares.count():
        return np.nan
    outlying = shares.median() + OUTLIER_DEVIATIONS * _robust_sd(shares)
    return max(outlying, HARMLESS_MITO_SHARE)
