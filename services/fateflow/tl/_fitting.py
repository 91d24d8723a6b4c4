"""What `lineage`, `velocity` and `project` share: reading the AnnData as it was before an earlier call wrote to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from fateflow.core.dataset import Dataset
from fateflow.core.refit import fit_written
from fateflow.core.written import COLUMN_OPTIONS
from fateflow.errors import InputError
from fateflow.settings.fit import FitSettings

HINTS = "velocity_hints"  # In `uns`: what `lineage` was told, for `velocity` to follow.


def with_moved_columns(adata: AnnData, key: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """`time_key="time"` still means the user's column when the call is run again, though ours now has that name."""
    moved = fit_written(adata, key).displaced()
    return {name: moved.get(value, value) if name in COLUMN_OPTIONS else value for name, value in options.items()}


def without_own_clusters(dataset: Dataset, adata: AnnData, key: str, settings: FitSettings) -> Dataset:
    """The clusters that an earlier call made are made again, unless the user refers to them."""
    is_named = settings.cluster_key not in (None, "none") or settings.root or settings.lineage
    if is_named or not fit_written(adata, key).holds("obs", "clusters"):
        return dataset
    return replace(dataset, obs=dataset.obs.drop(columns="clusters"))


def require_no_empty_cells(is_empty: np.ndarray) -> None:
    if empty := is_empty.sum():
        raise InputError(
            f"{empty:,} cells have no counts in either layer. Drop them first, with ff.pp.filter_cells or scanpy's."
        )
