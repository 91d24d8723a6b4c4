"""The steps of preparing, in order. The command and `ff.pp.prepare` both run them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from fateflow.core.columns import SAMPLE_COLUMNS, as_labels, columns_named, sample_column, splits_further, with_columns
from fateflow.core.matrices import gene_sums
from fateflow.core.messages import listing
from fateflow.core.metadata import writable_table
from fateflow.errors import InputError
from fateflow.qc.annotations import Annotations
from fateflow.qc.clusters import adopt_clusters, in_chosen_clusters
from fateflow.qc.drop_log import DropLog
from fateflow.qc.genes import display_names, mark_named_genes
from fateflow.qc.matching import join_annotations
from fateflow.qc.merge import merge_libraries
from fateflow.qc.samples import AsRead, Input, Library, layer_totals, load_library
from fateflow.qc.subset import cut_down
from fateflow.qc.summary import require_enough, summarise
from fateflow.settings.prepare import PrepareSettings
from fateflow.settings.spelling import option


@dataclass(frozen=True)
class Prepared:
    cells: AnnData
    markers: pd.DataFrame
    summary: dict[str, Any]


def prepare_cells(
    inputs: Sequence[Input], annotations: Annotations | None, settings: PrepareSettings, log: DropLog
) -> Prepared:
    cells, as_read = read_and_merge(inputs, annotations, settings, log)
    results: dict[str, Any] = {"annotations": None}
    if annotations:
        cells, results["annotations"] = join_annotations(cells, annotations, settings.sample_key, log)
        as_read = _split_one_sample(cells, as_read, annotations, settings.sample_key)
    _check_sample_columns(cells.obs, annotations is not None, settings.sample_key, log)
    annotated = annotations.table.columns if annotations else ()
    key = adopt_clusters(cells.obs, annotated, settings.cluster_key, log, several_inputs=len(inputs) > 1)
    results["cluster_key"] = key
    results["cluster_source"] = cells.uns["cluster_source"] = "user" if key else "fateflow"
    if key and settings.keep_clusters:
        in_chosen_clusters(cells.obs["clusters"], settings.keep_clusters)  # Refuses an unknown label at once.
    require_enough(cells, as_read, settings.min_shared_counts, log)

    # Imported only now, so that bad input is refused before igraph loads.
    from fateflow.qc.cleaning import clean_and_embed
    from fateflow.qc.markers import find_markers

    with threadpool_limits(settings.thread_count):
        cells = clean_and_embed(cells, as_read, settings, log, annotated=annotations is not None)
    expressed = gene_sums(cells.layers["spliced"]) + gene_sums(cells.layers["unspliced"]) > 0
    log.drop_genes(cells.var[~expressed], "no_counts")
    cells = cut_down(cells, expressed, genes=True)
    cells.var = mark_named_genes(cells.var, settings.keep_genes, log.warn)
    tidy(cells, log)
    results["genes_with_enough_counts"] = require_enough(cells, as_read, settings.min_shared_counts, log, quick=False)
    log.warn_of_idle_options(settings)
    return Prepared(cells, find_markers(cells, cells.var_names), summarise(cells, as_read, log) | results)


def read_and_merge(
    inputs: Sequence[Input], annotations: Annotations | None, settings: PrepareSettings, log: DropLog
) -> tuple[AnnData, AsRead]:
    if not inputs:
        raise InputError("No counts were given. Name at least one input.")
    libraries: list[Library] = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Observation names are not unique")  # Samples may share barcodes.
        for given in inputs:
            log.listener.progress("Reading", len(libraries), len(inputs))
            libraries.append(load_library(given, annotations, settings, log, alone=len(inputs) == 1))
        as_read = {sample: read for library in libraries for sample, read in library.as_read.items()}
        return merge_libraries(libraries, log), as_read


def tidy(cells: AnnData, log: DropLog) -> None:
    """Name the genes, and leave only what an h5ad can hold."""
    cells.var_names = display_names(cells.var)
    cells.obs["sample"] = pd.Categorical(cells.obs["sample"], cells.obs["sample"].unique())
    for key in list(cells.varm):
        cells.varm[key] = cells.varm[key].filter(cells.obs["sample"].cat.categories)
        if cells.varm[key].empty:
            del cells.varm[key]
    cells.obs = writable_table(cells.obs, log.warn)  # Joining the inputs can mix the types within a column.
    cells.strings_to_categoricals()


def _split_one_sample(cells: AnnData, as_read: AsRead, annotations: Annotations, sample_key: str | None) -> AsRead:
    """Where the counts name no samples and the annotations do, theirs are taken."""
    table = cells.obs.drop(columns="sample").rename(columns={"annotated_sample": "sample"})
    key = sample_column(table.filter(annotations.table.columns), sample_key, "", lambda _: None)
    if len(as_read) > 1 or key not in table or key not in annotations.table:
        return as_read
    labels, ((whole, read),) = as_labels(table[key]), as_read.items()
    if labels.isna().any() or not 1 < len(labels.categories) <= cells.n_obs // 2:
        return as_read
    cells.obs = with_columns(cells.obs, sample=labels.astype(object))
    for name, profiles in cells.varm.items():  # They shared their droplets.
        holdable = [label for label in labels.categories if "/" not in label and whole in profiles]
        cells.varm[name] = profiles[[whole] * len(holdable)].set_axis(holdable, axis=1)
    return {
        str(sample): read | {"barcodes": len(own), "counts_read": own.sum().astype(int).to_dict()}
        for sample, own in layer_totals(cells).groupby(labels, observed=True)
    }


def _check_sample_columns(obs: pd.DataFrame, annotated: bool, sample_key: str | None, log: DropLog) -> None:
    if sample_key and sample_key not in obs:
        raise InputError(
            f"{option('sample_key')}: the counts{' and annotations' * annotated} have no column '{sample_key}' "
            f"(found: {listing(obs)})."
        )
    wanted = [sample_key] if sample_key else columns_named(obs, SAMPLE_COLUMNS)
    columns = [*wanted, *["annotated_sample"] * ("sample" in wanted and "annotated_sample" in obs)]
    if unused := [name for name in columns if splits_further(obs[name], obs["sample"])]:
        log.warn(
            f"{listing(unused)} would split the samples {listing(obs['sample'].unique(), 5)} further, and was not "
            f"used. If it tells batches apart, name it in the fit's {option('batch_key')}."
        )
