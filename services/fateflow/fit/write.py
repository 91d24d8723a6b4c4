"""What a fit writes once it is saved: velocity.h5ad, the tables and the summary."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd

from fateflow.core.cell_sample import OTHER_GENES, other_genes
from fateflow.core.columns import set_aside
from fateflow.core.compact import CompactRows
from fateflow.core.counts import LAYERS, Counts, chunks
from fateflow.core.gene_choice import FITTED
from fateflow.io.safe_csv import write_table
from fateflow.io.safe_hdf5 import write_h5ad, writing_hdf5
from fateflow.io.signatures import SIGNATURES_FILE, save_signatures
from fateflow.lineage.problem import FitProblem
from fateflow.lineage.record import transition_table
from fateflow.model.gene_check import model_check
from fateflow.model.results import Results
from fateflow.model.saved import SavedFit
from fateflow.model.summaries import Tile
from fateflow.rpc.job import Job

VELOCITY_FILE = "velocity.h5ad"
CELLS_PER_STORED_CHUNK = 1024
LIBRARIES = ("anndata", "numpy", "scipy", "torch")


def write_results(job: Job, problem: FitProblem, fit: SavedFit, results: Results) -> None:
    settings, dataset, found = problem.settings, problem.dataset, results.found
    moved, moved_in_var = set_aside(dataset.obs, found.obs, job.warn), set_aside(dataset.var, found.var, job.warn)
    keys = {name: moved.get(key, key) for name, key in found.uns["fit"].items() if name.endswith("_key")}
    unfitted = np.flatnonzero(problem.gene_table["status"] != FITTED)
    other_counts, other_var = other_genes(
        problem.whole.counts.spliced, problem.whole.var, unfitted, found.obs["stretch"]
    )
    with warnings.catch_warnings(action="ignore"):  # Of repeated names, which are the user's to keep.
        whole = anndata.AnnData(
            obs=_joined(dataset.obs.rename(columns=moved), found.obs),
            var=_joined(dataset.var.rename(columns=moved_in_var), found.var),
            obsm=dataset.obsm | dict(found.obsm) | {OTHER_GENES: other_counts},
            obsp=dict(found.obsp),
            varm=dict(found.varm),
            uns=dataset.colours | dict(found.uns) | {"fit": found.uns["fit"] | keys, OTHER_GENES: other_var},
        )
    _write_velocity(whole, dataset.counts, results.tiles(job, settings.thread_count), job.folder / VELOCITY_FILE)
    save_signatures(results.signatures, job.folder / SIGNATURES_FILE)

    cluster_key = keys["cluster_key"]
    cells = whole.obs[list(dict.fromkeys([cluster_key, *found.obs]))]
    genes = found.var.set_index(np.flatnonzero(problem.gene_table["status"] == FITTED))
    write_table(cells.reset_index(names="cell" if cluster_key != "cell" else "barcode"), job.folder / "cells.csv")
    write_table(problem.gene_table.join(genes), job.folder / "genes.csv")
    write_table(transition_table(results.direction), job.folder / "transitions.csv")
    summary = {
        "direction": results.direction,
        "cells": found.n_obs,
        "genes": found.n_vars,
        "modules": fit.posterior.tree.modules,
        "lineages": fit.posterior.tree.lineages,
        "cluster_key": cluster_key,
        "batches": results.batches | {"key": moved.get(results.batches["key"], results.batches["key"])},
        "median_time_cv": float(np.median(found.obs["time_sd"] / np.maximum(found.obs["time"], 1e-9))),
        "model_check": model_check(found.var),
        "training": {key: value for key, value in fit.record["training"].items() if key != "warnings"},
    }
    job.summarise("fit", settings, LIBRARIES, summary)


def _joined(given: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    return given.assign(**{name: column.array for name, column in ours.items()})


def _write_velocity(result: anndata.AnnData, counts: Counts, tiles: Iterable[Tile], path: Path) -> None:
    """The layers go to the file as they come, so no cells x genes array is ever in memory."""
    write_h5ad(result, path)
    with writing_hdf5(path, "r+") as file:
        for name, layer in zip(LAYERS, (counts.unspliced, counts.spliced), strict=True):
            _write_counts(file["layers"], name, layer)
        file["X"] = file["layers/spliced"]  # A second name for the same data.
        for tile in tiles:
            for name, values in tile.layers.items():
                if name not in file["layers"]:
                    stored = min(len(values), CELLS_PER_STORED_CHUNK), values.shape[1]
                    dense = file["layers"].create_dataset(name, result.shape, np.float32, chunks=stored)
                    dense.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
                file["layers"][name][tile.cells, tile.genes] = values


def _write_counts(layers: h5py.Group, name: str, layer: CompactRows) -> None:
    group = layers.create_group(name)
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": layer.shape})
    data, indices = (group.create_dataset(part, (layer.nnz,), np.int32) for part in ("data", "indices"))
    group["indptr"] = layer.starts
    for cells in chunks(layer.shape[0]):
        chunk, entries = layer[cells], slice(layer.starts[cells.start], layer.starts[cells.stop])
        data[entries], indices[entries] = chunk.data, chunk.indices
