"""Between the user's AnnData and the layout that `qc` works on."""

import warnings
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.progress import Listener, Quiet
from fateflow.core.written import Written
from fateflow.errors import InputError
from fateflow.qc.annotations import Annotations
from fateflow.qc.clusters import as_clusters, find_cluster_column
from fateflow.qc.drop_log import DropLog
from fateflow.qc.layers import fold_layers, read_counts
from fateflow.qc.samples import Input, add_totals, name_cells
from fateflow.settings.prepare import PrepareSettings

NAME = "The AnnData"
SAMPLE = "sample"  # The name of a sample that has no other.


def settings_from(arguments: Mapping[str, Any]) -> PrepareSettings:
    return PrepareSettings.checked(
        {key: value for key, value in arguments.items() if key in PrepareSettings.model_fields}
    )


def named_counts(adata: AnnData, settings: PrepareSettings) -> AnnData:
    """The layers of `adata`, with a sample and a barcode for each cell. It may share their memory."""
    # Nothing of the user's is left out or renamed by a function that works in place, so those warnings do not apply.
    parts = {part: getattr(adata, part) for part in ("X", "layers", "obs", "var", "varm", "uns")}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Observation names are not unique")
        counts = read_counts(SimpleNamespace(obsm={}, **parts), NAME, settings, DropLog(Quiet()))
        name_cells(counts, Input(NAME, lambda: counts, SAMPLE), settings.sample_key, alone=True)
    if settings.sample_key and settings.sample_key not in adata.obs:
        raise InputError(f"`sample_key`: {NAME} has no column '{settings.sample_key}' in obs.")
    counts.obs_names = pd.RangeIndex(adata.n_obs).astype(str) if counts.obs_names.has_duplicates else counts.obs_names
    return counts


def working_cells(adata: AnnData, settings: PrepareSettings) -> AnnData:
    """`named_counts`, with the totals in X, and the user's clusters, if there are any, in `obs["clusters"]`."""
    cells = named_counts(adata, settings)
    fold_layers(cells, NAME, settings, DropLog(Quiet()))
    add_totals(cells)
    key = find_cluster_column(cells.obs, settings.cluster_key)
    if settings.cluster_key and not key:
        raise InputError(f"`cluster_key`: {NAME} has no column '{settings.cluster_key}' in obs.")
    clusters = {"clusters": as_clusters(cells.obs[key])} if key else {}
    cells.obs = cells.obs.drop(columns="clusters", errors="ignore").assign(**clusters)
    return cells


def as_annotations(annotations: pd.DataFrame | AnnData, listener: Listener) -> Annotations:
    if isinstance(annotations, AnnData):
        return Annotations.of(annotations.obs, annotations.obsm, "`annotations`", listener.warn)
    if not isinstance(annotations, pd.DataFrame):
        raise InputError(f"`annotations` must be a DataFrame or an AnnData, and is a {type(annotations).__name__}.")
    return Annotations.of(annotations, {}, "`annotations`", listener.warn)


def write_obs(adata: AnnData, listener: Listener, **columns: Any) -> None:
    Written(adata, "pp").put_columns("obs", pd.DataFrame(columns), listener)


def keep_cells(adata: AnnData, kept: np.ndarray, log: DropLog) -> None:
    """Cut `adata` down, and add the others to `uns["dropped_cells"]`."""
    if not kept.any():
        reasons = ", ".join(
            f"{count:,} {reason}" for reason, count in log.dropped_cells()["reason"].value_counts().items()
        )
        raise InputError(f"No cell would be left ({reasons}).")
    if not kept.all():
        earlier = [
            table for table in [adata.uns.get("dropped_cells")] if isinstance(table, pd.DataFrame) and len(table)
        ]
        adata._inplace_subset_obs(kept)
        adata.uns["dropped_cells"] = holdable(pd.concat([*earlier, log.dropped_cells()]))


def holdable(table: pd.DataFrame) -> pd.DataFrame:
    """A table for `uns`. An h5ad needs its index as text, and cannot tell the type of an empty column of objects."""
    table = table.set_axis(pd.RangeIndex(len(table)).astype(str))
    return table if len(table) else table.astype(float)
