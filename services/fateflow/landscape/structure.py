"""The clusters and their lineage, and how stable both are."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fateflow.errors import InputError
from fateflow.landscape.agreement import adjusted_rand_index, matched_edges
from fateflow.landscape.cluster_tree import Edge, Lineage, Timeline, spanning_edges
from fateflow.landscape.clustering import Search
from fateflow.landscape.consensus import eigengap_candidates
from fateflow.landscape.experiment import CELLS_PER_CLUSTER, Problem, Warn
from fateflow.landscape.likelihood import ClusterFit, level_histograms
from fateflow.landscape.roots import given_edges
from fateflow.landscape.support import edge_support, tree_of_cells

logger = logging.getLogger(__name__)

RUNS, DROPLET_RUNS = 50, 20
EIGENGAP_CLUSTERS, DROPLET_EIGENGAP_CLUSTERS = 12, 50

Report = Callable[[str, int, int], None]  # Takes a stage, its steps done, and all its steps.


@dataclass(frozen=True)
class OtherSeed:
    seed: int
    ari: float
    edges: list[Edge]  # Sorted pairs of our clusters.


@dataclass(frozen=True)
class Structure:
    names: list[str]
    labels: np.ndarray
    fit: ClusterFit
    distances: np.ndarray
    stages: np.ndarray | None
    lineage: Lineage
    ordered_by: str | None  # "time_key", or what gave the root.
    set_edges: dict[Edge, str]  # The sorted pairs that come from the "user" or the "fit".
    support: dict[Edge, float]  # By sorted pair, for edges that are not in the tree too.
    method: str  # "given", or the clustering's.
    spectrum: np.ndarray | None
    other_seeds: list[OtherSeed]

    def path_name(self, path: list[int]) -> str:
        return " > ".join(self.names[cluster] for cluster in path)


def find_structure(problem: Problem, report: Report, warn: Warn) -> Structure:
    settings, counts, grid = problem.settings, problem.selection.counts, problem.selection.grid
    search, spectrum, wanted = _search(problem), None, settings.clusters or 0
    if problem.clusters is not None:
        labels, names = problem.clusters.codes.astype(np.int64), list(problem.clusters.categories)
    else:
        if not wanted:
            spectrum = _spectrum(problem, search, report)
            candidates = eigengap_candidates(spectrum)
            wanted = max(candidates)
            logger.info("The eigengap suggests %d clusters, of %s. --clusters overrides it.", wanted, candidates)
        labels = search.cluster(wanted, np.random.default_rng(settings.seed), functools.partial(report, "Clustering"))
        names = [str(number + 1) for number in range(labels.max() + 1)]
        if len(names) < wanted:
            warn(f"The cells fill only {len(names)} of the {wanted} clusters.")

    order = _order(problem, labels, [] if problem.clusters is None else list(_set_edges(problem, names)))
    labels = np.argsort(order)[labels]
    names = names if problem.clusters is None else [names[cluster] for cluster in order]
    fit = ClusterFit.of(level_histograms(counts, labels), grid)
    distances, given = fit.distances(), _set_edges(problem, names)
    timeline = None if problem.capture_time is None else Timeline.of(labels, problem.capture_time)
    lineage, ordered_by = _lineage(problem, labels, distances, list(given))
    if ordered_by == "time_key" and problem.root and (root := problem.root.cluster(labels)) != lineage.root:
        warn(f"The capture times start in the cluster {names[0]}, not in the root {names[root]}. The times are used.")

    rng, progress = np.random.default_rng([settings.seed, 1]), functools.partial(report, "Resampling the lineage")
    support = edge_support(counts, labels, grid, problem.capture_time, rng, progress) if lineage.edges else {}
    others = _other_seeds(problem, search, wanted, labels, report) if problem.clusters is None and wanted > 1 else []
    return Structure(
        *(names, labels, fit, distances, timeline.stages if timeline else None, lineage, ordered_by, given, support),
        *(search.method if problem.clusters is None else "given", spectrum, others),
    )


def _search(problem: Problem) -> Search:
    settings = problem.settings
    runs = settings.clustering_runs or (DROPLET_RUNS if settings.droplet else RUNS)
    method = settings.clustering or ("best-run" if settings.droplet else "steadied")
    return Search(problem.selection.counts, problem.selection.grid, runs, method, settings.thread_count)


def _spectrum(problem: Problem, search: Search, report: Report) -> np.ndarray:
    most = DROPLET_EIGENGAP_CLUSTERS if problem.settings.droplet else EIGENGAP_CLUSTERS
    rng, progress = np.random.default_rng([problem.settings.seed, 2]), functools.partial(report, "Counting clusters")
    return search.spectrum(min(most, len(problem.cells) // CELLS_PER_CLUSTER), rng, progress)


def _set_edges(problem: Problem, names: list[str]) -> dict[Edge, str]:
    """The user's edges, then the fit's: as capture times do, they keep distance from joining sister fates."""
    sources = [(edge, "user") for edge in given_edges(problem.settings.edge, names)]
    fit, wanted = problem.fit, problem.capture_time is None and not problem.settings.ignore_fit_edges
    if fit and wanted and problem.cluster_key == fit.cluster_key:
        sources += [((names.index(a), names.index(b)), "fit") for a, b in fit.transitions if {a, b} <= set(names)]
    edges: dict[Edge, str] = {}
    for edge, source in sources:
        edges.setdefault((min(edge), max(edge)), source)
    return edges


def _order(problem: Problem, labels: np.ndarray, given: list[Edge]) -> np.ndarray:
    """The clusters from early to late. With no direction, as they are."""
    distances = ClusterFit.of(level_histograms(problem.selection.counts, labels), problem.selection.grid).distances()
    if problem.capture_time is not None and (timeline := Timeline.of(labels, problem.capture_time)).orders_clusters:
        return timeline.order(distances)
    pseudotime = _lineage(problem, labels, distances, given)[0].pseudotime
    return np.arange(len(distances)) if pseudotime is None else np.argsort(pseudotime, kind="stable")


def _lineage(
    problem: Problem, labels: np.ndarray, distances: np.ndarray, given: list[Edge]
) -> tuple[Lineage, str | None]:
    """With capture times, the clusters have to be in their order."""
    if len(distances) == 1:
        return Lineage([], None, None), None
    timeline = None if problem.capture_time is None else Timeline.of(labels, problem.capture_time)
    edges, root = spanning_edges(distances, timeline, given), problem.root
    if timeline and timeline.orders_clusters:
        named = root.cluster(labels) if root else 0
        first = named if timeline.stages[named] == timeline.stages[0] else 0
        return Lineage.rooted(edges, first, distances, timeline.stages), "time_key"
    if root:
        return Lineage.rooted(edges, root.cluster(labels), distances), root.given_by
    if not problem.fit:
        raise InputError(
            f"The column '{problem.time_key}' does not order the clusters: the same time is the commonest in each. "
            "Give one of --root, --root-cell, --early-marker and --late-marker."
        )
    return Lineage(edges, None, None), None


def _other_seeds(
    problem: Problem, search: Search, clusters: int, labels: np.ndarray, report: Report
) -> list[OtherSeed]:
    found, others = [], problem.settings.clustering_seeds - 1
    for done in range(others):
        report("Clustering with other seeds", done, others)
        seed = problem.settings.seed + 1 + done
        theirs = search.cluster(clusters, np.random.default_rng(seed))
        edges = tree_of_cells(search.counts, theirs, search.grid, problem.capture_time)
        found.append(OtherSeed(seed, adjusted_rand_index(labels, theirs), matched_edges(labels, theirs, edges)))
        report("Clustering with other seeds", done + 1, others)
    return found
