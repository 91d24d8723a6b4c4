"""Cells that run in a ring, as dividing cells do.

An open arc has a lag round it too, so the cells must show that the ring closes: they surround a thinner middle, and
leave no void on the way round. The lag then says which way it turns.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fateflow.core.counts import spread_evenly
from fateflow.lineage.curves import Curves
from fateflow.lineage.group import Group
from fateflow.lineage.lag import Lag, Shares, summed_z
from fateflow.lineage.landmarks import Landmarks
from fateflow.lineage.views import views_of

NODES = 12
CELLS_FOR_HOPS = 1000
# The density of the cells, in a plane where they span about 1 each way.
BINS, HALF_WIDTH, BANDWIDTH = 40, 0.8, 0.075
CENTRES = np.mgrid[-0.2:0.2:5j, -0.2:0.2:5j].reshape(2, -1)  # Where a hole is sought, and the ridge around it.
RAYS = np.exp(2j * np.pi * np.arange(16) / 16)[:, None] * np.linspace(0.2, 0.65, 7)
# The z of the ring's thinnest part over its middle. A few cells leave a hole by chance, so they need more.
HOLE_CELLS, LEAST_HOLE_Z = (200, 500), (1.5, 1.0)
LARGEST_VOID = 0.1  # The share of the way round that may hold under a hundredth of the cells.
LONGEST_HOP = 0.41  # Between landmarks on the way round, as a share of the ring's width.
FITTING_ROUNDS = 2
ROUGHNESS = (0, 0.01, 0.01, 0.5, 0.5)  # The ridge penalty of each wave. A typical twelfth of the ring weighs 1.
# The lag must run round, and better so than from one point both ways, as it would where two branches meet again.
LEAST_Z, LEAST_LEAD = 3.0, 0.5
TURNED_EDGES = (4, 6)


class Hole(NamedTuple):
    centre: np.ndarray
    z: float


@dataclass(frozen=True)
class Ring:
    curves: Curves  # Its edges run the way that the cells move.
    z: float
    gene_z: np.ndarray
    lead: float  # In z, over the best reading that runs from one point both ways.
    merit: float
    cells: np.ndarray  # Those among which it was found.
    angles: np.ndarray  # Theirs round the hole, rising as it turns.


def find_rings(group: Group, points: np.ndarray, shares: Shares) -> Iterator[Ring]:
    """One ring may be found several times, from other sides."""
    for cells, some, planes, toll in views_of(group, points):
        for curves, angles, hole_z in _closed_ways(points[some], planes):
            if turning := _turning(curves, points, shares.among(cells)):
                curves, z, gene_z, lead = turning
                arrows = np.exp(2j * np.pi * _turns(curves, points[some]))
                sense = max((1, -1), key=lambda sign: abs(arrows @ np.exp(-1j * sign * angles)))
                yield Ring(curves, z, gene_z, lead, z + lead + hole_z - toll, some, sense * angles)


def _closed_ways(points: np.ndarray, planes: list[np.ndarray]) -> Iterator[tuple[Curves, np.ndarray, float]]:
    """Each with the points' angles round its hole, and the z of that."""
    for plane in planes:
        if (hole := _hole(plane)).z > np.interp(len(points), HOLE_CELLS, LEAST_HOLE_Z):
            curves = _closed_curve(points, angles := np.arctan2(*(plane - hole.centre).T))
            if _largest_void(curves, points) < LARGEST_VOID and _closing_hop(curves, points) < LONGEST_HOP:
                yield curves, angles, hole.z


def _hole(plane: np.ndarray) -> Hole:
    """The point near the middle that is most clearly thinner than the ridge in every direction from it."""
    width = BANDWIDTH * (300 / len(plane)) ** 0.1 * BINS / (2 * HALF_WIDTH)
    bins = ((plane[(np.abs(plane) < HALF_WIDTH).all(1)] / HALF_WIDTH + 1) * BINS / 2).astype(int).clip(0, BINS - 1)
    cells = np.bincount(bins @ [BINS, 1], minlength=BINS**2).reshape(BINS, BINS).astype(float)
    # Twice the root of a count has unit variance.
    roots = 2 * np.sqrt(ndimage.gaussian_filter(cells, width, mode="constant") * 4 * np.pi * width**2)

    def at(places: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(roots, (places / HALF_WIDTH + 1) * BINS / 2 - 0.5, order=1)

    ridges = at(CENTRES[:, :, None, None] + np.stack([RAYS.real, RAYS.imag])[:, None]).max(2)
    depths = (ridges.min(1) - at(CENTRES)) / np.sqrt(1.3)  # The ridge is a maximum, which scatters less than a point.
    return Hole(CENTRES[:, depths.argmax()], float(depths.max()))


def _closed_curve(points: np.ndarray, angles: np.ndarray) -> Curves:
    for _ in range(FITTING_ROUNDS):
        curves = ring_through(points, angles)
        angles = 2 * np.pi * _turns(curves, points)
    return curves


def ring_through(points: np.ndarray, angles: np.ndarray) -> Curves:
    """Two harmonics of the `angles`, on which each part of the ring weighs alike, however many cells it has."""
    edges, fine = np.column_stack([np.arange(NODES), np.arange(1, NODES + 1) % NODES]), np.linspace(0, 2 * np.pi, 61)
    sector = (angles * NODES // (2 * np.pi)).astype(int) % NODES
    weighted = waves(angles).T / (np.bincount(sector)[sector] + 3)
    shape = np.linalg.solve(weighted @ waves(angles) + np.diag(ROUGHNESS), weighted @ points)
    way = np.r_[0, np.linalg.norm(np.diff(waves(fine) @ shape, axis=0), axis=1).cumsum()]
    even = np.interp(np.arange(NODES) * way[-1] / NODES, way, fine)
    return Curves((waves(even) @ shape).astype(np.float32), edges)


def waves(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones_like(angles), *(wave(k * angles) for k in (1, 2) for wave in (np.cos, np.sin))])


def _turns(curves: Curves, points: np.ndarray) -> np.ndarray:
    feet = curves.feet(points)
    return (feet.edge + feet.way.clip(0, 1)) / NODES


def _largest_void(curves: Curves, points: np.ndarray) -> float:
    turns, few = np.sort(_turns(curves, points)), max(2, len(points) // 100)
    return float((np.r_[turns[few:], turns[:few] + 1] - turns).max())


def _closing_hop(curves: Curves, points: np.ndarray) -> float:
    """Landmarks are joined from the nearest pair on, until they wind once round the ring. This is the last pair's
    distance, less the usual one between neighbours, which is noise. An arc that only looks closed from one side
    needs a long one.
    """
    landmarks = Landmarks.among(points[spread_evenly(np.arange(len(points)), CELLS_FOR_HOPS)], seed=0)
    kept = landmarks.sizes > 1
    turns, distances = _turns(curves, landmarks.centres[kept]), landmarks.distances[np.ix_(kept, kept)]
    part, wound, pairs = np.arange(len(turns)), np.zeros(len(turns)), np.triu_indices(len(turns), 1)
    for a, b in np.transpose(pairs)[np.argsort(distances[pairs])]:
        mismatch = wound[a] + (turns[b] - turns[a] + 0.5) % 1 - 0.5 - wound[b]
        if part[a] != part[b]:
            joining = part == part[b]
            wound[joining], part[joining] = wound[joining] + mismatch, part[a]
        elif abs(mismatch) > 0.5:
            usual = np.median(np.sort(distances)[:, 1])
            return float(np.sqrt(max(distances[a, b] ** 2 - usual**2, 0)) / np.quantile(distances, 0.9))
    return np.inf


def _turning(curves: Curves, points: np.ndarray, shares: Shares) -> tuple[Curves, float, np.ndarray, float] | None:
    """The curves as the lag runs round them, if it does, with its z, that of each gene, and its lead."""
    lag = Lag.along(curves, curves.feet(points[shares.cells]), shares)
    signs = np.full(NODES, np.sign(lag.gene_z(np.ones(NODES)).sum()))
    gene_z = lag.gene_z(signs)
    turned = [np.roll(np.where(np.arange(NODES) < edges, -1, 1), by) for edges in TURNED_EDGES for by in range(NODES)]
    z, lead = summed_z(gene_z) / lag.inflation(signs), summed_z(gene_z - lag.gene_z(signs * turned)).min()
    if z < LEAST_Z or lead < LEAST_LEAD:
        return None
    return Curves(curves.nodes[:: int(signs[0])], curves.edges), float(z), gene_z, float(lead)
