"""Laying modules along the lineage: which module follows which, and where each cell starts."""

import networkx as nx
import numpy as np

from fateflow.lineage.direction.contacts import Clusters
from fateflow.lineage.direction.lineage import Lineage
from fateflow.lineage.layout import Layout
from fateflow.lineage.manifold import Manifold
from fateflow.lineage.ordering import order_within_clusters

NO_PARENT = -1

# A stretch deserves modules for its length and, less so, for its cells, as the knots of a quantiser do.
CELL_COUNT_POWER = 1 / 3
# A branch leaves where its first contacts with the parent are, since a cell can only join it after the fork.
EXIT_QUANTILE = 0.15


def unbranched_runs(lineage: Lineage) -> list[list[int]]:
    """The clusters in runs between forks, each run after the one that it grows from."""
    forest = _single_parents(lineage)
    runs: dict[int, list[int]] = {}  # by their last cluster
    for cluster in lineage.order:
        parent = next(forest.predecessors(cluster), None)
        runs[cluster] = (
            [*runs.pop(parent), cluster] if parent is not None and forest.out_degree(parent) == 1 else [cluster]
        )
    return sorted(runs.values(), key=lambda run: lineage.order.index(run[0]))


def lay_out(manifold: Manifold, clusters: Clusters, lineage: Lineage, modules: int, branching: bool) -> Layout:
    """Without `branching`, or with too few modules for it, sister fates follow one another on one chain."""
    progress, length = order_within_clusters(manifold, clusters, lineage)
    forest, runs = _single_parents(lineage), unbranched_runs(lineage)
    if not branching or modules < len(runs):
        walk = (nx.dfs_preorder_nodes(forest, root) for root in lineage.order if not forest.in_degree(root))
        runs = [[cluster for branch in walk for cluster in branch]]

    need = length ** (1 - CELL_COUNT_POWER) * np.bincount(clusters.label) ** CELL_COUNT_POWER
    parents: list[int] = []
    place = np.empty(len(progress))  # The whole part of a place is the module.
    for run, count in zip(runs, _apportion(modules, np.array([need[run].sum() for run in runs])), strict=True):
        first = len(parents)
        edges = first + count * np.cumsum([0, *length[run]]) / length[run].sum()
        for cluster, start, end in zip(run, edges[:-1], edges[1:], strict=True):
            cells = clusters.members[cluster]
            place[cells] = start + (end - start) * progress[cells]
        parent = next(forest.predecessors(run[0]), None)
        fork = NO_PARENT if parent is None else _fork(manifold, clusters, place, parent, run[0], list(forest[parent]))
        parents += [fork, *range(first, first + count - 1)]
    return Layout(parents, place.astype(int), place % 1)


def _single_parents(lineage: Lineage) -> nx.DiGraph:
    """A module follows one other, so a fate with two origins keeps the later one."""
    forest = nx.DiGraph()
    forest.add_nodes_from(lineage.order)
    parent_of = {
        child: parent for parent, child in sorted(lineage.steps, key=lambda step: lineage.order.index(step[0]))
    }
    forest.add_edges_from((parent, child) for child, parent in parent_of.items())
    return forest


def _apportion(modules: int, lengths: np.ndarray) -> np.ndarray:
    """One module for each run, and each further one for the run whose modules are the most stretched."""
    counts = np.ones(len(lengths), int)
    for _ in range(modules - len(lengths)):
        counts[(lengths / (counts + 0.5)).argmax()] += 1
    return counts


def _fork(
    manifold: Manifold, clusters: Clusters, place: np.ndarray, parent: int, child: int, sisters: list[int]
) -> int:
    """The module of `parent` from which `child` leaves. The sister that leaves last does so at the parent's end."""
    cells = clusters.members[parent]

    def exit_place(sister: int) -> float:
        touching = (clusters.label[manifold.neighbours[cells]] == sister).any(1)
        return (
            float(np.quantile(place[cells][touching], EXIT_QUANTILE)) if touching.any() else float(place[cells].max())
        )

    if exit_place(child) == max(map(exit_place, sisters)):
        return int(place[cells].max())
    return int(exit_place(child))
