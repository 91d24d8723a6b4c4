"""What `lineage`, `velocity` and `project` share: reading the AnnData as it was before an earlier call wrote to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.dataset import Dataset
from fateflow.core.notebook import prefixed
from fateflow.core.progress import Listener
from fateflow.core.written import COLUMN_OPTIONS, Place, Written
from fateflow.errors import InputError
from fateflow.settings.fit import FitSettings
from fateflow.tl._analysis import forget_analyses

HINTS = "velocity_hints"  # In `uns`: what `lineage` was told, for `velocity` to follow.
# In `uns`, and not always in the record of what we wrote: the model stores some, and a command's file has no record.
STORED = ("fit", "projection", "velocity_posterior", "velocity_signatures")


def fit_written(adata: AnnData, key: str) -> Written:
    return Written(adata, f"fit:{key}")


def with_moved_columns(adata: AnnData, key: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """`time_key="time"` still means the user's column when the call is run again, though ours now has that name."""
    moved = fit_written(adata, key).displaced()
    return {name: moved.get(value, value) if name in COLUMN_OPTIONS else value for name, value in options.items()}


def without_own_clusters(dataset: Dataset, adata: AnnData, key: str, settings: FitSettings) -> Dataset:
    """The clusters that an earlier call made are made again, unless the user refers to them."""
    is_named = settings.cluster_key not in (None, "none") or settings.root or settings.lineage
    if is_named or ("obs", "clusters") not in fit_written(adata, key).places():
        return dataset
    return replace(dataset, obs=dataset.obs.drop(columns="clusters"))


def require_no_empty_cells(is_empty: np.ndarray) -> None:
    if empty := is_empty.sum():
        raise InputError(
            f"{empty:,} cells have no counts in either layer. Drop them first, with ff.pp.filter_cells or scanpy's."
        )


def replace_fit(
    adata: AnnData,
    key: str,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    cluster_key: str | None,
    listener: Listener,
) -> dict[str, str]:
    """Remove the fit under `key` and all that was made of it, and write these columns of the next.

    Returns the new names of the user's columns of `obs` that made way.
    """
    written = fit_written(adata, key)
    # Clusters have no prefix, so other fits may name their cells by them.
    kept: set[Place] = {("obs", name) for name in (*obs, "clusters", cluster_key) if name}
    written.remove(kept | {("var", name) for name in var})
    forget_analyses(adata, key)
    for name in STORED:
        adata.uns.pop(prefixed(name, key), None)
    adata.obsm.pop(prefixed("velocity_posterior", key), None)
    written.put_columns("var", var, listener)
    return written.put_columns("obs", obs, listener)
