"""The functions of `ff.pp` that choose cells."""

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.notebook import notebook_call, target
from fateflow.errors import InputError
from fateflow.pp._working import as_annotations, keep_cells, named_counts, settings_from, working_cells, write_obs
from fateflow.qc.calling import find_cells
from fateflow.qc.cleaning import warn_of_losses
from fateflow.qc.doublets import DOUBLET_SCORE, find_doublets
from fateflow.qc.drop_log import DropLog
from fateflow.qc.matching import add_annotations, match_annotations
from fateflow.qc.quality import MEASURES, good_cells
from fateflow.qc.samples import add_totals, layer_totals
from fateflow.qc.subset import in_fixed_order


def call_cells(
    adata: AnnData,
    *,
    expected_cells: int | None = None,
    sample_key: str | None = None,
    cluster_key: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Drop the empty droplets of each sample, and measure the ambient RNA in them.

    Reads the raw `layers`. Writes `varm["ambient_spliced"]` and `varm["ambient_unspliced"]`, the mean count of an
    empty droplet with a column for each sample that had any, and `uns["dropped_cells"]`.

    Parameters
    ----------
    adata
        Raw droplets.
    expected_cells
        Rough number of cells in a sample. None: found from the totals.
    sample_key
        The column of `obs` that tells the samples apart. None: `sample`, `batch` or the like.
    cluster_key
        Your own clusters. A barcode that has one is a cell. None: `clusters` or the like, if there.
    copy
        Return a changed copy, and leave `adata` as it is.

    Examples
    --------
    >>> ff.pp.call_cells(adata, copy=True).n_obs == adata.n_obs  # These are all cells.
    True
    """
    arguments = dict(locals())
    with notebook_call() as listener:
        adata, settings, log = target(adata, copy), settings_from(arguments), DropLog(listener)
        counts = named_counts(adata, settings)
        keep_cells(adata, find_cells(counts, layer_totals(counts).sum(axis=1).to_numpy(), None, settings, log), log)
        for key, profiles in counts.varm.items():
            if not profiles.empty:
                adata.varm[key] = profiles.set_axis(adata.var_names)
        log.warn_of_idle_options(settings)
    return adata if copy else None


def annotate(
    adata: AnnData, annotations: pd.DataFrame | AnnData, *, sample_key: str | None = None, copy: bool = False
) -> AnnData | None:
    """Join annotations to the cells by sample and barcode, and drop the cells that have none.

    Reads `obs_names`, or `obs["barcode"]` if those only number the rows. Writes the annotations' columns to `obs` and
    their embeddings to `obsm`, a tally to `uns["annotations"]`, and `uns["dropped_cells"]`. What they would replace
    becomes `NAME_input`.

    Parameters
    ----------
    adata
        Cells, with raw `layers`.
    annotations
        A row for each cell, named in the index or in a column. `s1_BARCODE-1` fits `s1:BARCODEx`, and so on.
    sample_key
        The column, on either side, that tells the samples apart. None: `sample`, `batch` or the like.
    copy
        Return a changed copy, and leave `adata` as it is.

    Examples
    --------
    >>> table = adata.obs[[]].assign(age=3).iloc[:9:-1]
    >>> cells = ff.pp.annotate(adata, table, copy=True)
    >>> adata.n_obs - cells.n_obs, "age" in cells.obs
    (10, True)
    """
    with notebook_call() as listener:
        adata, log = target(adata, copy), DropLog(listener)
        annotated, counts = (
            as_annotations(annotations, listener),
            named_counts(adata, settings_from({"sample_key": sample_key if sample_key in adata.obs else None})),
        )
        if sample_key and sample_key not in adata.obs and sample_key not in annotated.table:
            raise InputError(f"`sample_key`: neither the cells nor the annotations have a column '{sample_key}'.")
        add_totals(counts)
        matched, rows, tally = match_annotations(counts, annotated, sample_key, log)
        keep_cells(adata, matched, log)
        add_annotations(adata, annotated, rows)
        adata.uns["annotations"] = tally
    return adata if copy else None


def filter_cells(
    adata: AnnData,
    *,
    min_counts: int | None = None,
    min_genes: int | None = None,
    max_mito_share: float | None = None,
    sample_key: str | None = None,
    cluster_key: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Drop poor cells, by limits that follow each sample.

    Reads the raw `layers`. Writes `total_counts`, `n_genes` and `mito_share` to `obs`, and `uns["dropped_cells"]`.

    Parameters
    ----------
    adata
        Cells.
    min_counts, min_genes, max_mito_share
        Fixed limits. None: a cell goes only if it is an outlier and poor by any standard.
    sample_key
        The column of `obs` that tells the samples apart. None: `sample`, `batch` or the like.
    cluster_key
        Your own clusters. A cell that is normal for its cluster stays. None: `clusters` or the like, if there.
    copy
        Return a changed copy, and leave `adata` as it is.

    Examples
    --------
    >>> cells = ff.pp.filter_cells(adata, min_genes=5, copy=True)
    >>> bool(cells.obs["n_genes"].min() >= 5)
    True
    """
    arguments = dict(locals())
    with notebook_call() as listener:
        adata, settings, log = target(adata, copy), settings_from(arguments), DropLog(listener)
        cells = working_cells(adata, settings)
        kept = good_cells(cells, settings, log, annotated="annotations" in adata.uns)
        keep_cells(adata, kept, log)
        write_obs(adata, listener, **{name: cells.obs[name].to_numpy()[kept] for name in MEASURES})
        if "clusters" in cells.obs:
            warn_of_losses(cells.obs["clusters"], kept, log)
        log.warn_of_idle_options(settings)
    return adata if copy else None


def doublets(
    adata: AnnData,
    *,
    subset: bool = False,
    sample_key: str | None = None,
    cluster_key: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    key_added: str = "doublet",
    copy: bool = False,
    progress: bool = True,
) -> AnnData | None:
    """Find the droplets that hold two unlike cells, and spare the cells in transit between them.

    Reads the raw `layers`. Writes `obs["doublet"]`, and `obs["doublet_score"]`, which is NaN in a sample that is too
    small or too deep to be searched.

    Parameters
    ----------
    adata
        Cells.
    subset
        Drop the doublets, and list them in `uns["dropped_cells"]`.
    sample_key
        The column of `obs` that tells the samples apart. None: `sample`, `batch` or the like.
    cluster_key
        Your own clusters. One that mostly looks like doublets is spared. None: `clusters` or the like, if there.
    seed, threads, progress
        Of all random numbers; to use, or None for all cores; whether long work shows a bar.
    key_added
        Takes the place of "doublet" in the keys.
    copy
        Return a changed copy, and leave `adata` as it is.

    Examples
    --------
    >>> cells = ff.pp.doublets(adata, subset=True, copy=True)
    >>> bool(cells.obs["doublet"].any())
    False
    """
    arguments = dict(locals())
    with notebook_call(threads, progress) as listener:
        adata, settings, log = target(adata, copy), settings_from(arguments), DropLog(listener)
        cells = working_cells(adata, settings)
        work, rows = in_fixed_order(cells)
        scores, doublet = (values[np.argsort(rows)] for values in find_doublets(work, settings, log))
        write_obs(adata, listener, **{key_added: doublet, f"{key_added}_score": scores})
        if subset:
            log.drop_cells(cells.obs[doublet], "doublet", scores[doublet], DOUBLET_SCORE)
            keep_cells(adata, ~doublet, log)
            if "clusters" in cells.obs:
                warn_of_losses(cells.obs["clusters"], ~doublet, log)
    return adata if copy else None
