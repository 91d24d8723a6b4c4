"""Writing a fit or a projection into the user's AnnData."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.limits import has_layers
from fateflow.core.notebook import prefixed
from fateflow.core.progress import Listener
from fateflow.core.written import follow_moves, own_copy
from fateflow.model.fixed import velocity_sample
from fateflow.model.layers import TABLE, whole_layers
from fateflow.model.saved import SavedFit
from fateflow.model.summaries import Summaries
from fateflow.settings.fit import FitSettings
from fateflow.settings.project import ProjectSettings
from fateflow.tl._fitting import fit_written, replace_fit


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
    adata.uns.pop(prefixed(TABLE, key), None)
    _write_annotations(adata, found, columns, key, listener)
    write_layers(adata, layers, key)


def write_layers(adata: AnnData, layers: dict[str, Any], key: str) -> None:
    """In place of all the layers that the fit under this key has."""
    written = fit_written(adata, key)
    written.remove(kept={place for place in written.places() if place[0] != "layers"})
    written.put("layers", {prefixed(name, key): values for name, values in layers.items()})


def _write_annotations(adata: AnnData, found: AnnData, genes: np.ndarray, key: str, listener: Listener) -> None:
    record, every, written = dict(found.uns["fit"]), range(adata.n_vars), fit_written(adata, key)
    obs = found.obs.rename(columns=lambda name: name if name == record["cluster_key"] else prefixed(name, key))
    var = {
        prefixed(name, key): column.reindex(every, fill_value=False if column.dtype == bool else np.nan)
        for name, column in found.var.set_axis(genes).items()
    }
    moved = replace_fit(adata, key, obs, pd.DataFrame(var), record["cluster_key"], listener)
    follow_moves(record, moved)

    embeddings = {name: values for name, values in found.obsm.items() if name.startswith("X_")}
    adata.obsm.update(embeddings)  # These and the neighbours describe the cells, so they outlast the fit.
    if found.obsp and "neighbors" not in adata.uns and not set(found.obsp) & set(adata.obsp):
        adata.obsp.update(found.obsp)
        adata.uns["neighbors"] = found.uns["neighbors"]
    parts = {
        "obsm": {name: values for name, values in found.obsm.items() if name not in embeddings},
        "varm": {name: pd.DataFrame(values, genes).reindex(every).to_numpy() for name, values in found.varm.items()},
        "uns": {name: value for name, value in found.uns.items() if name != "neighbors"} | {"fit": record},
    }
    for part, entries in parts.items():
        written.put(part, {prefixed(name, key): value for name, value in entries.items()})
