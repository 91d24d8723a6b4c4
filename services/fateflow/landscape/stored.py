"""The results inside an AnnData, in types that `write_h5ad` keeps. The figures are drawn from them."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd
from anndata import AnnData

from fateflow.core.metadata import writable_table
from fateflow.core.progress import Quiet
from fateflow.errors import InputError

LISTS = (
    "clusters",
    "edges",
    "paths",
    "lineages",
    "lags",
)  # Of the summary. They are stored as tables too, to be looked at.


@dataclass(frozen=True)
class Landscape:
    tables: dict[str, pd.DataFrame]  # By the name of their CSV file. Those of `cells` are indexed by their position.
    summary: dict[str, Any]


def store_landscape(adata: AnnData, key: str, landscape: Landscape) -> None:
    """Cells that were left out get missing values."""
    tables = dict(landscape.tables)
    cells = tables.pop("cells").drop(columns="cell")
    adata.obsm[key] = cells.reindex(range(adata.n_obs)).set_axis(adata.obs_names)
    tables |= {name: _flattened(records) for name in LISTS if (records := landscape.summary[name])}
    stored = {name: writable_table(table.reset_index(drop=True), Quiet().warn) for name, table in tables.items()}
    adata.uns[key] = stored | {"summary": json.dumps(landscape.summary)}


def landscape_of(adata: AnnData, key: str) -> Landscape:
    if not isinstance(adata, AnnData) or key not in adata.obsm or "summary" not in adata.uns.get(key, ()):
        raise InputError(f"The AnnData holds no uncertainty under the key '{key}'. Run ff.tl.uncertainty on it first.")
    tables = {name: table for name, table in adata.uns[key].items() if isinstance(table, pd.DataFrame)}
    cells = adata.obsm[key].reset_index(drop=True).dropna(subset="nll_bits")
    return Landscape(tables | {"cells": cells}, json.loads(adata.uns[key]["summary"]))


def _flattened(records: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.json_normalize(records, sep="_").dropna(axis=1, how="all")
    return table.map(lambda value: ", ".join(map(str, value)) if isinstance(value, list) else value)
