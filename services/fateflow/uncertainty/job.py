"""The job of the uncertainty service: read, measure, write."""

import logging
from collections.abc import Callable
from typing import Any

import pandas as pd
from anndata import AnnData

from fateflow.io.safe_csv import write_table
from fateflow.landscape.measure import measure_landscape
from fateflow.landscape.stored import Landscape, store_landscape
from fateflow.pl import _uncertainty as plots
from fateflow.pl.canvas import FigureFolder
from fateflow.rpc.job import Job
from fateflow.settings.uncertainty import UncertaintySettings
from fateflow.uncertainty.read import read_experiment

logger = logging.getLogger(__name__)

LIBRARIES = ("numba", "numpy", "scipy")
# Each with the table that it cannot do without.
FIGURES: dict[str, tuple[Callable[[AnnData], object], str]] = {
    "landscape": (plots.uncertainty_landscape, "landscape"),
    "lineage": (plots.uncertainty_tree, "cells"),
    "correlates": (plots.uncertainty_correlates, "genes"),
    "profiles": (plots.uncertainty_profiles, "profiles"),
    "gene_profiles": (plots.uncertainty_genes, "gene_profiles"),
    "network": (plots.uncertainty_network, "network_genes"),
    "lag": (plots.uncertainty_lag, "lag_curves"),
}


def run(job: Job, settings: UncertaintySettings) -> None:
    landscape = measure_landscape(read_experiment(job.inputs, settings, job.warn), job)
    for name, table in landscape.tables.items():
        write_table(table, job.folder / f"{name}.csv")
    _draw(landscape, FigureFolder(job.folder, job.warn))
    # By these the report tells which run the folder belongs to.
    digests = {f"{role}_sha256": (file := job.inputs.get(role)) and file.digest for role in ("expression", "velocity")}
    job.summarise("uncertainty", settings, LIBRARIES, landscape.summary | digests)
    _log_findings(landscape.summary)


def _draw(landscape: Landscape, figures: FigureFolder) -> None:
    cells = AnnData(obs=pd.DataFrame(index=pd.RangeIndex(landscape.summary["cells_read"]).astype(str)))
    store_landscape(cells, "uncertainty", landscape)
    for name, (plot, table) in FIGURES.items():
        if table in landscape.tables:
            with figures.saving(name, vector=name != "gene_profiles"):
                plot(cells)


def _log_findings(summary: dict[str, Any]) -> None:
    for path in summary["paths"]:
        raw, controlled = ("a hill" if each["hill"] else "no hill" for each in (path, path["controlled"]))
        logger.info("%s: %s; controlled for expression level, %s.", " > ".join(path["clusters"]), raw, controlled)
    for lag in summary["lags"]:
        verdicts = lag["verdict"], lag["controlled"]["verdict"]
        logger.info("Lag on the way to %s: %s; controlled, %s.", lag["name"], *verdicts)
