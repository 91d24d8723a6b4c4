"""The user's own clusters, and restricting the cells to some of them."""

import logging
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fateflow.core.columns import SAMPLE_COLUMNS, as_labels, columns_named, split_options, splits_further
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.qc.drop_log import DropLog
from fateflow.settings.spelling import option

logger = logging.getLogger(__name__)

CLUSTER_COLUMNS = (
    *("clusters", "cluster", "cell_type", "celltype", "seurat_clusters", "leiden", "louvain"),
    *("cell_types", "cluster_name", "annotation", "cell_annotation"),
)
MOST_LABELS = 100  # Of a column that is suggested as clusters.


def find_cluster_column(obs: pd.DataFrame, key: str | None) -> str | None:
    """`key` if it is there. With no key, the first column of a usual name that has more than one label."""
    if key:
        return key if key in obs else None
    usual = columns_named(obs, CLUSTER_COLUMNS)
    return next((name for name in usual if len(as_labels(obs[name]).categories) > 1), None)


def adopt_clusters(
    obs: pd.DataFrame, annotated: Iterable[str], cluster_key: str | None, log: DropLog, *, several_inputs: bool
) -> str | None:
    """Put the user's clusters into `obs["clusters"]`, and return their column. The `annotated` columns come first."""
    key = find_cluster_column(obs.filter(list(annotated)), cluster_key)
    if key is None:
        key = find_cluster_column(obs, cluster_key)
        if key and several_inputs and not cluster_key and as_labels(obs[key]).categories.str.match(r"\d").all():
            log.warn(
                f"'{key}' holds numbers, which need not mean the same in each input, so the cells were clustered "
                f"anew. To use it all the same, give {option('cluster_key')} {key}."
            )
            key = None
        elif not key and not cluster_key and (unused := _label_columns(obs)):
            log.warn(f"The cells were clustered anew. To use {listing(unused)}, name one in {option('cluster_key')}.")
    if cluster_key and key is None:
        raise InputError(f"{option('cluster_key')}: the cells have no column '{cluster_key}' (found: {listing(obs)}).")
    if key != "clusters" and "clusters" in obs:
        obs["input_clusters"] = obs.pop("clusters")
    if key:
        logger.info("Using your clusters, from '%s'.", key)
        obs["clusters"] = as_clusters(obs[key])
        if not obs["clusters"].count():
            raise InputError(f"{option('cluster_key')}: the column '{key}' is empty for every cell.")
        if missing := obs["clusters"].isna().sum():
            log.warn(f"{missing:,} cells have no '{key}'. They are kept, and belong to no cluster.")
    return key


def as_clusters(column: pd.Series) -> pd.Categorical:
    """Labels as text, in the user's order or else with 2 before 10. A blank stays missing."""
    labels = as_labels(column)
    if isinstance(column.dtype, pd.CategoricalDtype) and not labels.categories.is_monotonic_increasing:
        return labels.as_unordered()
    order = sorted(labels.categories, key=lambda label: re.sub(r"\d+", lambda number: number[0].zfill(20), label))
    return labels.reorder_categories(order).as_unordered()


def in_chosen_clusters(clusters: pd.Series, options: Iterable[str]) -> np.ndarray:
    """Mark the cells of the clusters that the options name."""
    known = clusters.cat.categories
    chosen = list(filter(None, split_options(options, known)))
    if unknown := [label for label in chosen if label not in known] or [""] * (not chosen):
        raise InputError(
            f"{option('keep_clusters')}: there is no cluster {listing(unknown)}. Choose from {listing(known, 100)}."
        )
    return clusters.isin(chosen).to_numpy()


def _label_columns(obs: pd.DataFrame) -> list[str]:
    """The columns of text that put the cells of a sample into a few groups."""
    others = {"barcode", "annotated_sample", *columns_named(obs, SAMPLE_COLUMNS)}
    texts = (name for name in obs if name not in others and obs[name].dtype.kind == "O")
    few = (name for name in texts if obs[name].nunique() <= min(MOST_LABELS, len(obs) // 2))
    return [name for name in few if splits_further(obs[name], obs["sample"])]
