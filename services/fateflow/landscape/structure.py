"""The clusters and their lineage, and how stable both are."""

import functools
import logging
from dataclasses import dataclass

import numpy as np

from fateflow.core.progress import Listener
from fateflow.errors import InputError
from fateflow.landscape.agreement import adjusted_rand_index, matched_edges
from fateflow.landscape.cluster_tree import ClusterTree, Edge, Timeline, spanning_edges
from fateflow.landscape.clustering import Search
from fateflow.landscape.consensus import eigengap_candidates
from fateflow.landscape.experiment import CELLS_PER_CLUSTER, Experiment
from fateflow.landscape.likelihood import ClusterFit, level_histograms
from fateflow.landscape.roots import given_edges, root_options
from fateflow.landscape.support import edge_support, tree_of_cells

logger = logging.getLogger(__name__)

RUNS, DROPLET_RUNS = 50, 20
EIGENGAP_CLUSTERS, DROPLET_EIGENGAP_CLUSTERS = 12, 50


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
    tree: ClusterTree
    ordered_by: str | None  # "time_key", or what gave the root.
    set_edges: dict[Edge, str]  # The sorted pairs that come from the "user" or the "fit".
    support: dict[Edge, float]  # By sorted pair, for edges that are not in the tree too.
    method: str  # "given", or the clustering's.
    spectrum: np.ndarray | None
    other_seeds: list[OtherSeed]

    def path_name(self, path: list[int]) -> str:
        return " > ".join(self.names[cluster] for cluster in path)

    def short_name(self, path: list[int]) -> str:
        """Its end, and its start too where starts merge."""
        is_shared = sum(other[-1] == path[-1] for other in self.tree.paths()) > 1
        return self.names[path[-1]] + f" from {self.names[path[0]]}" * is_shared


def find_structure(experiment: Experiment, listener: Listener) -> Structure:
    settings, counts, grid = experiment.settings, experiment.selection.counts, experiment.selection.grid
    search, spectrum, wanted = _search(experiment), None, settings.clusters or 0
    if experiment.clusters is not None:
        labels, names = experiment.clusters.codes.astype(np.int64), list(experiment.clusters.categories)
    else:
        if not wanted:
            spectrum = _spectrum(experiment, search, listener)
            candidates = eigengap_candidates(spectrum)
            wanted = max(candidates)
            logger.info("The eigengap suggests %d clusters, of %s.", wanted, candidates)
        labels = search.cluster(
            wanted, np.random.default_rng(settings.seed), functools.partial(listener.progress, "Clustering")
        )
        names = [str(number + 1) for number in range(labels.max() + 1)]
        if len(names) < wanted:
            listener.warn(f"The cells fill only {len(names)} of the {wanted} clusters.")

    order = _order(experiment, labels, None if experiment.clusters is None else names)
    labels = np.argsort(order)[labels]
    names = names if experiment.clusters is None else [names[cluster] for cluster in order]
    fit = ClusterFit.of(level_histograms(counts, labels), grid)
    distances, given = fit.distances(), _set_edges(experiment, names)
    timeline = None if experiment.capture_time is None else Timeline.of(labels, experiment.capture_time)
    tree, ordered_by = _tree(experiment, labels, distances, names)
    starts = experiment.root.clusters(labels) if experiment.root else []
    if ordered_by == "time_key" and starts and tree.roots[0] not in starts:
        listener.warn(
            f"The capture times start in the cluster {names[0]}, not in the root {names[starts[0]]}. The times decide."
        )
    if timeline and not timeline.orders_clusters and ordered_by:
        settings.warn_of_idle(("time_key",), "the same time is the commonest in each cluster", listener.warn)

    rng, progress = (
        np.random.default_rng([settings.seed, 1]),
        functools.partial(listener.progress, "Resampling the lineage"),
    )
    support = edge_support(counts, labels, grid, experiment.capture_time, rng, progress) if tree.edges else {}
    others = (
        _other_seeds(experiment, search, wanted, labels, listener) if experiment.clusters is None and wanted > 1 else []
    )
    return Structure(
        *(names, labels, fit, distances, timeline.stages if timeline else None, tree, ordered_by, given, support),
        *(search.method if experiment.clusters is None else "given", spectrum, others),
    )


def _search(experiment: Experiment) -> Search:
    settings = experiment.settings
    runs = settings.clustering_runs or (DROPLET_RUNS if settings.droplet else RUNS)
    method = settings.clustering or ("best-run" if settings.droplet else "steadied")
    return Search(experiment.selection.counts, experiment.selection.grid, runs, method, settings.thread_count)


def _spectrum(experiment: Experiment, search: Search, listener: Listener) -> np.ndarray:
    most = DROPLET_EIGENGAP_CLUSTERS if experiment.settings.droplet else EIGENGAP_CLUSTERS
    rng, progress = (
        np.random.default_rng([experiment.settings.seed, 2]),
        functools.partial(listener.progress, "Counting clusters"),
    )
    return search.spectrum(min(most, len(experiment.cells) // CELLS_PER_CLUSTER), rng, progress)


def _set_edges(experiment: Experiment, names: list[str]) -> dict[Edge, str]:
    """The user's edges, then the fit's: as capture times do, they keep distance from joining sister fates."""
    sources = [(edge, "user") for edge in given_edges(experiment.settings.edge, names)]
    sources += [(step, "fit") for step in _fit_steps(experiment, names)]
    edges: dict[Edge, str] = {}
    for edge, source in sources:
        edges.setdefault((min(edge), max(edge)), source)
    return edges


def _fit_steps(experiment: Experiment, names: list[str]) -> list[Edge]:
    if experiment.capture_time is not None or experiment.settings.ignore_fit_edges:
        return []
    return [(names.index(a), names.index(b)) for a, b in experiment.fit_edges if {a, b} <= set(names)]


def _order(experiment: Experiment, labels: np.ndarray, names: list[str] | None) -> np.ndarray:
    """The clusters from early to late. With no direction, as they are."""
    distances = ClusterFit.of(
        level_histograms(experiment.selection.counts, labels), experiment.selection.grid
    ).distances()
    if (
        experiment.capture_time is not None
        and (timeline := Timeline.of(labels, experiment.capture_time)).orders_clusters
    ):
        return timeline.order(distances)
    pseudotime = _tree(experiment, labels, distances, names)[0].pseudotime
    return np.arange(len(distances)) if pseudotime is None else np.argsort(pseudotime, kind="stable")


def _tree(
    experiment: Experiment, labels: np.ndarray, distances: np.ndarray, names: list[str] | None
) -> tuple[ClusterTree, str | None]:
    """With capture times, the clusters have to be in their order. Clusters with no `names` yet have no set edges."""
    if len(distances) == 1:
        return ClusterTree([], [], None), None
    timeline = None if experiment.capture_time is None else Timeline.of(labels, experiment.capture_time)
    roots = experiment.root.clusters(labels) if experiment.root else [0]
    given, steps = (list(_set_edges(experiment, names)), _fit_steps(experiment, names)) if names else ([], [])
    if timeline and timeline.orders_clusters:
        first = roots[0] if timeline.stages[roots[0]] == timeline.stages[0] else 0
        return ClusterTree.rooted(
            spanning_edges(distances, timeline, given), [first], distances, timeline.stages
        ), "time_key"
    islands = np.flatnonzero(np.bincount(labels, experiment.islands) > np.bincount(labels) / 2).tolist()
    if experiment.root and experiment.root.given_by != "fit":
        islands = islands if set(islands).isdisjoint(roots) else []  # A root on one must lead somewhere.
        # A ring is cut at its last edge, which has to be the one that leads back to the root.
        closing = [(min(step), max(step)) for step in steps if step[1] in roots]
        edges = spanning_edges(distances, timeline, sorted(given, key=closing.__contains__), apart=roots + islands)
        return ClusterTree.rooted(edges, roots, distances), experiment.root.given_by
    if not experiment.fit:
        raise InputError(
            f"The column '{experiment.time_key}' does not order the clusters: the same time is the commonest in each. "
            f"Give one of {root_options()}."
        )
    roots, shares = roots if experiment.root else [], np.bincount(labels, experiment.cycling) / np.bincount(labels)
    ring = [int(shares.argmax())] * experiment.fit.has_lone_ring
    edges = spanning_edges(distances, timeline, given, apart=roots + ring + islands)
    tree = ClusterTree.following(edges, roots, distances, steps, np.flatnonzero(shares > 0.5).tolist())
    return tree, "fit" if tree.roots else None


def _other_seeds(
    experiment: Experiment, search: Search, clusters: int, labels: np.ndarray, listener: Listener
) -> list[OtherSeed]:
    found, others = [], experiment.settings.clustering_seeds - 1
    for done in range(others):
        listener.progress("Clustering with other seeds", done, others)
        seed = experiment.settings.seed + 1 + done
        theirs = search.cluster(clusters, np.random.default_rng(seed))
        edges = tree_of_cells(search.counts, theirs, search.grid, experiment.capture_time)
        found.append(OtherSeed(seed, adjusted_rand_index(labels, theirs), matched_edges(labels, theirs, edges)))
        listener.progress("Clustering with other seeds", done + 1, others)
    return found
