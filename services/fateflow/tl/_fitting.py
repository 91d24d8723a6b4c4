"""What `lineage` and `velocity` share: checking the AnnData, and writing to it with nothing of the user's lost."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.dataset import checked_dataset
from fateflow.core.notebook import prefixed
from fateflow.core.progress import Listener
from fateflow.core.user_columns import update_columns
from fateflow.errors import InputError
from fateflow.lineage.problem import FitProblem
from fateflow.settings.fit import FitSettings

WRITTEN = "velocity_written"  # In `uns`: the columns that are ours, and that a later call may replace.


def checked_problem(adata: AnnData, options: Mapping[str, Any], listener: Listener) -> FitProblem:
    settings = FitSettings.checked(options)
    dataset = checked_dataset(adata, "the AnnData", settings.batch_key, listener)
    require_no_empty_cells(dataset.is_empty)
    if not settings.cluster_key:  # The clusters that an earlier call made are not the user's.
        written = {name for key in adata.uns if key.endswith("_written") for name in adata.uns[key].get("obs", ())}
        dataset = replace(dataset, obs=dataset.obs.drop(columns=list(written & {"clusters"}), errors="ignore"))
    problem = FitProblem.checked(dataset, settings, listener)
    if adata.is_view:
        adata._init_as_actual(adata.copy())  # As scanpy does, before it writes.
    return problem


def require_no_empty_cells(is_empty: np.ndarray) -> None:
    if empty := is_empty.sum():
        raise InputError(
            f"{empty:,} cells have no counts in either layer. Drop them first, with ff.pp.filter_cells or scanpy's."
        )


def write_columns(adata: AnnData, part: str, ours: pd.DataFrame, key: str, listener: Listener) -> dict[str, str]:
    """To "obs" or "var". Returns the new names of the user's columns that made way."""
    table, written = getattr(adata, part), adata.uns.setdefault(prefixed(WRITTEN, key), {})
    earlier = list(written.get(part, ()))
    moved = update_columns(table, ours, earlier, listener)
    for name in ours:
        adata.uns.pop(f"{name}_colors", None)
    written[part] = list(dict.fromkeys([*earlier, *ours]))
    return moved
