"""Which cells cycle: those of a ring at one place, or of a tube that runs along the lineage."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from fateflow.lineage.curves import Curves
from fateflow.lineage.cycle import Cycle
from fateflow.lineage.group import Group, feet_in_chunks
from fateflow.lineage.rings import Ring, find_rings, ring_through
from fateflow.lineage.tubes import Tube, tube_of
from fateflow.lineage.weighing import Scales

OFF_RING, FAR_AWAY = 0.5, 1.5  # In radii of the ring: where an exit begins, and how far it must lead.
LEAST_CYCLING = LEAST_LEAVING = 30  # Fewer cells make no ring, and no exit.
# Of the cells among which a ring was found. Branches that meet again close a way too, but no slice of it is round.
LEAST_IN_TUBE = 0.1
LEAST_TUBE = 0.5  # In radii: the sd of the cycling cells along a tube. With less, they are one ring.
MOST_OF_TUBE = 0.75  # A ring that holds this share of a tube's cells stands for it, if the lineage leads on from both.
# Sister fates that touch again close a way too. So a ring that the lineage runs into needs this lead, and it does if
# its earliest cells lie this share of the way down.
LEAD_OVER_SISTERS, EARLIEST, DOWNSTREAM = 1.5, 0.05, 0.25


def clearest_cycle(groups: list[Group], scales: Scales) -> Cycle | None:
    points, placed = scales.geometry.points, np.flatnonzero(scales.geometry.is_placed)
    singles = [(group.only(np.isin(group.cells, scales.geometry.sketch)), group) for group in groups]
    rings = [(ring, group) for own, group in singles for ring in find_rings(own, points, scales.shares_of(own))]
    for ring, group in sorted(rings, key=lambda found: -found[0].merit):
        if ring.lead < LEAD_OVER_SISTERS and _is_downstream(ring, group, scales):
            continue
        tube = tube_of(ring, points, placed)
        cycling = placed[tube.is_cycling]
        if np.isin(ring.cells, cycling).sum() < max(LEAST_IN_TUBE * len(ring.cells), LEAST_CYCLING):
            continue
        strays = np.setdiff1d(placed, np.concatenate([each.cells for each in groups]))
        at_one_place = _at_one_place(ring, group, points, strays)
        leaving = placed[tube.leaving(np.isin(placed, group.cells))]
        holds_tube = len(leaving) >= LEAST_LEAVING and at_one_place.is_cycling[cycling].mean() > MOST_OF_TUBE
        # Beside a wide ring, a whole fate can lie too near to count as its exit.
        holds_resting = at_one_place.is_cycling[leaving].sum() >= LEAST_LEAVING
        if (tube.length() < LEAST_TUBE or holds_tube) and not holds_resting:
            return at_one_place
        return _along_a_tube(ring, tube, groups, points, placed)
    return None


def _is_downstream(ring: Ring, group: Group, scales: Scales) -> bool:
    evidence = scales.weighed(group, alarms=1).evidence
    depth = group.curves.depths(evidence.free.signs)
    own = group.curves.at(group.only(np.isin(group.cells, ring.cells)).feet, depth - depth.min())
    return evidence.has_lag and bool(np.quantile(own, EARLIEST) > DOWNSTREAM * np.ptp(depth))


def _at_one_place(ring: Ring, group: Group, points: np.ndarray, strays: np.ndarray) -> Cycle:
    """A cell cycles if the ring is nearer than any part of the skeleton that leads away from it.

    `strays` are on no skeleton. A tree leaves a part of the ring open, so some of them may lie there.
    """
    curves, skeleton = ring.curves, group.curves
    radius = np.linalg.norm(curves.nodes - curves.nodes.mean(0), axis=1).mean()
    cells = np.union1d(group.cells, strays[curves.feet(points[strays]).distance < radius])
    own = points[cells]
    feet, node_feet = feet_in_chunks(curves, own), curves.feet(skeleton.nodes)
    rest = _leading_away(skeleton, node_feet.distance / radius)
    is_cycling: np.ndarray = np.ones(len(own), bool)
    if len(rest):
        is_cycling = feet.distance < feet_in_chunks(Curves(skeleton.nodes, rest), own).distance
    if (~is_cycling).sum() < LEAST_LEAVING:
        is_cycling[:], exit_node = True, None
    else:
        exit_node = int(curves.nearest_nodes(node_feet)[min(rest.ravel(), key=node_feet.distance.__getitem__)])
    return _with_phases(ring, Group(curves, cells, feet).only(is_cycling), len(points), exit_node)


def _along_a_tube(ring: Ring, tube: Tube, groups: list[Group], points: np.ndarray, placed: np.ndarray) -> Cycle:
    """The `tube` has a row for each of the `placed` cells. It may also be several groups that do nothing but cycle."""
    members = [np.isin(placed, each.cells) for each in groups]
    members = [own for own in members if tube.is_cycling[own].sum() >= LEAST_CYCLING]
    is_member = np.any(members, axis=0)
    has_exit = tube.leaving(is_member).sum() >= LEAST_LEAVING
    is_cycling, exit_node = tube.is_cycling | (is_member & ~has_exit), None
    curves = ring_through(points[placed[is_cycling]], tube.angles[is_cycling])
    on_ring = Group(curves, placed[is_cycling], feet_in_chunks(curves, tube.in_slice[is_cycling]))
    if has_exit:
        feet = feet_in_chunks(curves, tube.in_slice[is_member & ~is_cycling])
        exit_node = int(np.bincount(curves.nearest_nodes(feet)[np.argsort(feet.distance)[:LEAST_LEAVING]]).argmax())
    travels = bool(has_exit) or any(tube.length(own) >= LEAST_TUBE for own in members)
    cycle = _with_phases(ring, on_ring, len(points), exit_node)
    return replace(cycle, travels=travels, groups=tuple(placed[own] for own in members))


def _with_phases(ring: Ring, on_ring: Group, cells: int, exit_node: int | None) -> Cycle:
    """With no exit, phase 0 is where the cells linger."""
    curves, weights, edge = on_ring.curves, on_ring.weights / on_ring.weights.sum(), on_ring.feet.edge
    first = int(np.bincount(edge).argmax()) if exit_node is None else exit_node
    before, phase = np.cumsum(weights) - weights, np.full(cells, np.nan)
    within = pd.Series(on_ring.feet.way).groupby(edge).rank(pct=True).to_numpy() - 0.5 / np.bincount(edge)[edge]
    phase[on_ring.cells] = 2 * np.pi * ((before[edge] - before[first] + within * weights[edge]) % 1)
    return Cycle(ring, phase, exit_node is not None, curves.nodes[first] - curves.at(on_ring.feet, curves.nodes))


def _leading_away(skeleton: Curves, radii: np.ndarray) -> np.ndarray:
    """The edges that are off the ring, and joined to a node far away. `radii` is each node's distance from it."""
    edges = skeleton.edges[(radii > OFF_RING)[skeleton.edges].all(1)]
    links = sparse.coo_matrix((np.ones(len(edges)), tuple(edges.T)), shape=(len(radii),) * 2)
    part = csgraph.connected_components(links, directed=False)[1]
    return edges[np.isin(part[edges[:, 0]], part[radii > FAR_AWAY])]
