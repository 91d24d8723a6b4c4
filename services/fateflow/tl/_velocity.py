"""`ff.tl.velocity`"""

import json
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.checkpoint import Checkpoint
from fateflow.core.devices import choose_device
from fateflow.core.gene_choice import FITTED
from fateflow.core.notebook import notebook_call, prefixed, target
from fateflow.core.progress import Listener
from fateflow.lineage.layout import lay_out
from fateflow.model.fitting import fit_model
from fateflow.model.results import summarise
from fateflow.model.stored import store_fit
from fateflow.settings.fit import FitSettings
from fateflow.tl._analysis import forget_analyses
from fateflow.tl._fitting import checked_problem, write_columns
from fateflow.tl._lineage import HINTS


def velocity(
    adata: AnnData,
    *,
    cluster_key: str | None = None,
    batch_key: str | None = None,
    use_rep: str | None = None,
    root: str | Sequence[str] = (),
    time_key: str | None = None,
    lineage: str | Sequence[str] = (),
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
    """Fit RNA velocity and cell time, with their posterior, and test which way time runs.

    Reads the raw counts in `layers["spliced"]` and `layers["unspliced"]`, and `obsm["X_pca"]` if it is there.

    Writes `layers["velocity"]`, `["velocity_sd"]`, `["Ms"]` and `["Mu"]`, which are NaN for genes that were not fitted;
    `obs["time"]` with its sd and interval; the genes' rates, `["fit_error"]` and `["velocity_genes"]` in `var`;
    `varm["signature"]`; `uns["modules"]`; all that `lineage` writes; and the posterior, in `uns` and `obsm`, where
    `write_h5ad` keeps it. `obsm["X_pca"]` and the neighbours are added only if there are none.

    Parameters
    ----------
    cluster_key
        Column of `obs` with clusters, which only name things. Unset: "clusters", or else our own.
    batch_key
        Column of `obs` with the samples. Unset: "sample", "batch" or the like. "none" makes one sample.
    use_rep
        Key of `obsm` with your own corrected embedding.
    root, time_key, lineage
        What you know: the clusters where the process starts, a column of capture times, or the whole lineage as
        "A -> B -> C, D". Each directs the result, and is checked against the counts.
    genes, min_shared_counts
        How many genes to use at most, and the counts that each needs in cells that show both its layers.
    modules
        Unset, their number follows the skeleton.
    no_branches
        Put sister fates one after another, as the published model does.
    prior
        Changes to the priors, such as `{"splicing_rate": 2}`.
    seed, seeds
        The first seed, and how many to fit. The best is kept.
    max_steps
        Training ends here even if it has not settled.
    device, threads
        "auto" takes a GPU where there is one. Unset threads are every available core.
    subset
        Drop the genes that were not fitted. Otherwise the layers take 16 bytes for every cell and gene.
    key_added
        Another word than "velocity" is put before every key.
    copy
        Return a copy, and leave `adata` as it is.
    progress
        Show a bar on long work.

    Examples
    --------
    >>> cells = ff.tl.velocity(adata, root="stage1", copy=True)
    >>> cells.obs.groupby("clusters", observed=True)["time"].median().is_monotonic_increasing
    True
    """
    options = {name: value for name, value in locals().items() if name in FitSettings.model_fields}
    options["prior"] = [f"{name}={number}" for name, number in (prior or {}).items()]
    with notebook_call(threads, progress) as listener:
        adata = target(adata, copy)
        earlier = json.loads(adata.uns.get(prefixed(HINTS, key_added), "{}"))
        own = FitSettings.checked(options).model_dump(exclude_defaults=True)
        problem, place = checked_problem(adata, earlier | own, listener), choose_device(device)
        course = problem.course()
        layout = lay_out(course.lineages, course.points, modules, not no_branches, listener)
        fit = fit_model(problem, layout, course.steps, place, listener, Checkpoint())
        results = summarise(problem, course, fit, listener)

        fitted = np.flatnonzero(problem.gene_table["status"] == FITTED)
        columns, width = (np.arange(len(fitted)), len(fitted)) if subset else (fitted, adata.n_vars)
        layers: dict[str, np.ndarray] = {}
        for tile in results.tiles(listener, problem.settings.thread_count):
            for name, values in tile.layers.items():
                if name not in layers:
                    layers[name] = np.full((adata.n_obs, width), np.nan, np.float32)
                layers[name][tile.cells, columns[tile.genes]] = values

        if subset:
            adata._inplace_subset_var(fitted)
        forget_analyses(adata, key_added)
        _write_annotations(adata, results.found, columns, key_added, listener)
        for name, values in layers.items():
            adata.layers[prefixed(name, key_added)] = values
        store_fit(adata, key_added, fit, results.signatures)
    return adata if copy else None


def _write_annotations(adata: AnnData, found: AnnData, genes: np.ndarray, key: str, listener: Listener) -> None:
    """`genes` are the columns of `adata` that `found` has. The others get NaN, or false."""
    record, every = dict(found.uns["fit"]), range(adata.n_vars)
    obs = found.obs.rename(columns=lambda name: name if name == record["cluster_key"] else prefixed(name, key))
    var = {
        prefixed(name, key): column.reindex(every, fill_value=False if column.dtype == bool else np.nan)
        for name, column in found.var.set_axis(genes).items()
    }
    moved = write_columns(adata, "obs", obs, key, listener)
    write_columns(adata, "var", pd.DataFrame(var), key, listener)
    record |= {name: moved.get(column, column) for name, column in record.items() if name.endswith("_key")}

    adata.obsm.update(found.obsm)
    for name, values in found.varm.items():
        adata.varm[prefixed(name, key)] = pd.DataFrame(values, genes).reindex(every).to_numpy()
    for name, value in (dict(found.uns) | {"fit": record}).items():
        if name != "neighbors":
            adata.uns[prefixed(name, key)] = value
    if "neighbors" not in adata.uns and not set(found.obsp) & set(adata.obsp):
        adata.obsp.update(found.obsp)
        adata.uns["neighbors"] = found.uns["neighbors"]
