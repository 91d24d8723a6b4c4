"""The results as files: `analysis.h5ad`, the CSV tables, and what `summary.json` holds of them."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem

from fateflow.core.fit_view import FitView
from fateflow.core.written import WRITTEN
from fateflow.flow.lineages import Lineages
from fateflow.io.safe_csv import write_table
from fateflow.io.safe_hdf5 import writing_hdf5
from fateflow.tl._analysis import analyses_written

ANALYSIS_FILE = "analysis.h5ad"
LEFT_IN_THE_FIT = "velocity_sd"
SHORT_TABLES = (
    *("transitions", "cbdir", "macrostates", "cluster_fates", "modules", "enrichment", "risk_genes", "binding"),
    *("module_binding", "age", "conditions", "leiden", "mofa", "drivers", "states", "cycle_phases"),
)
NAMED_SETS, NAMED_DRIVERS = 5, 10


def write_analysis(view: FitView, fit: Path, path: Path) -> None:
    """The fit's file with the results added. Its layers are copied disk to disk."""
    places = set(analyses_written(view.adata, view.key, view.fit_key).places(lambda place: place[0] != "obs"))
    places |= {("uns", name) for name in ("fit", WRITTEN)}
    with h5py.File(fit, "r") as source, writing_hdf5(path) as file:
        file.attrs.update(source.attrs)
        same_data = source.get("X") == source["layers/spliced"]  # The fit gives them two names.
        for name in source.keys() - {"obs", "layers", *["X"] * same_data}:
            source.copy(name, file)
        write_elem(file, "obs", view.adata.obs)
        write_elem(file, "layers", {})
        for name in source["layers"].keys() - {LEFT_IN_THE_FIT}:
            source["layers"].copy(name, file["layers"])
        if same_data:
            file["X"] = file["layers/spliced"]
        for part, name in sorted(places | {("obsm", name) for name in set(view.adata.obsm) - set(source["obsm"])}):
            write_elem(file.require_group(part), name, getattr(view.adata, part)[name])


def write_tables(view: FitView, folder: Path) -> None:
    adata, tables, cluster_key = view.adata, _tables(view), view.record["cluster_key"]
    places = analyses_written(adata, view.key, view.fit_key).places(lambda place: place[0] == "obs")
    ours = [name for _, name in places if name != "term_states_fwd"]
    cells = adata.obs[[name for name in dict.fromkeys([cluster_key, "time", "time_sd", *ours]) if name in adata.obs]]
    tables["cells"] = cells.reset_index(names="cell" if cluster_key != "cell" else "barcode")
    if "macrostates" in tables:
        columns = [f"to {name}" for name in adata.uns["terminal_states"]]
        tables["fates"] = pd.DataFrame(adata.obsm["fate_probabilities"], adata.obs_names, columns).reset_index(
            names="cell"
        )
    if "mofa" in tables:
        factors = pd.DataFrame(adata.obsm["mofa_factors"], adata.obs_names).dropna()
        tables["mofa_factors"] = factors.rename(columns=lambda index: f"factor_{index + 1}").reset_index(names="cell")
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")


def summary_of(view: FitView, loss: np.ndarray) -> dict[str, Any]:
    tables, adata = _tables(view), view.adata
    levels = [part.mean() for part in np.array_split(loss, min(len(loss), 8))][-2:]
    summary: dict[str, Any] = {
        "verdict": view.verdict,
        "lineages": Lineages.of(view).names,
        "median_time_cv": float(adata.obs["time_cv"].median()),
        "last_change_of_loss": float(abs(levels[-1] / levels[0] - 1)),
        **{key: view.analyses[key] for key in ("age_key", "condition_key", "sketch_cells") if key in view.analyses},
    }
    names: dict[str, Any] = {
        kind: [text.split(", ") if text else [] for text in tables["modules"][kind]] for kind in ("markers", "factors")
    }
    tables["modules"] = tables["modules"].assign(**names)
    if "macrostates" in tables:
        summary["terminal_states"] = adata.uns["terminal_states"]
        summary["cells_without_fate"] = int((~adata.obsm["fate_probabilities"].any(1)).sum())
    if (scores := tables.get("cbdir")) is not None:
        summary["mean_cbdir"] = float(scores["cbdir"].mean()) if scores["boundary_cells"].any() else None
    if "drivers" in tables:
        tables["drivers"] = tables["drivers"].groupby("fate").head(NAMED_DRIVERS)
    if "cycle_phases" in tables:
        summary["cycling_cells"] = int(np.isfinite(view.cycle_phase).sum())
    if "enrichment" in tables:
        tables["enrichment"] = tables["enrichment"].groupby("module").head(NAMED_SETS)
    if (rows := tables.get("mofa")) is not None:
        tables["mofa"] = rows.loc[rows["pearson_r"].abs().groupby(rows["module"]).idxmax()]
    short = {name: tables[name] for name in SHORT_TABLES if name in tables}
    return summary | {
        name: rows.astype(object).where(rows.notna(), None).to_dict("records") for name, rows in short.items()
    }


def _tables(view: FitView) -> dict[str, pd.DataFrame]:
    tables = {name: table for name, table in view.analyses.items() if isinstance(table, pd.DataFrame)}
    del tables["cluster_times"]  # It serves only a figure.
    if (rows := tables.get("cluster_fates")) is not None:
        wide = rows.pivot_table("probability", "cluster", "fate", sort=False).add_prefix("to ")
        tables["cluster_fates"] = wide.reset_index()
    return tables
