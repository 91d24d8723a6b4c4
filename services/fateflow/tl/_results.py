"""Writing a fit or a projection into the user's AnnData."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.limits import has_layers
from fateflow.core.notebook import prefixed
from fateflow.core.progress import Listener
from fateflow.model.fixed import velocity_sample
from fateflow.model.layers import TABLE, whole_layers
from fateflow.model.saved import SavedFit
from fateflow.model.summaries import Summaries
from fateflow.settings.fit import FitSettings
from fateflow.settings.project import ProjectSettings
from fateflow.tl._analysis import forget_analyses
from fateflow.tl._fitting import WRITTEN, write_columns

# Not every fit writes these, so an earlier one's would otherwise pass for its own.
OCCASIONAL_COLUMNS = ("is_novel", "misfit", "in_sketch", "cycle_phase_sd", "stretch", "direction")


def write_results(
    adata: AnnData,
    found: AnnData,
    summaries: Summaries,
    fit: SavedFit,
    fitted: np.ndarray,
    settings: FitSettings | ProjectSettings,
    subset: bool,
    key: str,
    listener: Listener,
) -> None:
    """`fitted` are the columns of `adata` that `found` has. The others are dropped, or get NaN or false."""
    columns, width = (np.arange(len(fitted)), len(fitted)) if subset else (fitted, adata.n_vars)
    layers: dict[str, Any]
    if has_layers(adata.n_obs, settings.all_layers):
        layers = whole_layers(summaries, columns, width, listener, settings.thread_count)
    else:
        layers = {"velocity_sample": velocity_sample(fit, columns, width, settings.thread_count)}
    own_copy(adata)
    if subset:
        adata._inplace_subset_var(fitted)
    forget_analyses(adata, key)
    for name in ("projection", TABLE):
        adata.uns.pop(prefixed(name, key), None)
    earlier = set(adata.uns.get(prefixed(WRITTEN, key), {}).get("obs", ())) - {settings.cluster_key}
    for name in earlier & set(adata.obs) & {prefixed(name, key) for name in OCCASIONAL_COLUMNS}:
        del adata.obs[name]
    _write_annotations(adata, found, columns, key, listener)
    write_layers(adata, layers, key)


def write_layers(adata: AnnData, layers: dict[str, Any], key: str) -> None:
    """In place of all that an earlier fit under this key wrote."""
    written = adata.uns.setdefault(prefixed(WRITTEN, key), {})
    for name in set(written.get("layers", ())) & set(adata.layers):
        del adata.layers[name]
    written["layers"] = [prefixed(name, key) for name in layers]
    for name, values in layers.items():
        adata.layers[prefixed(name, key)] = values


def own_copy(adata: AnnData) -> None:
    if adata.is_view:
        adata._init_as_actual(adata.copy())  # As scanpy does, before it writes.


def _write_annotations(adata: AnnData, found: AnnData, genes: np.ndarray, key: str, listener: Listener) -> None:
    record, every = dict(found.uns["fit"]), range(adata.n_vars)
    obs = found.obs.rename(columns=lambda name: name if name == record["cluster_key"] else prefixed(name, key))
    var = {
        prefixed(name, key): column.reindex(every, fill_value=False if column.dtype == bool else np.nan)
        for name, column in found.var.set_axis(genes).items()
    }
    moved = write_columns(adata, "obs", obs, key, listener)
    write_columns(adata, "var", pd.DataFrame(var), key, listener)
    record |= {name: moved.get(column, column) for name, column in record.items() if name.endswith("_key")}

    for name, values in found.obsm.items():
        adata.obsm[name if name.startswith("X_") else prefixed(name, key)] = values
    for name, values in found.varm.items():
        adata.varm[prefixed(name, key)] = pd.DataFrame(values, genes).reindex(every).to_numpy()
    for name, value in (dict(found.uns) | {"fit": record}).items():
        if name != "neighbors":
            adata.uns[prefixed(name, key)] = value
    if found.obsp and "neighbors" not in adata.uns and not set(found.obsp) & set(adata.obsp):
        adata.obsp.update(found.obsp)
        adata.uns["neighbors"] = found.uns["neighbors"]
