"""`ff.pp.prepare` and `ff.pp.merge`, which make a new AnnData of one or more."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, TypeAlias

import pandas as pd
from anndata import AnnData

from fateflow.core.matrices import layers_of
from fateflow.core.notebook import notebook_call, target
from fateflow.pp._working import NAME, SAMPLE, as_annotations, holdable, settings_from
from fateflow.qc.drop_log import DropLog
from fateflow.qc.layers import read_counts
from fateflow.qc.samples import Input
from fateflow.qc.steps import prepare_cells, read_and_merge, tidy
from fateflow.settings.base import MIN_SHARED_COUNTS
from fateflow.settings.prepare import RESOLUTION, PrepareSettings

Samples: TypeAlias = AnnData | Sequence[AnnData] | Mapping[str, AnnData]


def prepare(
    adata: Samples,
    *,
    annotations: pd.DataFrame | AnnData | None = None,
    sample_key: str | None = None,
    spliced_layer: str | None = None,
    unspliced_layer: str | None = None,
    ambiguous: Literal["drop", "spliced", "unspliced"] | None = None,
    round_fractions: bool = False,
    skip_cell_calling: bool = False,
    expected_cells: int | None = None,
    min_counts: int | None = None,
    min_genes: int | None = None,
    max_mito_share: float | None = None,
    keep_doublets: bool = False,
    cluster_key: str | None = None,
    resolution: float = RESOLUTION,
    keep_clusters: str | Sequence[str] = (),
    keep_genes: str | Sequence[str] = (),
    min_shared_counts: int = MIN_SHARED_COUNTS,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> AnnData:
    """Do all that `fateflow prepare` does, and return the clean, clustered cells. The input is not changed.

    Parameters
    ----------
    adata
        Raw counts in the layers `spliced` and `unspliced`: one AnnData, a list, or a dict by sample name.
    annotations, sample_key
        See :func:`annotate`.
    spliced_layer, unspliced_layer, ambiguous, round_fractions
        See :func:`merge`.
    skip_cell_calling
        Take every barcode for a cell, even among empty droplets.
    expected_cells
        See :func:`call_cells`.
    min_counts, min_genes, max_mito_share, cluster_key
        See :func:`filter_cells`.
    keep_doublets
        Do not look for doublets, as suits data from plates.
    resolution
        Of Leiden's clusters, if you have none.
    keep_clusters
        Keep only the cells of these.
    keep_genes
        Symbols or ids of genes that the fit must keep.
    min_shared_counts
        Counts that a gene needs, in cells that have both its layers, to be worth fitting.
    seed, threads, progress
        Of all random numbers; to use, or None for all cores; whether long work shows a bar.

    Returns
    -------
    A new AnnData, as in the command's `counts.h5ad`: the raw `layers`, their totals in `X`, `obs["clusters"]`,
    `obs["sample"]`, `obsm["X_pca"]` and `obsm["X_umap"]`. The command's tables are `uns["markers"]`,
    `uns["dropped_cells"]` and `uns["dropped_genes"]`.

    Examples
    --------
    >>> cells = ff.pp.prepare(adata, keep_clusters=["stage1", "stage2", "stage3"], keep_doublets=True)
    >>> list(cells.obs["clusters"].cat.categories)
    ['stage1', 'stage2', 'stage3']
    """
    arguments = dict(locals())
    with notebook_call(threads, progress) as listener:
        settings, log = settings_from(arguments), DropLog(listener)
        annotated = None if annotations is None else as_annotations(annotations, listener)
        prepared = prepare_cells(_inputs(adata, settings, log), annotated, settings, log)
        tables = {
            "markers": prepared.markers,
            "dropped_cells": log.dropped_cells(),
            "dropped_genes": log.dropped_genes(),
        }
        prepared.cells.uns.update({key: holdable(table) for key, table in tables.items()})
    return prepared.cells


def merge(
    adata: Samples,
    *,
    sample_key: str | None = None,
    spliced_layer: str | None = None,
    unspliced_layer: str | None = None,
    ambiguous: Literal["drop", "spliced", "unspliced"] | None = None,
    round_fractions: bool = False,
    seed: int = 0,
) -> AnnData:
    """Join samples by gene id, on the genes that all of them list. No cell is dropped, and no input changed.

    Parameters
    ----------
    adata
        Raw counts: one AnnData, a list, or a dict by sample name.
    sample_key
        The column of `obs` that tells the samples within an input apart. None: `sample`, `batch` or the like.
    spliced_layer, unspliced_layer
        Layers with other names than `spliced` and `unspliced`, or `mature` and `nascent`. "X" is allowed.
    ambiguous
        What becomes of the layer `ambiguous`. None: it is added to spliced for kb-python, and otherwise left out.
    round_fractions
        Round a quantifier's fractional counts at random, without bias.
    seed
        Of the rounding.

    Returns
    -------
    A new AnnData with `layers["spliced"]`, `layers["unspliced"]`, their totals in `X`, `obs["sample"]`,
    `obs["barcode"]`, `var["gene_id"]` and `var["gene_symbol"]`.

    Examples
    --------
    >>> day0, day3 = adata[:40].copy(), adata[40:].copy()
    >>> day0.obs["sample"], day3.obs["sample"] = "day0", "day3"
    >>> merged = ff.pp.merge([day0, day3])
    >>> list(merged.obs["sample"].cat.categories)
    ['day0', 'day3']
    """
    arguments = dict(locals(), skip_cell_calling=True)
    with notebook_call() as listener:
        settings, log = settings_from(arguments), DropLog(listener)
        cells, _ = read_and_merge(_inputs(adata, settings, log), None, settings, log)
        tidy(cells, log)
        log.warn_of_idle_options(settings)
    return cells


def _inputs(samples: Samples, settings: PrepareSettings, log: DropLog) -> list[Input]:
    if isinstance(samples, Mapping):
        named = [(f"The AnnData '{key}'", str(key), each) for key, each in samples.items()]
    elif isinstance(samples, list | tuple):
        named = [(f"AnnData {number}", f"{SAMPLE}{number}", each) for number, each in enumerate(samples, start=1)]
    else:
        named = [(NAME, SAMPLE, samples)]
    return [
        Input(
            name,
            partial(_own_counts, target(each, copy=False), name, settings, log),
            sample,
            isinstance(samples, Mapping),
        )
        for name, sample, each in named
    ]


def _own_counts(adata: AnnData, name: str, settings: PrepareSettings, log: DropLog) -> AnnData:
    """The result must share no memory with the input, or normalising one would change the other."""
    counts = read_counts(adata, name, settings, log)
    for entries, keys in ((counts.layers, layers_of(counts)), (counts.obsm, list(counts.obsm))):
        for key in keys:
            entries[key] = entries[key].copy()
    counts.X = None if counts.X is None else counts.X.copy()
    return counts
