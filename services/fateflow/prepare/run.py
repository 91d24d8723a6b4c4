"""The steps of `prepare`, in order."""

import logging
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.annotations import Annotations, read_annotations
from fateflow.io.outputs import refuse_to_replace, staged_output
from fateflow.io.paths import PathLike
from fateflow.io.provenance import file_digest, write_summary
from fateflow.io.safe_csv import write_table
from fateflow.prepare.readers import Source
from fateflow.qc.clusters import as_clusters, find_cluster_column, in_chosen_clusters
from fateflow.qc.drop_log import Ledger
from fateflow.qc.genes import display_names, mark_named_genes
from fateflow.qc.matching import join_annotations
from fateflow.qc.merge import merge_libraries
from fateflow.qc.samples import load_library
from fateflow.qc.subset import cut_down, gene_sums
from fateflow.qc.summary import AsRead, require_enough, summarise
from fateflow.settings.prepare import PrepareSettings

logger = logging.getLogger(__name__)

COUNTS_FILE = "counts.h5ad"
LIBRARIES = ("anndata", "igraph", "numpy", "pandas", "scikit-learn", "scipy")


def prepare(
    counts: PathLike | Iterable[PathLike], out: PathLike, *, annotations: PathLike | None = None, **options: Any
) -> AnnData:
    """Turn one or more inputs of counts into clean, clustered cells, write them to `out`, and return them.

    Parameters
    ----------
    counts
        h5ad or loom files, or folders written by STARsolo, alevin-fry or kb-python.
    out
        Folder for `counts.h5ad`, `summary.json`, `markers.csv`, `dropped_cells.csv` and `dropped_genes.csv`.
    annotations
        An annotated h5ad, or a table with a row per cell. Cells that it does not list are dropped.
    options
        Fields of `PrepareSettings`, such as `keep_clusters=["Ductal", "Beta"]`.
    """
    settings, ledger = PrepareSettings.checked(options), Ledger()
    sources = [Source.locate(Path(path)) for path in ([counts] if isinstance(counts, str | os.PathLike) else counts)]
    annotation_files = [Path(annotations)] if annotations else []
    inputs = [source.path for source in sources] + annotation_files
    refuse_to_replace(inputs, [Path(out) / COUNTS_FILE])
    with staged_output(Path(out), protect=inputs) as folder:
        annotated = read_annotations(Path(annotations), settings, ledger) if annotations else None
        cells, as_read = _read(sources, settings, ledger)
        results: dict[str, Any] = {"annotations": None}
        if annotated:
            cells, results["annotations"] = join_annotations(cells, annotated, ledger)
        _check_sample_key(cells, annotated, settings)
        results["cluster_key"] = key = _adopt_clusters(cells, annotated, len(sources), settings, ledger)
        results["cluster_source"] = cells.uns["cluster_source"] = "user" if key else "fateflow"
        if key:
            in_chosen_clusters(cells.obs["clusters"], settings.keep_clusters)  # Refuses an unknown label at once.
        require_enough(cells, as_read, settings.min_shared_counts, ledger)

        # Imported only now, so that bad input is refused before scikit-learn and igraph load.
        from fateflow.qc.cleaning import clean_and_embed
        from fateflow.qc.markers import find_markers

        with threadpool_limits(settings.thread_count):
            cells = clean_and_embed(cells, key is not None, as_read, settings, ledger)
        cells = _finish(cells, settings, ledger)
        results["genes_with_enough_counts"] = require_enough(cells, as_read, settings.min_shared_counts, ledger)
        results = summarise(cells, as_read, ledger) | results

        cells.write_h5ad(folder / COUNTS_FILE)
        write_table(find_markers(cells), folder / "markers.csv")
        write_table(ledger.dropped_cells(), folder / "dropped_cells.csv")
        write_table(ledger.dropped_genes(), folder / "dropped_genes.csv")
        digests = {name: digest for source in sources for name, digest in source.digests().items()}
        write_summary(
            folder,
            step="prepare",
            settings=settings,
            inputs=digests | {str(path): file_digest(path) for path in annotation_files},
            libraries=LIBRARIES,
            warnings=ledger.warnings,
            results=results,
        )
    logger.info(
        "Kept %s cells in %d clusters, and %s genes: %s",
        *(f"{cells.n_obs:,}", len(results["clusters"]), f"{cells.n_vars:,}", Path(out) / COUNTS_FILE),
    )
    return cells


def _read(sources: Sequence[Source], settings: PrepareSettings, ledger: Ledger) -> tuple[AnnData, AsRead]:
    if not sources:
        raise InputError("No counts were given. Name at least one file or folder.")
    names = settings.sample_name or [None] * len(sources)
    if len(names) != len(sources):
        raise InputError(f"{len(sources)} inputs but {len(names)} --sample-name. Give one for each input, in order.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Observation names are not unique")  # Samples may share barcodes.
        libraries = [load_library(source, name, settings, ledger) for source, name in zip(sources, names, strict=True)]
        as_read = {sample: read for library in libraries for sample, read in library.as_read.items()}
        return merge_libraries(libraries, ledger), as_read


def _check_sample_key(cells: AnnData, annotated: Annotations | None, settings: PrepareSettings) -> None:
    if settings.sample_key and settings.sample_key not in cells.obs:
        raise InputError(
            f"--sample-key: the counts{' and annotations' * bool(annotated)} have no column '{settings.sample_key}' "
            f"(found: {listing(cells.obs)})."
        )


def _adopt_clusters(
    cells: AnnData, annotated: Annotations | None, inputs: int, settings: PrepareSettings, ledger: Ledger
) -> str | None:
    """Put the user's clusters into `obs["clusters"]`, and return the column that they came from."""
    obs = cells.obs
    key = find_cluster_column(obs.filter(annotated.table.columns), settings.cluster_key) if annotated else None
    if key is None:
        key = find_cluster_column(obs, settings.cluster_key)
        if key and inputs > 1 and not settings.cluster_key and obs[key].dropna().astype(str).str.match(r"\d").all():
            ledger.warn(
                f"'{key}' holds numbers, which need not mean the same in each input, so the cells were clustered "
                f"anew. To use it all the same, give --cluster-key {key}."
            )
            key = None
    if settings.cluster_key and key is None:
        raise InputError(f"--cluster-key: the cells have no column '{settings.cluster_key}' (found: {listing(obs)}).")
    if key != "clusters" and "clusters" in obs:
        obs["input_clusters"] = obs.pop("clusters")
    if key:
        logger.info("Using your clusters, from '%s'.", key)
        obs["clusters"] = as_clusters(obs[key], ledger)
    return key


def _finish(cells: AnnData, settings: PrepareSettings, ledger: Ledger) -> AnnData:
    """Drop the genes with no counts, name the rest, and leave only what an h5ad can hold."""
    expressed = gene_sums(cells.layers["spliced"]) + gene_sums(cells.layers["unspliced"]) > 0
    ledger.drop_genes(cells.var[~expressed], "no_counts")
    cells = cut_down(cells, expressed, genes=True)
    cells.var["keep"] = mark_named_genes(cells.var, settings.keep_genes, ledger)
    cells.var_names = display_names(cells.var)
    cells.obs["sample"] = pd.Categorical(cells.obs["sample"], cells.obs["sample"].unique())
    for key in list(cells.varm):
        cells.varm[key] = cells.varm[key].filter(cells.obs["sample"].cat.categories)
        if cells.varm[key].empty:
            del cells.varm[key]
    obs = cells.obs.rename(columns=lambda name: name.replace("/", "_"))  # HDF5 reads a slash as a folder.
    for name in obs.select_dtypes(["object", "string"]).columns.drop("barcode"):
        obs[name] = pd.Categorical(obs[name].astype(str).where(obs[name].notna()))
    cells.obs = obs
    return cells
