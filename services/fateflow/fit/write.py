"""What a fit writes once it is saved: velocity.h5ad, the tables and the summary."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from fateflow.core.cell_sample import OTHER_GENES, other_genes
from fateflow.core.counts import LAYERS, Counts, row_chunks
from fateflow.core.dataset import Dataset
from fateflow.core.gene_choice import FITTED
from fateflow.core.limits import has_layers
from fateflow.core.refit import write_annotations
from fateflow.core.signatures import Signatures
from fateflow.io.safe_csv import write_table
from fateflow.io.safe_hdf5 import write_h5ad, write_rows, writing_hdf5
from fateflow.io.signatures import SIGNATURES_FILE, save_signatures
from fateflow.lineage.problem import FitProblem
from fateflow.lineage.record import transition_table
from fateflow.model.fixed import velocity_sample
from fateflow.model.gene_check import model_check
from fateflow.model.layers import checked_tiles
from fateflow.model.project.problem import ProjectionProblem
from fateflow.model.project.projection import Projected
from fateflow.model.results import Results
from fateflow.model.saved import SavedFit
from fateflow.model.stored import store_fit
from fateflow.model.summaries import Tile
from fateflow.rpc.job import Job
from fateflow.settings.fit import FitSettings
from fateflow.settings.project import ProjectSettings

VELOCITY_FILE = "velocity.h5ad"
CELLS_PER_STORED_CHUNK = 1024


def write_fit(job: Job, problem: FitProblem, everything: Dataset, fit: SavedFit, results: Results) -> dict[str, Any]:
    """Returns what the summary holds. `everything` has the cells of `results`, of which `problem` may have a sketch."""
    fitted = np.flatnonzero(problem.gene_table["status"] == FITTED)
    dataset = problem.dataset if everything is problem.whole else everything.of_genes(fitted)
    genes = problem.gene_table.join(results.found.var.set_index(fitted))
    summary = _write(job, problem.settings, dataset, everything, fitted, fit, results, genes)
    return summary | {"training": training_of(fit)}


def write_projection(
    job: Job, problem: ProjectionProblem, placed: Projected, signatures: Signatures, direction: dict[str, Any]
) -> dict[str, Any]:
    """Returns what the summary holds. The `signatures` and the `direction` are the reference's."""
    dataset = placed.whole.of_genes(problem.columns)
    batches = {"key": dataset.batch_key, "names": dataset.batch_names}
    results = Results(placed.found, placed.summaries, signatures, direction, batches)
    genes = problem.gene_table.join(placed.found.var.set_index(problem.genes))
    summary = _write(job, problem.settings, dataset, placed.whole, problem.columns, placed.fit, results, genes)
    return summary | {"projection": placed.differences}


def training_of(fit: SavedFit) -> dict[str, Any]:
    return {key: value for key, value in fit.record["training"].items() if key != "warnings"}


def _write(
    job: Job,
    settings: FitSettings | ProjectSettings,
    dataset: Dataset,
    everything: Dataset,
    fitted: np.ndarray,
    fit: SavedFit,
    results: Results,
    gene_table: pd.DataFrame,
) -> dict[str, Any]:
    """`dataset` has the `fitted` genes of `everything`."""
    found = results.found
    unfitted = np.setdiff1d(np.arange(len(everything.var)), fitted)
    stretch = found.obs.get("stretch", found.obs["lineage"])  # A reference of format 1 has none.
    other_counts, other_var = other_genes(everything.counts.spliced, everything.var, unfitted, stretch)
    with warnings.catch_warnings(action="ignore"):  # Of repeated names, which are the user's to keep.
        whole = anndata.AnnData(
            obs=dataset.obs.copy(),
            var=dataset.var.copy(),
            obsm=dataset.obsm | {OTHER_GENES: other_counts},
            uns=dataset.uns | {OTHER_GENES: other_var},
        )
        moved = write_annotations(whole, found, np.arange(len(fitted)), "velocity", dict(settings), job)
    tiles = None
    if has_layers(found.n_obs, settings.all_layers):
        tiles = checked_tiles(results.summaries, job, settings.thread_count)
    else:
        store_fit(whole, "velocity", fit, results.signatures)  # From which `ff.tl.layers` makes them.
        whole.layers["velocity_sample"] = velocity_sample(
            fit, np.arange(len(fitted)), len(fitted), settings.thread_count
        )
    _write_velocity(whole, dataset.counts, tiles, job.folder / VELOCITY_FILE)
    save_signatures(results.signatures, job.folder / SIGNATURES_FILE)

    cluster_key = whole.uns["fit"]["cluster_key"]
    cells = whole.obs[list(dict.fromkeys([cluster_key, *found.obs]))]
    write_table(cells.reset_index(names="cell" if cluster_key != "cell" else "barcode"), job.folder / "cells.csv")
    write_table(gene_table, job.folder / "genes.csv")
    write_table(transition_table(results.direction), job.folder / "transitions.csv")
    return {
        "direction": results.direction,
        "cells": found.n_obs,
        "genes": found.n_vars,
        "modules": fit.posterior.tree.modules,
        "lineages": fit.posterior.tree.lineages,
        "cluster_key": cluster_key,
        "batches": results.batches | {"key": moved.get(results.batches["key"], results.batches["key"])},
        "median_time_cv": float(np.median(found.obs["time_sd"] / np.maximum(found.obs["time"], 1e-9))),
    } | ({"model_check": model_check(found.var)} if "fit_error" in found.var else {})


def _write_velocity(result: anndata.AnnData, counts: Counts, tiles: Iterable[Tile] | None, path: Path) -> None:
    """The layers go to the file as they come, so no cells x genes array is ever in memory.

    With no `tiles` the file is an atlas's, whose counts get 16 bits where those hold them.
    """
    write_h5ad(result, path)
    with writing_hdf5(path, "r+") as file:
        for name, layer in zip(LAYERS, (counts.unspliced, counts.spliced), strict=True):
            write_rows(file["layers"], name, row_chunks(layer), layer.shape, np.int16 if tiles is None else np.int32)
        file["X"] = file["layers/spliced"]  # A second name for the same data.
        for tile in tiles or ():
            for name, values in tile.layers.items():
                if name not in file["layers"]:
                    stored = min(len(values), CELLS_PER_STORED_CHUNK), values.shape[1]
                    dense = file["layers"].create_dataset(name, result.shape, np.float32, chunks=stored)
                    dense.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
                file["layers"][name][tile.cells] = values
