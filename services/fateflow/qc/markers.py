"""The genes that mark each cluster."""

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.expression import log_normalise
from fateflow.core.matrices import cell_sums
from fateflow.core.packed import CountMatrix

MARKERS_PER_CLUSTER = 50
CELLS_PER_CHUNK = 4096
COLUMNS = ["cluster", "rank", "gene", "gene_id", "score", "log2_fold_change", "share_in_cluster", "share_elsewhere"]


def find_markers(cells: AnnData, names: pd.Index) -> pd.DataFrame:
    """Rank genes by Welch's t of logged totals, each cluster against the other clusters.

    There are no p-values: the clusters came from these same counts, so they would overstate the evidence.
    """
    clusters = cells.obs["clusters"].cat
    codes = clusters.codes.to_numpy()
    # The cells with no cluster are summed apart and left out: they may be of any.
    sums = logged_sums(cells.X, float(np.median(cell_sums(cells.X))), codes.astype(np.int64) + 1)[:, 1:]
    sizes, overall, tables = np.bincount(codes[codes >= 0]), sums.sum(axis=1), []
    for code, size in enumerate(sizes):
        others = sizes.sum() - size
        if min(size, others) < 2:
            continue
        mean, spread, share = _moments(sums[:, code], size)
        other_mean, other_spread, other_share = _moments(overall - sums[:, code], others)
        score = (mean - other_mean) / np.sqrt(spread**2 / size + other_spread**2 / others)
        fold = np.log2((np.expm1(mean) + 1e-9) / (np.expm1(np.maximum(other_mean, 0)) + 1e-9))
        top = np.argsort(-score, kind="stable")[:MARKERS_PER_CLUSTER]
        top = top[score[top] > 0]
        per_gene = (names, cells.var["gene_id"].to_numpy(), score, fold, share, other_share)
        values = [clusters.categories[code], np.arange(1, len(top) + 1), *(column[top] for column in per_gene)]
        tables.append(pd.DataFrame(dict(zip(COLUMNS, values, strict=True))))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def logged_sums(counts: CountMatrix, depth: float, groups: np.ndarray) -> np.ndarray:
    """(3, groups, genes) the cells that express a gene, the sum of its logged values, and that of their squares."""
    genes = counts.shape[1]
    sums = np.zeros((3, (int(groups.max()) + 1) * genes))
    for start in range(0, len(groups), CELLS_PER_CHUNK):
        cells = slice(start, start + CELLS_PER_CHUNK)
        logged = log_normalise(counts[cells], depth)
        slots = np.repeat(groups[cells].astype(np.int64) * genes, np.diff(logged.indptr)) + logged.indices
        for power, total in enumerate(sums):
            total += np.bincount(slots, logged.data**power, len(total))
    return sums.reshape(3, -1, genes)


def _moments(sums: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    share, mean, mean_square = sums / cells
    return mean, np.sqrt(np.maximum(mean_square - mean**2, 1e-12) * cells / (cells - 1)), share
