"""What a fit writes once it is saved: velocity.h5ad, the tables and the summary."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fateflow.core.columns import moved_columns
from fateflow.fit import quality
from fateflow.fit.direction.verdict import Evidence, judge
from fateflow.fit.export import (
    VELOCITY_FILE,
    annotations,
    direction_record,
    transition_table,
    write_velocity,
)
from fateflow.fit.genes import FITTED
from fateflow.fit.plan import Survey
from fateflow.fit.problem import Problem
from fateflow.fit.signatures import extended_signatures
from fateflow.io.safe_csv import write_table
from fateflow.io.signatures import SIGNATURES_FILE, save_signatures
from fateflow.model.summaries import Summaries, Tile
from fateflow.posterior.file import SavedFit
from fateflow.rpc.job import Job

logger = logging.getLogger(__name__)

LIBRARIES = ("anndata", "numba", "numpy", "pyro-ppl", "scipy", "torch")


def write_results(job: Job, problem: Problem, survey: Survey, evidence: Evidence, fit: SavedFit) -> None:
    settings, dataset = problem.settings, problem.dataset
    summaries = Summaries(fit.posterior, settings.seed)
    result = annotations(dataset, summaries, survey.manifold, settings.thread_count, job.warn)
    time = result.obs["time"].to_numpy()
    clusters = pd.Categorical.from_codes(evidence.clusters.label, evidence.clusters.names)
    moved = moved_columns(dataset.obs, summaries.cells)
    cluster_key = moved.get(settings.cluster_key or "", settings.cluster_key or "clusters")
    if problem.clusters is None:
        cluster_key = "fit_clusters" if "clusters" in result.obs else "clusters"
        result.obs[cluster_key] = clusters

    batches = quality.batch_report(dataset, time)
    batches["key"] = moved.get(batches["key"], batches["key"])
    direction = judge(evidence, time, dataset.var.index.to_numpy(str))
    direction["unspliced_share"] = quality.unspliced_shares(problem.whole.counts.layer_totals, dataset, clusters)
    direction["caveats"] = quality.caveats(direction["unspliced_share"]["by_sample"], batches)
    result.uns["direction"] = direction_record(direction)
    result.uns["fit"] = {"cluster_key": cluster_key, "time_origin": summaries.origin}
    if settings.time_key:
        result.uns["fit"]["time_key"] = moved.get(settings.time_key, settings.time_key)
    write_velocity(
        result, dataset.counts, _with_progress(job, summaries, settings.thread_count), job.folder / VELOCITY_FILE
    )
    signatures = extended_signatures(problem.whole, summaries, clusters, direction["verdict"])
    save_signatures(signatures, job.folder / SIGNATURES_FILE)

    cells = result.obs[[cluster_key, *summaries.cells.columns]]
    genes = summaries.genes.set_index(np.flatnonzero(problem.gene_table["status"] == FITTED))
    write_table(cells.reset_index(names="cell" if cluster_key != "cell" else "barcode"), job.folder / "cells.csv")
    write_table(problem.gene_table.join(genes), job.folder / "genes.csv")
    write_table(transition_table(direction), job.folder / "transitions.csv")
    for caveat in direction["caveats"]:
        job.warn(caveat)
    job.summarise(
        "fit",
        settings,
        LIBRARIES,
        {
            "direction": direction,
            "cells": result.n_obs,
            "genes": result.n_vars,
            "modules": fit.posterior.tree.modules,
            "lineages": fit.posterior.tree.lineages,
            "cluster_key": cluster_key,
            "batches": batches,
            "median_time_cv": float(np.median(result.obs["time_sd"] / np.maximum(time, 1e-9))),
            "training": {key: value for key, value in fit.record["training"].items() if key != "warnings"},
        },
    )
    _announce(direction)


def _with_progress(job: Job, summaries: Summaries, threads: int) -> Iterator[Tile]:
    done, total = 0, len(summaries.cells) * len(summaries.genes)
    for tile in summaries.layers(threads):
        yield tile
        done += tile.layers["velocity"].size
        job.progress("Summarising", 100 * done // total, 100)


def _announce(direction: dict[str, Any]) -> None:
    for row in direction["transitions"]:
        logger.info("  %s -> %s: z = %.1f, %s", row["from"], row["to"], row["z"], row["verdict"])
    logger.info("Direction: %s. %s", direction["verdict"], direction["message"])
