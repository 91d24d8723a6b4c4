"""Dropping poor cells, by limits that follow the data. There is no upper limit on depth: deep cells are good cells."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

from fateflow.core.columns import with_columns
from fateflow.qc.drop_log import Ledger
from fateflow.qc.subset import cell_sums
from fateflow.settings.prepare import PrepareSettings

MITOCHONDRIAL_SYMBOL = r"(?i)mt[-:]"
OUTLIER_DEVIATIONS = 3
# An outlier is not always poor. A cell stays if it has these amounts, or this share of what the typical cell has.
ENOUGH_COUNTS, ENOUGH_GENES, ENOUGH_SHARE = 500, 200, 0.1
HARMLESS_MITO_SHARE = 0.15
MIN_CELLS_FOR_OWN_LIMITS = 10


def add_quality_measures(cells: AnnData) -> None:
    """Write `total_counts`, `n_genes` and `mito_share` to `obs`, from the totals in X."""
    totals = cell_sums(cells.X)
    mitochondrial = cells.var["gene_symbol"].str.match(MITOCHONDRIAL_SYMBOL).to_numpy()
    mito_share = cell_sums(cells.X[:, mitochondrial]) / np.maximum(totals, 1)
    cells.obs = with_columns(cells.obs, total_counts=totals, n_genes=cells.X.getnnz(axis=1), mito_share=mito_share)


def passes_quality(obs: pd.DataFrame, has_clusters: bool, settings: PrepareSettings, ledger: Ledger) -> np.ndarray:
    """Mark the cells within their sample's limits, or within those of the cluster that the user put them in."""
    checks = [
        ("few_counts", "total_counts", settings.min_counts, lambda values: _lower_limit(values, ENOUGH_COUNTS), -1),
        ("few_genes", "n_genes", settings.min_genes, lambda values: _lower_limit(values, ENOUGH_GENES), -1),
        ("high_mito_share", "mito_share", settings.max_mito_share, _mito_limit, 1),
    ]
    passed = obs["total_counts"].to_numpy() > 0
    ledger.drop_cells(obs[~passed], "no_counts")
    obs = obs.assign(**{column: obs[column].where(passed) for _, column, *_ in checks})
    for reason, column, fixed, find_limit, bad_side in checks:
        limit = obs.groupby("sample", observed=True)[column].transform(find_limit).to_numpy(float)
        if has_clusters:
            groups = obs.groupby(["sample", "clusters"], observed=True)[column]
            own = groups.transform(find_limit).where(groups.transform("count") >= MIN_CELLS_FOR_OWN_LIMITS)
            limit = bad_side * np.fmax(bad_side * limit, bad_side * own.to_numpy(float))
        if fixed is not None:
            limit = np.full(len(obs), float(fixed))
        values = obs[column].to_numpy()
        failed = passed & (bad_side * values > bad_side * limit)
        ledger.drop_cells(obs[failed], reason, values[failed], limit[failed])
        passed &= ~failed
    return passed


def _lower_limit(values: pd.Series, enough: int) -> float:
    if not values.count():
        return np.nan
    logged = np.log(values.dropna())
    outlying = np.exp(logged.median() - OUTLIER_DEVIATIONS * stats.median_abs_deviation(logged, scale="normal"))
    return min(outlying, ENOUGH_SHARE * values.median(), enough)


def _mito_limit(shares: pd.Series) -> float:
    if not shares.count():
        return np.nan
    outlying = shares.median() + OUTLIER_DEVIATIONS * stats.median_abs_deviation(shares.dropna(), scale="normal")
    return max(outlying, HARMLESS_MITO_SHARE)
