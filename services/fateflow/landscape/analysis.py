"""Everything that is measured once the clusters and their lineage stand."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fateflow.core.counts import spread_evenly
from fateflow.core.progress import Listener
from fateflow.landscape import lag
from fateflow.landscape.experiment import Experiment
from fateflow.landscape.genes import FLAGGED_SHARE, cells_by_cluster, group_means, transition_genes, uncertain_shares
from fateflow.landscape.markers import lineage_genes
from fateflow.landscape.network import Network, gene_network
from fateflow.landscape.placement import GeneNll, Placement, place_cells
from fateflow.landscape.profiles import (
    LOG_LEVELS,
    Profile,
    cells_along,
    expression_level,
    gene_windows,
    level_slope,
    path_profile,
    residuals,
)
from fateflow.landscape.structure import Structure
from fateflow.landscape.surface import Surface, fit_surface, principal_plane

TRANSITION_SHARE, DROPLET_TRANSITION_SHARE = 0.5, 0.25
MOST_TERMS_HELD = 50_000_000  # Of cells x genes. More are worked out anew in each of three passes.


@dataclass(frozen=True)
class Measure:
    """One way to state each cell's uncertainty, in bits."""

    values: np.ndarray
    pseudotime: np.ndarray | None
    profiles: list[Profile]  # One for each path.
    along: list[np.ndarray]  # Each path's cells, in order.


class GeneProfiles(NamedTuple):
    """Means in windows along one path."""

    pseudotime: np.ndarray  # (windows,)
    clusters: np.ndarray  # (windows,) the commonest
    nll: np.ndarray  # (windows, genes)
    level: np.ndarray  # (windows, genes)


@dataclass(frozen=True)
class PathLag:
    path: list[int]
    speed: Profile
    cells: lag.Lags  # Two series: the speed against the raw NLL, and against the controlled.
    peaks: np.ndarray  # The lag between the peaks, and its interval.
    genes: lag.Lags

    def curves(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The lags that were tried, and the correlation at each."""
        return {
            "raw": (self.cells.shifts, self.cells.curves[:, 0]),
            "controlled": (self.cells.shifts, self.cells.curves[:, 1]),
            "mean_of_genes": (self.genes.shifts, np.ma.masked_invalid(self.genes.curves).mean(axis=1).filled(np.nan)),
        }


@dataclass(frozen=True)
class Analysis:
    experiment: Experiment
    structure: Structure
    placement: Placement
    level: np.ndarray  # (cells,) expression level
    measures: dict[str, Measure]  # "raw", "controlled" and "empirical"
    plane: np.ndarray  # (cells, 2)
    surfaces: dict[str, Surface]  # "raw" and "controlled"
    transition_genes: list[tuple[np.ndarray, np.ndarray]]  # For each edge, the genes and their scores.
    lineage_genes: dict[int, pd.Series]  # For each end, the scores of its markers, by name.
    gene_profiles: list[GeneProfiles]  # One for each path.
    gene_nll: np.ndarray  # (clusters, genes) means
    uncertain_share: np.ndarray  # (clusters, genes)
    networks: dict[int, Network]  # By cluster, for those with flagged genes that STRING knows.
    speed: np.ndarray | None  # (cells,)
    lags: list[PathLag]

    @property
    def flagged(self) -> np.ndarray:
        return self.uncertain_share >= FLAGGED_SHARE

    @functools.cached_property
    def centres(self) -> dict[str, np.ndarray]:
        """For each surface, (clusters, 3) where the clusters' median cells stand on it."""
        labels = self.structure.labels
        floor = np.array([np.median(self.plane[labels == at], axis=0) for at in range(labels.max() + 1)])
        return {name: np.column_stack([floor, surface.at(floor)]) for name, surface in self.surfaces.items()}


def analyse(experiment: Experiment, structure: Structure, listener: Listener) -> Analysis:
    settings, counts, labels = experiment.settings, experiment.selection.counts, structure.labels
    fit, tree = structure.fit, structure.tree
    placement = place_cells(counts, labels, fit.log_p(), tree.edges)
    empirical = place_cells(counts, labels, fit.log_frequency(), tree.edges)
    level = expression_level(counts)
    measures = {
        "raw": _measure(placement.nll, placement, experiment, structure),
        "controlled": _measure(residuals(placement.nll, level), placement, experiment, structure),
        "empirical": _measure(empirical.nll, empirical, experiment, structure),
    }
    plane = principal_plane(counts) if experiment.embedding is None else experiment.embedding
    terms = GeneNll(placement, counts, fit.log_p())
    gene_nll = terms[:] if counts.size <= MOST_TERMS_HELD else terms
    cluster_nll, gene_profiles = _gene_means(measures["raw"], labels, gene_nll, counts)
    shares = uncertain_shares(gene_nll, labels, settings.threshold_sds, settings.threshold_scope)
    share_of_loss = DROPLET_TRANSITION_SHARE if settings.droplet else TRANSITION_SHARE
    speed = experiment.motion.speed if experiment.motion else None
    return Analysis(
        experiment,
        structure,
        placement,
        level,
        measures,
        plane,
        surfaces={name: fit_surface(plane, measures[name].values) for name in ("raw", "controlled")},
        transition_genes=[transition_genes(fit, edge, share_of_loss) for edge in tree.edges],
        lineage_genes=lineage_genes(experiment, labels, tree.paths()) if tree.roots else {},
        gene_profiles=gene_profiles,
        gene_nll=cluster_nll,
        uncertain_share=shares,
        networks=_networks(experiment, shares >= FLAGGED_SHARE),
        speed=speed,
        lags=_lags(experiment, structure, measures, speed, gene_nll, level, listener),
    )


def _measure(values: np.ndarray, placement: Placement, experiment: Experiment, structure: Structure) -> Measure:
    if structure.tree.pseudotime is None:
        return Measure(values, None, [], [])
    pseudotime, labels = placement.pseudotime(structure.tree.pseudotime), structure.labels
    along = [cells_along(path, labels, pseudotime, experiment.capture_time) for path in structure.tree.paths()]
    return Measure(values, pseudotime, [path_profile(values[at], pseudotime[at], labels[at]) for at in along], along)


def _gene_means(
    raw: Measure, labels: np.ndarray, gene_nll: GeneNll | np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, list[GeneProfiles]]:
    """Of the clusters, and along each path."""
    by_path = [cells_by_cluster(labels), *map(gene_windows, raw.along)]
    groups, ends = [cells for each in by_path for cells in each], np.cumsum([len(each) for each in by_path])[:-1]
    clusters, *nll = np.split(group_means(gene_nll.__getitem__, groups, len(labels)), ends)
    if (pseudotime := raw.pseudotime) is None:
        return clusters, []
    _, *level = np.split(group_means(lambda some: LOG_LEVELS[counts[some]], groups, len(labels)), ends)
    when = ([pseudotime[cells].mean() for cells in windows] for windows in by_path[1:])
    commonest = ([np.bincount(labels[cells]).argmax() for cells in windows] for windows in by_path[1:])
    return clusters, [GeneProfiles(*map(np.array, parts)) for parts in zip(when, commonest, nll, level, strict=True)]


def _networks(experiment: Experiment, flagged: np.ndarray) -> dict[int, Network]:
    if (known := experiment.interactions) is None:
        return {}
    rng = np.random.default_rng([experiment.settings.seed, 3])
    return {at: gene_network(known, genes, rng) for at, genes in enumerate(flagged) if (genes & known.matched).any()}


def _lags(
    experiment: Experiment,
    structure: Structure,
    measures: dict[str, Measure],
    speed: np.ndarray | None,
    gene_nll: GeneNll | np.ndarray,
    level: np.ndarray,
    listener: Listener,
) -> list[PathLag]:
    pseudotime, labels, paths = measures["raw"].pseudotime, structure.labels, structure.tree.paths()
    if not (motion := experiment.motion) or speed is None or pseudotime is None:
        return []
    # The resamples stand in for a sum over all possible ones. They take no seed, so that no verdict turns on it.
    rng, slope, found = np.random.default_rng(0), level_slope(measures["raw"].values, level), []
    nll = np.column_stack([measures["raw"].values, measures["controlled"].values])
    for done, (path, cells) in enumerate(zip(paths, measures["raw"].along, strict=True)):
        listener.progress("Measuring lags", done, len(paths))
        if len(cells := cells[motion.known[cells]]) >= lag.LEAST_CELLS:
            profile = path_profile(speed[cells], pseudotime[cells], labels[cells])
            some = spread_evenly(cells, lag.SUMMED_CELLS)
            terms = [own := gene_nll[some], own - slope * LOG_LEVELS[experiment.selection.counts[some]]]
            whole = lag.summed_lags(speed[cells], nll[cells], lag.redrawn_lags(motion.of(some), terms, rng))
            peaks = lag.peak_lag(speed[cells], nll[cells, 0], pseudotime[cells], rng)
            genes = lag.measure_lags(motion.of(cells), gene_nll[cells], rng, lag.GENE_STEPS)
            found.append(PathLag(path, profile, whole, peaks, genes))
    listener.progress("Measuring lags", len(paths), len(paths))
    return found
