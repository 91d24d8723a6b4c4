"""`ff.tl.velocity`"""

import json
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from anndata import AnnData

from fateflow.core.checkpoint import Checkpoint
from fateflow.core.dataset import lazy_dataset
from fateflow.core.devices import require_device
from fateflow.core.gene_choice import FITTED
from fateflow.core.notebook import notebook_call, prefixed, target
from fateflow.lineage.layout import lay_out
from fateflow.lineage.problem import FitProblem
from fateflow.model.fitting import fit_model
from fateflow.model.project.atlas import Atlas, place_shard, with_sketch
from fateflow.model.project.sketch import sketched, training_sketch
from fateflow.model.results import summarise
from fateflow.model.stored import store_fit
from fateflow.settings.fit import FitSettings
from fateflow.tl._fitting import HINTS, require_no_empty_cells, with_moved_columns, without_own_clusters
from fateflow.tl._results import write_results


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
    sketch_cells: int | None = None,
    all_layers: bool = False,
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
    sketch_cells
        Train on about this many cells, chosen to keep rare states, and place the others. 0 trains on all. Unset: all,
        or 15,000 if there are over 50,000. `obs["in_sketch"]` marks them.
    all_layers
        Write the layers and the neighbours even above 50,000 cells. Otherwise `layers` gives those of any cells.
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
    options["prior"] = [f"{name}={prior[name]}" for name in prior] if isinstance(prior, Mapping) else prior or ()
    with notebook_call(threads, progress) as listener:
        adata = target(adata, copy)
        earlier = json.loads(adata.uns.get(prefixed(HINTS, key_added), "{}"))
        own = FitSettings.checked(options).model_dump(exclude_defaults=True)
        settings = FitSettings.checked(with_moved_columns(adata, key_added, earlier | own))
        require_device(device)
        dataset = lazy_dataset(adata, "the AnnData", settings.batch_key, listener)
        dataset = without_own_clusters(dataset, adata, key_added, settings)
        sketch = training_sketch(dataset, settings, listener)
        trained = dataset.loaded() if sketch is None else sketched(dataset, sketch.cells)
        require_no_empty_cells(trained.is_empty)
        problem = FitProblem.checked(trained, settings, listener)
        course = problem.course()
        layout = lay_out(course, modules, not no_branches, listener)
        fit = fit_model(problem, layout, course.steps, listener, Checkpoint())
        if sketch is None:
            results = summarise(problem, course, fit, listener)
        else:
            fit = with_sketch(fit, sketch, problem)
            placement = place_shard(fit, dataset, 1, 1, listener, settings.thread_count)
            atlas = Atlas.of(fit, dataset, placement, listener, keep_empty=True)
            fit, results = atlas.fit, atlas.results(problem, course, listener)

        fitted = np.flatnonzero(problem.gene_table["status"] == FITTED)
        write_results(adata, results.found, results.summaries, fit, fitted, settings, subset, key_added, listener)
        store_fit(adata, key_added, fit, results.signatures)
    return adata if copy else None
