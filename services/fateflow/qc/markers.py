"""The genes that mark each cluster."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import stats

from fateflow.qc.expression import logged_sums
from fateflow.qc.subset import cell_sums

MARKERS_PER_CLUSTER = 50
COLUMNS = ["cluster", "rank", "gene", "gene_id", "score", "log2_fold_change", "share_in_cluster", "share_elsewhere"]


def find_markers(cells: AnnData) -> pd.DataFrame:
    """Rank genes by Welch's t of logged totals, each cluster against the rest.

    There are no p-values: the clusters came from these same counts, so they would overstate the evidence.
    """
    clusters = cells.obs["clusters"].cat
    codes = clusters.codes.to_numpy()
    sums = logged_sums(cells.X, float(np.median(cell_sums(cells.X))), codes)
    overall, tables = sums.sum(axis=1), []
    for code, size in enumerate(np.bincount(codes)):
        others = cells.n_obs - size
        if min(size, others) < 2:
            continue
        mean, spread, share = _moments(sums[:, code], size)
        other_mean, other_spread, other_share = _moments(overall - sums[:, code], others)
        score = stats.ttest_ind_from_stats(mean, spread, size, other_mean, other_spread, others, equal_var=False)[0]
        fold = np.log2((np.expm1(mean) + 1e-9) / (np.expm1(np.maximum(other_mean, 0)) + 1e-9))
        top = np.argsort(-score, kind="stable")[:MARKERS_PER_CLUSTER]
        top = top[score[top] > 0]
        per_gene = (cells.var_names, cells.var["gene_id"].to_numpy(), score, fold, share, other_share)
        values = [clusters.categories[code], np.arange(1, len(top) + 1), *(column[top] for column in per_gene)]
        tables.append(pd.DataFrame(dict(zip(COLUMNS, values, strict=True))))
    return pd.concat(tables) if tables else pd.DataFrame(columns=COLUMNS)


def _moments(sums: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    share, mean, mean_square = sums / cells
    return mean, np.sqrt(np.maximum(mean_square - mean**2, 1e-12) * cells / (cells - 1)), share
