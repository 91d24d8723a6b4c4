"""Putting a fit into an AnnData, in place of an earlier one and of all that rests on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.fit_view import ANALYSES, POSTERIOR, SIGNATURES, TABLE
from fateflow.core.notebook import prefixed
from fateflow.core.progress import Listener
from fateflow.core.written import COLUMN_OPTIONS, Written, follow_moves

# These go whoever wrote them, since they would be read as the new fit's.
LAYERS = ("velocity", "velocity_sd", "Ms", "Mu", "velocity_differentiation", "velocity_cycle", "velocity_sample")
GRAPH = ("velocity_graph", "velocity_graph_neg", "velocity_params")  # In `uns`, where scVelo keeps its own too.
STORED = ("fit", "projection", POSTERIOR, SIGNATURES, TABLE, ANALYSES)  # In `uns`.


def fit_written(adata: AnnData, key: str) -> Written:
    return Written(adata, f"fit:{key}", fit=key)


def write_annotations(
    adata: AnnData, found: AnnData, genes: np.ndarray, key: str, options: Mapping[str, Any], listener: Listener
) -> dict[str, str]:
    """All that a fit with these `options` has `found`. `genes` are its columns of `adata`.

    Returns the new names of the user's columns of `obs` that made way.
    """
    record, every, written = dict(found.uns["fit"]), range(adata.n_vars), fit_written(adata, key)
    obs = found.obs.rename(columns=lambda name: name if name == record["cluster_key"] else prefixed(name, key))
    var = {
        prefixed(name, key): column.reindex(every, fill_value=False if column.dtype == bool else np.nan)
        for name, column in found.var.set_axis(genes).items()
    }
    moved = replace_fit(adata, key, obs, pd.DataFrame(var), options, listener)
    remove_velocity(adata, key)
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
    return moved


def replace_fit(
    adata: AnnData, key: str, obs: pd.DataFrame, var: pd.DataFrame, options: Mapping[str, Any], listener: Listener
) -> dict[str, str]:
    """Remove the fit under `key` and all that was made of it, and write these columns of the next.

    What the next one's `options` name is the user's from now on. Returns as `write_annotations` does.
    """
    written, clusters = fit_written(adata, key), ("obs", "clusters")  # They have no prefix, so other fits may use them.
    named = {("obs", options.get(name, "")) for name in COLUMN_OPTIONS} | {("obsm", options.get("use_rep", ""))}
    kept = {clusters} | {("obs", name) for name in obs} | {("var", name) for name in var}
    is_prepared = Written(adata, "pp").holds(*clusters)  # Clustering again must not put others under the fit's names.
    written.remove_fit(kept, given_up=named | {clusters} if is_prepared else named - {clusters})
    for name in STORED:
        adata.uns.pop(prefixed(name, key), None)
    adata.obsm.pop(prefixed(POSTERIOR, key), None)
    written.put_columns("var", var, listener)
    return written.put_columns("obs", obs, listener)


def remove_velocity(adata: AnnData, key: str) -> None:
    """The layers under `key`, and the graph and the arrows that were worked out from them."""
    write_layers(adata, {}, key)
    for name in GRAPH:
        adata.uns.pop(prefixed(name, key), None)
    for name in list(adata.obsm):
        adata.obsm.pop(prefixed(f"velocity_{name.removeprefix('X_')}", key), None)


def write_layers(adata: AnnData, layers: Mapping[str, Any], key: str) -> None:
    """In place of all the layers that a fit under this key has."""
    for name in LAYERS:
        adata.layers.pop(prefixed(name, key), None)
    adata.layers.update({prefixed(name, key): values for name, values in layers.items()})
