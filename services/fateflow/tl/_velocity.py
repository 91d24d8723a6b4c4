"""`ff.tl.velocity`"""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.checkpoint import Checkpoint
from fateflow.core.dataset import checked_dataset
from fateflow.core.devices import choose_device
from fateflow.core.gene_choice import FITTED
from fateflow.core.notebook import notebook_call, prefixed, target
from fateflow.lineage.course import find_course
from fateflow.lineage.problem import FitProblem
from fateflow.model.fitting import fit_model
from fateflow.model.results import summarise
from fateflow.model.stored import store_fit
from fateflow.settings.fit import FitSettings
from fateflow.tl._writing import write_found


def velocity(
    adata: AnnData,
    *,
    cluster_key: str | None = None,
    batch_key: str | None = None,
    root: str | Sequence[str] = (),
    time_key: str | None = None,
    modules: int | None = None,
    genes: int = 3000,
    min_shared_counts: int = 20,
    no_branches: bool = False,
    prior: Mapping[str, float] | None = None,
    seed: int = 0,
    seeds: int = 1,
    max_steps: int | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threads: int | None = None,
    subset: bool = False,
    key_added: str = "velocity",
    copy: bool = False,
    progress: bool = True,
) -> AnnData | None:
    """Fit RNA velocity and cell time."""
    options = {name: value for name, value in locals().items() if name in FitSettings.model_fields}
    options["prior"] = [f"{name}={number}" for name, number in (prior or {}).items()]
    with notebook_call(threads, progress) as listener:
        adata, settings = target(adata, copy), FitSettings.checked(options)
        problem = FitProblem.checked(checked_dataset(adata, "The AnnData", batch_key), settings)
        course = find_course(problem.dataset, problem.clusters, problem.capture_time, settings)
        layout = course.layout(modules, not no_branches)
        fit = fit_model(problem, layout, course.steps, choose_device(device), listener, Checkpoint())
        results = summarise(problem, course, fit, listener)

        fitted = np.flatnonzero(problem.gene_table["status"] == FITTED)
        columns, width = (np.arange(len(fitted)), len(fitted)) if subset else (fitted, adata.n_vars)
        layers: dict[str, np.ndarray] = {}
        for tile in results.tiles(listener, settings.thread_count):
            for name, values in tile.layers.items():
                if name not in layers:
                    layers[name] = np.full((adata.n_obs, width), np.nan, np.float32)
                layers[name][tile.cells, columns[tile.genes]] = values

        if subset:
            adata._inplace_subset_var(fitted)
        write_found(adata, results.found, columns, key_added, listener)
        adata.var[prefixed("velocity_genes", key_added)] = pd.RangeIndex(width).isin(columns)
        for name, values in layers.items():
            adata.layers[prefixed(name, key_added)] = values
        store_fit(adata, key_added, fit, results.signatures)
    return adata if copy else None
