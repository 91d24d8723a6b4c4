"""From scored contacts to a lineage: its roots and its transitions."""

import functools
import math
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from fateflow.core.counts import Counts
from fateflow.lineage.direction.contacts import MIN_CELLS_TO_SCORE, Clusters, Contacts
from fateflow.lineage.direction.lag import lag_between
from fateflow.lineage.direction.pair_order import share_later
from fateflow.lineage.direction.triangles import settle_triangles

# Capture times order two clusters when a cell of one is later than a cell of the other at least this often.
CLEARLY_LATER = 0.6
# What the user knows outweighs any lag score, which cannot pass the square root of the gene count.
KNOWLEDGE_WEIGHT = 1000.0
CONTACT_WEIGHT = 1.5  # In z, for each e-fold of links.
TIE_BREAK = 1e-3  # For the larger cluster as the source, so that a few unscored cells never become the root.
# A z that hints at a direction without being significant.
LEAN = 2.0
RIVAL_Z = 3.0  # Summed along the path from the root. Less than this leaves its direction open.
MOST_RIVALS = 2
MIDDLE_ROOT_Z = 1.0  # A root between two branches needs this much from each, or the simpler line is taken.


@dataclass(frozen=True)
class Knowledge:
    """What the user says about the direction."""

    roots: tuple[int, ...] = ()  # cluster indices
    capture_time: np.ndarray | None = None  # (cells,)

    def orders(self, clusters: Clusters, a: int, b: int) -> int:
        """1 if the capture times put cluster `a` before `b`, -1 if after, and 0 if they do not tell."""
        if self.capture_time is None:
            return 0
        later = share_later(self.capture_time[clusters.members[a]], self.capture_time[clusters.members[b]])
        return (later >= CLEARLY_LATER) - (later <= 1 - CLEARLY_LATER)


@dataclass(frozen=True)
class Lineage:
    transitions: list[tuple[int, int]]  # (parent, child): a tree for each group of clusters that touch
    bridges: list[tuple[int, int]]  # Likely steps between such groups. They shape the start, and are no finding.
    order: list[int]  # Every cluster, each after its parents.
    cycle: list[int]  # Clusters that the evidence joins in a ring, if any.
    gaps: dict[tuple[int, int], float]  # z from the nearest cluster of another group to each root.

    @property
    def steps(self) -> list[tuple[int, int]]:
        return self.transitions + self.bridges

    @property
    def roots(self) -> list[int]:
        children = {child for _, child in self.transitions}
        return [cluster for cluster in self.order if cluster not in children]

    @property
    def forest(self) -> nx.DiGraph:
        forest = nx.DiGraph()
        forest.add_nodes_from(self.order)
        forest.add_edges_from(self.transitions)
        return forest

    def rerooted(self, cluster: int) -> "Lineage":
        """With the path from its root to `cluster` turned round."""
        upstream = nx.ancestors(self.forest, cluster) | {cluster}
        transitions = [(b, a) if b in upstream else (a, b) for a, b in self.transitions]
        steps = nx.DiGraph(transitions + self.bridges)
        steps.add_nodes_from(self.order)
        order = list(nx.lexicographical_topological_sort(steps, key=self.order.index))
        return replace(self, transitions=sorted(transitions, key=lambda pair: order.index(pair[1])), order=order)


def find_lineage(
    counts: Counts, points: np.ndarray, clusters: Clusters, contacts: Contacts, known: Knowledge
) -> Lineage:
    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(clusters.names)))
    for (a, b), lag in contacts.lags.items():
        # Lag alone would skip a cluster, since distant pairs score higher. Contact alone would join sister fates.
        weight = lag.z + CONTACT_WEIGHT * math.log(contacts.links[a, b])
        weight += KNOWLEDGE_WEIGHT * known.orders(clusters, a, b)
        weight += TIE_BREAK * math.log(len(clusters.members[a]) / len(clusters.members[b]))
        graph.add_edge(a, b, weight=weight - 10 * KNOWLEDGE_WEIGHT * (b in known.roots))

    forest = _best_forest(graph)
    for a, b in list(forest.edges):
        rooted_by_user = nx.node_connected_component(forest.to_undirected(as_view=True), a) & set(known.roots)
        by_capture = known.orders(clusters, a, b)
        runs_back = by_capture < 0 if by_capture else contacts.lags[b, a].z > contacts.threshold
        # Where two origins flow into one fate, no tree with a single root can follow the evidence.
        if b in known.roots or (runs_back and not rooted_by_user):
            forest.remove_edge(a, b)
            forest.add_edge(b, a)
    settle_triangles(forest, clusters.means(points), contacts, functools.partial(known.orders, clusters))
    transitions = list(forest.edges)
    bridges, gaps = _bridge_gaps(forest, counts, points, clusters, known)
    order = list(nx.lexicographical_topological_sort(forest, key=lambda cluster: -len(clusters.members[cluster])))
    transitions.sort(key=lambda pair: order.index(pair[1]))
    lineage = Lineage(transitions, bridges, order, _find_cycle(contacts), gaps)
    for end in rival_roots(lineage, clusters, contacts, known, MIDDLE_ROOT_Z):
        now = lineage.forest
        if sorted(now.out_degree(cluster) for cluster in nx.ancestors(now, end) if not now.in_degree(cluster)) == [2]:
            lineage = lineage.rerooted(end)
    return lineage


def rival_roots(
    lineage: Lineage, clusters: Clusters, contacts: Contacts, known: Knowledge, below_z: float = RIVAL_Z
) -> list[int]:
    """Ends of the lineage that the evidence hardly tells from its root, the likeliest first."""
    forest, cost = lineage.forest, {}
    bridged = {cluster for _, cluster in lineage.bridges}
    for end in (c for c in forest if not forest.out_degree(c) and len(clusters.members[c]) >= MIN_CELLS_TO_SCORE):
        upstream = forest.subgraph(nx.ancestors(forest, end) | {end})
        is_open = not any(known.orders(clusters, a, b) or a in {*known.roots, *bridged} for a, b in upstream.edges)
        scores = [contacts.lags[step].z for step in upstream.edges]
        if scores and is_open and nx.is_arborescence(upstream) and max(*scores, sum(scores)) < below_z:
            cost[end] = sum(scores)
    return sorted(cost, key=cost.__getitem__)[:MOST_RIVALS]


def _best_forest(graph: nx.DiGraph) -> nx.DiGraph:
    """For each connected group, the rooted spanning tree of greatest weight (Edmonds 1967). That chooses the root."""
    lifted = nx.DiGraph(graph)
    for _, _, edge in lifted.edges(data=True):
        edge["weight"] += 100 * KNOWLEDGE_WEIGHT  # The best branching then leaves no cluster out.
    return nx.maximum_branching(lifted)


def _bridge_gaps(
    forest: nx.DiGraph, counts: Counts, points: np.ndarray, clusters: Clusters, known: Knowledge
) -> tuple[list[tuple[int, int]], dict[tuple[int, int], float]]:
    """Join each root to the nearest cluster of another group, where the lag or the capture times lean that way."""
    bridges, gaps = [], {}
    large = {cluster for cluster in forest if len(clusters.members[cluster]) >= MIN_CELLS_TO_SCORE}
    for root in sorted(large):
        others = sorted(large - nx.node_connected_component(forest.to_undirected(as_view=True), root))
        if forest.in_degree(root) or not others:
            continue
        reach = np.linalg.norm(points - points[clusters.members[root]].mean(0), axis=1)
        nearest = min(others, key=lambda other: np.sort(reach[clusters.members[other]])[:MIN_CELLS_TO_SCORE].mean())
        lag = lag_between(counts, points, clusters.members[nearest], clusters.members[root])
        if (root, nearest) not in gaps:
            gaps[nearest, root] = lag.z
        if root not in known.roots and lag.z + KNOWLEDGE_WEIGHT * known.orders(clusters, nearest, root) > LEAN:
            forest.add_edge(nearest, root)
            bridges.append((nearest, root))
    return bridges, gaps


def _find_cycle(contacts: Contacts) -> list[int]:
    """A ring in which one step is significant, and every other leans the same way."""
    leaning = nx.DiGraph(contacts.above(LEAN))
    for a, b in contacts.above(contacts.threshold):
        if nx.has_path(leaning, b, a):
            return list(nx.shortest_path(leaning, b, a))
    return []
