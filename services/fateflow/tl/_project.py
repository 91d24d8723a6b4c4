"""`ff.tl.project` and `ff.tl.layers`"""

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.dataset import lazy_dataset
from fateflow.core.fit_view import POSTERIOR, SIGNATURES, FitView
from fateflow.core.notebook import notebook_call, prefixed, target
from fateflow.core.refit import write_layers
from fateflow.core.written import own_copy
from fateflow.errors import InputError
from fateflow.model.fixed import of_genes
from fateflow.model.layers import whole_layers
from fateflow.model.project.problem import ProjectionProblem
from fateflow.model.project.projection import project_cells, view_of_posterior
from fateflow.model.saved import SavedFit
from fateflow.model.stored import fit_of, signatures_of, store_fit
from fateflow.model.summaries import Summaries
from fateflow.settings.project import ProjectSettings
from fateflow.tl._fitting import with_moved_columns
from fateflow.tl._results import write_results


def project(
    adata: AnnData,
    reference: AnnData | SavedFit,
    *,
    reference_key: str = "velocity",
    cluster_key: str | None = None,
    batch_key: str | None = None,
    all_layers: bool = False,
    threads: int | None = None,
    subset: bool = False,
    key_added: str = "velocity",
    copy: bool = False,
    progress: bool = True,
) -> AnnData | None:
    """Place new cells on an earlier fit, whose genes stay fixed, and say how they differ from its cells.

    Reads the raw counts in `layers["spliced"]` and `layers["unspliced"]`.

    Writes what `velocity` writes, with the reference's time zero, rates and verdict. Also `obs["is_novel"]` for cells
    that the reference cannot explain, `obs["misfit"]`, `obs["reference_cluster"]`, and `uns["projection"]`, whose
    `"message"` and tables `"samples"` and `"fates"` tell of a delay or a missing fate.

    Parameters
    ----------
    reference
        Cells that `velocity` fitted, or what `load_fit` returns. The latter holds no labels and no verdict.
    reference_key
        The `key_added` of the reference's fit.
    cluster_key
        Column of `obs` that later steps name cells by. Unset: "reference_cluster".
    batch_key
        Column of `obs` with the samples, each of which gets its own depth and gene effects. Unset: "sample", "batch"
        or the like. "none" makes one sample.
    all_layers, threads, subset, key_added, copy, progress
        As in `velocity`.

    Examples
    --------
    >>> new = ff.tl.project(adata[adata.obs["true_time"] < 12], adata, copy=True)
    >>> new.uns["projection"]["samples"]["pace"].unique().tolist()
    ['behind']
    """
    options = {name: value for name, value in locals().items() if name in ProjectSettings.model_fields}
    with notebook_call(threads, progress) as listener:
        adata, signatures = target(adata, copy), None
        settings = ProjectSettings.checked(with_moved_columns(adata, key_added, options))
        if isinstance(reference, SavedFit):
            known, view = reference, view_of_posterior(reference)
        else:
            view = FitView(_with_a_posterior(reference, reference_key), reference_key, name="The reference")
            known = _fit_of_its_genes(view)
            if prefixed(SIGNATURES, view.fit_key) in reference.uns:
                signatures = signatures_of(reference, view.fit_key)
        dataset = lazy_dataset(adata, "the AnnData", settings.batch_key, listener)
        problem = ProjectionProblem.checked(dataset, view, settings, listener)
        placed = project_cells(problem, known, listener, keep_empty=True)
        write_results(
            adata, placed.found, placed.summaries, placed.fit, problem.columns, settings, subset, key_added, listener
        )
        store_fit(adata, key_added, placed.fit, signatures)
    return adata if copy else None


def layers(
    adata: AnnData, *, key: str = "velocity", threads: int | None = None, copy: bool = False, progress: bool = True
) -> AnnData | None:
    """Work out the layers that a fit of over 50,000 cells leaves out, for the cells and genes that `adata` now has.

    Reads the posterior in `uns` and `obsm`, which `velocity`, `project` and such a fit's `velocity.h5ad` hold.

    Writes `layers["velocity"]`, `["velocity_sd"]`, `["Ms"]` and `["Mu"]`, at 16 bytes for each cell and gene.

    Examples
    --------
    >>> some = ff.tl.layers(adata[:50, :10], copy=True)
    >>> some.layers["velocity"].shape
    (50, 10)
    """
    with notebook_call(threads, progress) as listener:
        adata, count = target(adata, copy), ProjectSettings.checked({"threads": threads}).thread_count
        view = FitView(_with_a_posterior(adata, key), key)
        fit = _fit_of_its_genes(view)
        summaries = Summaries(fit.posterior, fit.record["settings"]["seed"], count)
        found = whole_layers(summaries, view.gene_columns, adata.n_vars, listener, count)
        own_copy(adata)
        write_layers(adata, found, view.fit_key)
    return adata if copy else None


def _with_a_posterior(adata: AnnData, key: str) -> AnnData:
    if not isinstance(adata, AnnData):
        raise InputError(
            f"The fit must be an AnnData or what load_fit returns, and is a {type(adata).__name__}. "
            "Read a folder with fateflow.posterior.file.load_fit."
        )
    if prefixed("fit", key) in adata.uns and prefixed(POSTERIOR, key) not in adata.uns:
        raise InputError("This fit's posterior is in a file of its own. Read it with fateflow.posterior.file.load_fit.")
    return adata


def _fit_of_its_genes(view: FitView) -> SavedFit:
    """The user may have dropped or reordered genes since."""
    fit = fit_of(view.adata, view.fit_key)
    if fit.genes == list(view.genes):
        return fit
    names = pd.Index(fit.genes)
    if not (len(view.genes) and names.is_unique and np.isin(view.genes, names).all()):
        raise InputError(f"{view.name} no longer has the fitted genes under their names. Fit again.")
    return of_genes(fit, names.get_indexer(view.genes))
