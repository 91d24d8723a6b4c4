"""Putting what a fit found into the user's AnnData, with nothing of theirs lost."""

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.notebook import prefixed
from fateflow.core.progress import Listener
from fateflow.model.results import set_aside


def write_found(adata: AnnData, found: AnnData, genes: np.ndarray, key: str, listener: Listener) -> None:
    """`genes` are the columns of `adata` that `found` has. The others get NaN."""
    record = dict(found.uns["fit"])
    earlier = adata.uns.get(prefixed("fit", key), {})
    names = {name: name if name == record["cluster_key"] else prefixed(name, key) for name in found.obs}
    obs = found.obs.rename(columns=names)
    var = found.var.set_axis(genes).reindex(range(adata.n_vars)).rename(columns=lambda name: prefixed(name, key))
    moved = _write_columns(adata.obs, obs, earlier.get("obs_written", ()), listener)
    _write_columns(adata.var, var, earlier.get("var_written", ()), listener)
    record |= {name: moved.get(column, column) for name, column in record.items() if name.endswith("_key")}
    record |= {"obs_written": list(obs), "var_written": list(var)}

    adata.obsm.update(found.obsm)
    for name, values in found.varm.items():
        adata.varm[prefixed(name, key)] = pd.DataFrame(values, genes).reindex(range(adata.n_vars)).to_numpy()
    for name, value in (dict(found.uns) | {"fit": record}).items():
        if name != "neighbors":
            adata.uns[prefixed(name, key)] = value
    if found.obsp and "neighbors" not in adata.uns and not set(found.obsp) & set(adata.obsp):
        adata.obsp.update(found.obsp)
        adata.uns["neighbors"] = found.uns["neighbors"]


def _write_columns(table: pd.DataFrame, ours: pd.DataFrame, earlier: list[str], listener: Listener) -> dict[str, str]:
    """The `earlier` columns are ours too, and are replaced. Returns the new names of the user's that made way."""
    moved = set_aside(table.drop(columns=list(earlier), errors="ignore"), ours, listener)
    table.rename(columns=moved, inplace=True)
    for name, column in ours.items():
        table[name] = column.array
    return moved
