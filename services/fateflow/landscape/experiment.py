"""From a source to checked input. Whatever can be refused is refused here, before the slow work."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.columns import as_labels, as_times, is_blank, require_column
from fateflow.core.messages import listing
from fateflow.core.palette import cluster_colours
from fateflow.errors import InputError
from fateflow.landscape.data_types import expression_values
from fateflow.landscape.matching import Pairs, pair_with_fit, pair_with_itself
from fateflow.landscape.network import Interactions, StringTables, interactions_among
from fateflow.landscape.roots import Root, find_root, given_edges, root_options
from fateflow.landscape.scaling import Expression, drop_silent
from fateflow.landscape.selection import Selection, select_genes
from fateflow.landscape.source import Source, find_name
from fateflow.landscape.velocity import Motion, VelocityFit
from fateflow.settings.spelling import option
from fateflow.settings.uncertainty import MOST_CLUSTERS, UncertaintySettings

logger = logging.getLogger(__name__)

LEAST_CELLS, LEAST_GENES = 20, 3
CELLS_PER_CLUSTER = 5
TOP_GENES, TOP_GENES_WITH_FIT = 300, 500
DATE = re.compile(r"\d{1,2}[-. ](Mar|Sept?|Oct|Dec)|\d{4}-\d\d-\d\d.*", re.I)

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Experiment:
    """Arrays are for the cells and genes that were kept."""

    settings: UncertaintySettings
    shape_read: tuple[int, int]
    rows: np.ndarray  # (cells,) their positions in the source
    cells: pd.Index
    genes: pd.Index
    selection: Selection
    expressed: Expression  # Every gene that is not silent, analysed or not.
    table_genes: pd.Index  # The names of its table's columns.
    clusters: pd.Categorical | None  # None where they have to be found.
    cluster_key: str | None
    colours: dict[str, str]  # Of the given clusters.
    capture_time: np.ndarray | None
    time_key: str | None
    root: Root | None
    embedding: np.ndarray | None
    interactions: Interactions | None
    fit: VelocityFit | None
    fit_edges: list[tuple[str, str]]  # Its transitions, if the clusters are its own.
    motion: Motion | None
    cycling: np.ndarray  # (cells,) whether the fit has them in a cycle
    islands: np.ndarray  # (cells,) whether it has them apart from every start


def checked_experiment(
    source: Source, fit: VelocityFit | None, string: StringTables | None, settings: UncertaintySettings, warn: Warn
) -> Experiment:
    _check_names(source, warn)
    kept = _expressed(source, settings, warn, are_cells=bool(fit or _cluster_key(source, settings, None)))
    expressed, pairs, fit_clusters = kept.genes, None, None
    if fit:
        pairs = pair_with_itself(source, fit) if source.borrowed else pair_with_fit(source, fit)
        source, kept = _joined(source, kept, fit, pairs, settings, warn)
    if cluster_key := _cluster_key(source, settings, fit):
        kept = _without(kept, is_blank(source.obs[cluster_key]), f"have no '{cluster_key}'", warn)
    if fit or cluster_key:
        kept = kept.of_genes(kept.cells_per_gene() > 0)
        _require_enough(kept, source, "with a cluster and, where there is a fit, a velocity")

    obs = source.obs.iloc[kept.cells]
    clusters = as_labels(obs[cluster_key]) if cluster_key else None
    _require_cells_for_clusters(clusters, cluster_key, len(obs), source.name, settings)
    time_key, capture_time = _capture_times(source, obs, settings, warn, has_root=settings.names_a_root or bool(fit))
    if fit and pairs:
        fit_clusters = fit.clusters[pairs.cells[kept.cells]]
    root = find_root(source, kept, clusters, settings, fit, fit_clusters)
    if capture_time is None and not root and not fit and settings.clusters != 1:
        raise InputError(
            f"Nothing says where the process in {source.name} starts. Give capture times ({option('time_key')}; its "
            f"other columns: {listing(obs.columns)}), or one of {root_options()}."
        )
    if clusters is not None or settings.clusters:
        numbers = [str(number + 1) for number in range(settings.clusters or 0)]
        given_edges(settings.edge, numbers if clusters is None else list(clusters.categories))
    embedding = _embedding(source, kept, settings.embedding)
    fit_edges = fit.transitions if fit and _same_labels(clusters, fit_clusters) else []
    if clusters is not None:
        settings.warn_of_idle(("clustering", "clustering_runs", "clustering_seeds"), "the clusters are given", warn)
    if not fit_edges:
        settings.warn_of_idle(("ignore_fit_edges",), "no fit joins these clusters", warn)

    selection = _selection(kept, settings, has_fit=bool(fit))
    logger.info("Analysing %s cells and %s genes.", f"{len(obs):,}", f"{len(selection.genes):,}")
    return Experiment(
        settings=settings,
        shape_read=source.values.shape,
        rows=kept.cells,
        cells=source.cells[kept.cells],
        genes=source.genes[selection.genes],
        selection=selection,
        expressed=replace(kept, genes=expressed),
        table_genes=source.genes,
        clusters=clusters,
        cluster_key=cluster_key,
        colours=_colours(source, fit, cluster_key),
        capture_time=capture_time,
        time_key=time_key,
        root=root,
        embedding=embedding,
        interactions=interactions_among(source.var.iloc[selection.genes], string) if string else None,
        fit=fit,
        fit_edges=fit_edges,
        motion=fit.motion(pairs.cells[kept.cells], pairs.genes[selection.genes]) if fit and pairs else None,
        cycling=fit.cycling[pairs.cells[kept.cells]] if fit and pairs else np.zeros(len(obs), bool),
        islands=fit.islands[pairs.cells[kept.cells]] if fit and pairs else np.zeros(len(obs), bool),
    )


def _check_names(source: Source, warn: Warn) -> None:
    _require_enough(Expression.whole(source.values), source, "that hold numbers")
    for kind, names in (("cells", source.obs.index), ("genes", source.var.index)):
        if names.has_duplicates:
            repeated = listing(names[names.duplicated()].unique(), 3)
            warn(f"Some {kind} of {source.name} share a name ({repeated}). They are kept apart as NAME, NAME-1, ...")
    if dates := [gene for gene in source.genes if DATE.fullmatch(gene)]:
        warn(f"A spreadsheet seems to have turned genes' names into dates: {listing(dates)}.")


def _expressed(source: Source, settings: UncertaintySettings, warn: Warn, *, are_cells: bool) -> Expression:
    """Rows that were fitted or labelled `are_cells`, however small."""
    whole = Expression.whole(expression_values(source, settings, warn))
    per_cell = settings.max_silent_per_cell or (1 if are_cells else None)
    kept = drop_silent(whole, per_gene=settings.max_silent_per_gene, per_cell=per_cell, droplet=settings.droplet)
    _require_enough(kept, source, "after the silent ones are dropped")
    if lost := len(whole.cells) - len(kept.cells):
        warn(f"{lost:,} cells have too few detected genes, and are left out. {option('max_silent_per_cell')} decides.")
    return kept.at_median_depth() if settings.droplet else kept


def _joined(
    source: Source, kept: Expression, fit: VelocityFit, pairs: Pairs, settings: UncertaintySettings, warn: Warn
) -> tuple[Source, Expression]:
    """The source with the fit's columns, and the cells and genes that both hold."""
    kept = _without(kept, pairs.cells < 0, "are not in the fit", warn)
    kept = _without(kept, fit.outliers[pairs.cells], "lie on no lineage of the fit", warn)
    theirs = fit.data.obs.reset_index(drop=True).reindex(pairs.cells).rename(columns=str)
    replaced = None if settings.cluster_key else fit.cluster_key
    added = {column: theirs[column].array for column in theirs if column == replaced or column not in source.obs}
    embedding = source.embedding
    if embedding is None and fit.embedding is not None:
        embedding = fit.embedding[pairs.cells]
    source = replace(source, obs=source.obs.assign(**added), embedding=embedding)
    return source, kept.of_genes(pairs.genes[kept.genes] >= 0)


def _without(kept: Expression, unwanted: np.ndarray, reason: str, warn: Warn) -> Expression:
    """`unwanted` marks cells of the whole source."""
    if lost := np.count_nonzero(unwanted[kept.cells]):
        warn(f"{lost:,} cells {reason}, and are left out.")
    return kept.of_cells(~unwanted[kept.cells])


def _colours(source: Source, fit: VelocityFit | None, key: str | None) -> dict[str, str]:
    """A cluster of the fit keeps the colour that it has in the fit's figures."""
    if key is None:
        return {}
    labels = AnnData(obs=pd.DataFrame({key: source.obs[key].array}).rename(index=str), uns=source.colours)
    return cluster_colours(labels, key) | (cluster_colours(fit.data, key) if fit else {})


def _same_labels(ours: pd.Categorical | None, theirs: pd.Categorical | None) -> bool:
    return ours is not None and theirs is not None and np.array_equal(np.asarray(ours, str), np.asarray(theirs, str))


def _selection(kept: Expression, settings: UncertaintySettings, *, has_fit: bool) -> Selection:
    top = settings.top_genes or (TOP_GENES_WITH_FIT if has_fit else TOP_GENES)
    dropout = settings.dropout == "on" or (settings.dropout == "auto" and settings.droplet)
    selection = select_genes(kept, settings.data_type, top, dropout=dropout)
    if (genes := len(selection.genes)) < LEAST_GENES:
        raise InputError(f"{option('top_genes')} {top:g} keeps {genes} of the genes. Keep at least {LEAST_GENES}.")
    return selection


def _require_enough(expression: Expression, source: Source, which: str) -> None:
    cells, genes = len(expression.cells), len(expression.genes)
    if cells < LEAST_CELLS or genes < LEAST_GENES:
        raise InputError(
            f"{source.name} has {cells:,} cells and {genes:,} genes {which}, where {LEAST_CELLS} and {LEAST_GENES} are "
            f"needed. Check {option('data_type')}, the limits on silent cells and genes, and which way round it is."
        )


def _column_name(source: Source, key: str, setting: str) -> str:
    found = find_name(key, source.obs.columns) or key
    require_column(source.obs, found, option(setting), source.name)
    return found


def _cluster_key(source: Source, settings: UncertaintySettings, fit: VelocityFit | None) -> str | None:
    if settings.cluster_key:
        return _column_name(source, settings.cluster_key, "cluster_key")
    if settings.clusters:
        return None
    key = fit.cluster_key if fit else find_name("clusters", source.obs.columns)
    return None if key is None or is_blank(source.obs[key]).all() else key


def _require_cells_for_clusters(
    clusters: pd.Categorical | None, key: str | None, cells: int, name: str, settings: UncertaintySettings
) -> None:
    most = min(MOST_CLUSTERS, cells // CELLS_PER_CLUSTER)
    if clusters is not None and len(clusters.categories) > most:
        raise InputError(
            f"{name}: the column '{key}' has {len(clusters.categories):,} values, and {cells:,} cells allow at most "
            f"{most} clusters. Choose another with {option('cluster_key')}, or give {option('clusters')}."
        )
    if (settings.clusters or 0) > most:
        raise InputError(
            f"{option('clusters')} {settings.clusters}: the {cells:,} cells of {name} allow at most {most}."
        )


def _capture_times(
    source: Source, obs: pd.DataFrame, settings: UncertaintySettings, warn: Warn, *, has_root: bool
) -> tuple[str | None, np.ndarray | None]:
    key = _column_name(source, settings.time_key, "time_key") if settings.time_key else None
    if key is None and has_root and source.time_key:
        logger.info("The column '%s' is not used, unless %s names it.", source.time_key, option("time_key"))
    key = key or (None if has_root else source.time_key)
    if key is None or (has_root and obs[key].nunique(dropna=False) == 1):
        settings.warn_of_idle(("time_key",), f"the column '{key}' has one value", warn)
        return None, None
    where = f"{option('time_key')}: the column '{key}' of {source.name}"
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
            f"{option('embedding')}: {source.name} has no obsm['{key}'] with two finite coordinates for every cell. "
            "Name another, or leave the option out."
        )
    return source.embedding[kept.cells]
