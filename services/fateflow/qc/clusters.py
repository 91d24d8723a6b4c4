"""The user's own clusters, and restricting the cells to some of them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fateflow.core.columns import split_options
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.qc.drop_log import Ledger

CLUSTER_COLUMNS = ("clusters", "cluster", "cell_type", "celltype", "seurat_clusters", "leiden", "louvain")
UNLABELLED = "unlabelled"


def find_cluster_column(obs: pd.DataFrame, key: str | None) -> str | None:
    """`key` if it is there. With no key, the first column of a usual name that has more than one label."""
    if key:
        return key if key in obs else None
    return next((name for name in CLUSTER_COLUMNS if name in obs and obs[name].nunique() > 1), None)


def as_clusters(column: pd.Series, ledger: Ledger) -> pd.Categorical:
    """Labels as text, in the user's order or else with 2 before 10."""
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")  # Whole numbers turn into floats beside a missing value.
    if missing := column.isna().sum():
        ledger.warn(
            f"{missing:,} cells have no '{column.name}', and form the cluster '{UNLABELLED}'. "
            "--keep-clusters can leave them out."
        )
    labels = column.astype(str).where(column.notna(), UNLABELLED)
    order = sorted(labels.unique(), key=lambda label: re.sub(r"\d+", lambda number: number[0].zfill(20), label))
    if isinstance(column.dtype, pd.CategoricalDtype):
        order = list(dict.fromkeys([*column.cat.categories.astype(str), *order]))
    return pd.Categorical(labels, order).remove_unused_categories()


def in_chosen_clusters(clusters: pd.Series, options: Iterable[str]) -> np.ndarray:
    """Mark the cells of the clusters that the options name."""
    known = clusters.cat.categories
    chosen = split_options(options, known)
    if unknown := [label for label in chosen if label not in known]:
        raise InputError(f"--keep-clusters: there is no cluster {listing(unknown)}. Choose from {listing(known, 100)}.")
    return clusters.isin(chosen).to_numpy()
