"""From the files to checked input. Whatever can be refused is refused here, before the slow work."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from fateflow.core.columns import as_labels, as_times, require_column
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.expression import read_h5ad
from fateflow.io.expression_table import read_table
from fateflow.io.string_db import read_interactions
from fateflow.landscape.data_types import expression_values
from fateflow.landscape.matching import match_fit
from fateflow.landscape.network import Interactions
from fateflow.landscape.roots import Root, find_root, given_edges
from fateflow.landscape.scaling import Expression, drop_silent
from fateflow.landscape.selection import Selection, select_genes
from fateflow.landscape.source import Source, find_name
from fateflow.landscape.velocity import Fit, read_fit
from fateflow.rpc.job import Input
from fateflow.settings.uncertainty import MOST_CLUSTERS, UncertaintySettings

logger = logging.getLogger(__name__)

LEAST_CELLS, LEAST_GENES = 20, 3
CELLS_PER_CLUSTER = 5
TOP_GENES, TOP_GENES_WITH_FIT = 300, 500
DATE = re.compile(r"\d{1,2}[-. ](Mar|Sept?|Oct|Dec)|\d{4}-\d\d-\d\d.*", re.I)

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Problem:
    """Arrays are for the cells and genes that were kept."""

    settings: UncertaintySettings
    shape_read: tuple[int, int]
    cells: pd.Index
    genes: pd.Index
    selection: Selection
    clusters: pd.Categorical | None  # None where they have to be found.
    cluster_key: str | None
    capture_time: np.ndarray | None
    time_key: str | None
    root: Root | None
    embedding: np.ndarray | None
    interactions: Interactions | None
    fit: Fit | None
    velocity: np.ndarray | None  # (cells, genes) absolute values


def read_problem(inputs: Mapping[str, Input], settings: UncertaintySettings, warn: Warn) -> Problem:
    if ("string_links" in inputs) != ("string_info" in inputs):
        raise InputError("The network needs both of STRING's files. Give --string-links and --string-info.")
    source = _read_source(inputs["expression"], settings, warn)
    fit = read_fit(file.path, file.name, settings.embedding) if (file := inputs.get("velocity")) else None
    whole = Expression.whole(expression_values(source, settings.data_type, check=not settings.skip_type_check))
    per_cell = settings.max_silent_per_cell or (1 if fit else None)  # A fit's cells have passed their QC.
    kept = drop_silent(whole, per_gene=settings.max_silent_per_gene, per_cell=per_cell, droplet=settings.droplet)
    _require_enough(kept, source, "after the silent ones are dropped")
    if settings.droplet:
        kept = kept.at_median_depth()
    if fit:
        source, kept, fit_cell, fit_gene = match_fit(source, kept, fit, warn)
    cluster_key = _cluster_key(source, settings, fit)
    if cluster_key and (unlabelled := source.annotations[cluster_key].isna().to_numpy()[kept.cells]).any():
        warn(f"{unlabelled.sum():,} cells have no '{cluster_key}', and are left out.")
        kept = kept.of_cells(~unlabelled)
    if fit or cluster_key:
        kept = kept.of_genes(kept.cells_per_gene() > 0)
        _require_enough(kept, source, "with a cluster and, where there is a fit, a velocity")

    obs = source.annotations.iloc[kept.cells]
    clusters = as_labels(obs[cluster_key]) if cluster_key else None
    _require_cells_for_clusters(clusters, cluster_key, len(obs), source.name, settings)
    time_key, capture_time = _capture_times(source, obs, settings, has_root=settings.names_a_root or bool(fit))
    fit_clusters = fit.clusters[fit_cell[kept.cells]] if fit else None
    root = find_root(source, kept, clusters, settings, fit, fit_clusters, warn)
    if capture_time is None and not root and not fit and settings.clusters != 1:
        raise InputError(
            f"Nothing says where the process in {source.name} starts. Give capture times (--time-key; its other "
            f"columns: {listing(obs.columns)}), or one of --root, --root-cell, --early-marker and --late-marker."
        )
    if clusters is not None or settings.clusters:
        numbers = [str(number + 1) for number in range(settings.clusters or 0)]
        given_edges(settings.edge, numbers if clusters is None else list(clusters.categories))
    embedding = _embedding(source, kept, settings.embedding)

    top = settings.top_genes or (TOP_GENES_WITH_FIT if fit else TOP_GENES)
    dropout = settings.dropout == "on" or (settings.dropout == "auto" and settings.droplet)
    selection = select_genes(kept, settings.data_type, top, dropout=dropout)
    genes = source.genes[selection.genes]
    if len(genes) < LEAST_GENES:
        raise InputError(f"--top-genes {top:g} keeps {len(genes)} of the genes. Keep at least {LEAST_GENES}.")
    logger.info("Analysing %s cells and %s genes.", f"{len(obs):,}", f"{len(genes):,}")
    interactions = (
        read_interactions(inputs["string_links"], inputs["string_info"], genes) if "string_links" in inputs else None
    )
    velocity = fit.absolute_velocity(fit_cell[kept.cells], fit_gene[selection.genes]) if fit else None
    return Problem(
        *(settings, source.values.shape, obs.index, genes, selection, clusters, cluster_key, capture_time, time_key),
        *(root, embedding, interactions, fit, velocity),
    )


def _read_source(file: Input, settings: UncertaintySettings, warn: Warn) -> Source:
    read = read_h5ad if file.name.lower().endswith(".h5ad") else read_table
    source = read(file.path, file.name, settings)
    _require_enough(Expression.whole(source.values), source, "that hold numbers")
    for kind, names in (("cells", source.annotations.index), ("genes", source.genes)):
        if names.has_duplicates:
            repeated = listing(names[names.duplicated()].unique(), 3)
            warn(f"Some {kind} of {file.name} share a name ({repeated}). They are kept apart as NAME, NAME-1, ...")
    if dates := [gene for gene in source.genes if DATE.fullmatch(gene)]:
        warn(f"A spreadsheet seems to have turned genes' names into dates: {listing(dates)}.")
    annotations = source.annotations.set_axis(make_index_unique(source.annotations.index))
    return replace(source, genes=make_index_unique(source.genes), annotations=annotations)


def _require_enough(expression: Expression, source: Source, which: str) -> None:
    cells, genes = len(expression.cells), len(expression.genes)
    if cells < LEAST_CELLS or genes < LEAST_GENES:
        raise InputError(
            f"{source.name} has {cells:,} cells and {genes:,} genes {which}, where {LEAST_CELLS} and {LEAST_GENES} are "
            "needed. Check --data-type, the --max-silent options and, for a table, --genes-in-rows."
        )


def _column_name(source: Source, key: str, option: str) -> str:
    found = find_name(key, source.annotations.columns) or key
    require_column(source.annotations, found, option, source.name)
    return found


def _cluster_key(source: Source, settings: UncertaintySettings, fit: Fit | None) -> str | None:
    if settings.cluster_key:
        return _column_name(source, settings.cluster_key, "--cluster-key")
    if settings.clusters:
        return None
    return fit.cluster_key if fit else find_name("clusters", source.annotations.columns)


def _require_cells_for_clusters(
    clusters: pd.Categorical | None, key: str | None, cells: int, name: str, settings: UncertaintySettings
) -> None:
    most = min(MOST_CLUSTERS, cells // CELLS_PER_CLUSTER)
    if clusters is not None and len(clusters.categories) > most:
        raise InputError(
            f"{name}: the column '{key}' has {len(clusters.categories):,} values, and {cells:,} cells allow at most "
            f"{most} clusters. Choose another with --cluster-key, or give --clusters."
        )
    if (settings.clusters or 0) > most:
        raise InputError(f"--clusters {settings.clusters}: the {cells:,} cells of {name} allow at most {most}.")


def _capture_times(
    source: Source, obs: pd.DataFrame, settings: UncertaintySettings, *, has_root: bool
) -> tuple[str | None, np.ndarray | None]:
    key = _column_name(source, settings.time_key, "--time-key") if settings.time_key else None
    key = key or (None if has_root else source.time_key)
    if key is None or (has_root and obs[key].nunique(dropna=False) == 1):
        return None, None
    where = f"--time-key: the column '{key}' of {source.name}"
    times = as_times(obs[key], where)
    if 2 * len(np.unique(times)) > len(times) or not np.isfinite(times).all():
        raise InputError(
            f"{where} has {len(np.unique(times)):,} values among {len(times):,} cells, so it does not hold times of "
            "capture. Group it into stages, or name a root instead."
        )
    logger.info("Capture times: the column '%s'.", key)
    return key, times


def _embedding(source: Source, kept: Expression, key: str | None) -> np.ndarray | None:
    if key is None:
        return None
    if source.embedding is None or source.embedding.shape[1] < 2 or not np.isfinite(source.embedding[kept.cells]).all():
        raise InputError(
            f"--embedding: {source.name} has no obsm['{key}'] with two finite coordinates for every cell. "
            "Name another, or leave the option out."
        )
    return source.embedding[kept.cells]
