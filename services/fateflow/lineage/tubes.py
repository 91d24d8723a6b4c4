"""Cells that go on cycling as they differentiate. They form a tube, of which a ring is one slice.

The cycle moves a cell in the ring's own few dimensions, and the lineage mostly in the others. So cells that are alike
in those others are cycling if they spread round the ring as its own cells do.
"""

from typing import NamedTuple

import numpy as np

from fateflow.core.counts import spread_evenly
from fateflow.core.neighbours import nearest_among
from fateflow.lineage.curves import squared_distances
from fateflow.lineage.landmarks import Landmarks
from fateflow.lineage.rings import Ring, waves

ROUNDS, CENTRING_STEPS = 3, 4  # A slice is tilted by chance, and each round sets it straighter.
MOST_CELLS, LEAST_NEIGHBOURS = 3000, 40
THICKNESS = 0.35  # Of a slice, in radii. Thinner ones pick out phases, and thicker ones reach into a resting fate.
CLEAR_OF_TUBE = 0.5  # In radii.
LEAST_SPREAD = 0.3  # Of the variance of the ring's own cells, in the direction where it is least.


class Tube(NamedTuple):
    """The arrays have a row for each cell."""

    is_cycling: np.ndarray
    angles: np.ndarray
    in_slice: np.ndarray  # The cell's place, if its slice were moved to the middle of the tube.
    along: np.ndarray  # In radii: its place, less what lies in the plane of the ring.

    def leaving(self, among: np.ndarray) -> np.ndarray:
        """Which of those `among` rest, clear of all cycling cells. Nearer ones may be phases that the slices missed."""
        leaving, cycling = among & ~self.is_cycling, spread_evenly(self.along[self.is_cycling], MOST_CELLS)
        if leaving.any():
            leaving[leaving] = nearest_among(self.along[leaving], cycling, 1)[1][:, 0] > CLEAR_OF_TUBE
        return leaving

    def length(self, among: np.ndarray | bool = True) -> float:
        """The sd of the cycling cells along their widest axis."""
        own = self.along[self.is_cycling & among]
        return float(np.linalg.norm(own - own.mean(0), 2) / np.sqrt(len(own)))


def tube_of(ring: Ring, points: np.ndarray, cells: np.ndarray) -> Tube:
    """Among these `cells`."""
    some, own, angles = points[spread_evenly(cells, MOST_CELLS)], points[ring.cells], ring.angles
    for _ in range(ROUNDS - 1):
        tube = _tube_through(own, angles, some)
        if tube.is_cycling.sum() < LEAST_NEIGHBOURS:
            break
        own, angles = some[tube.is_cycling], tube.angles[tube.is_cycling]
    return _tube_through(own, angles, points[cells])


def _tube_through(cycling: np.ndarray, angles: np.ndarray, points: np.ndarray) -> Tube:
    """The ellipse that fits these `cycling` points best is its cross-section."""
    centre, axes, buckle = np.split(np.linalg.lstsq(waves(angles), cycling)[0].astype(np.float32), [1, 3])
    to_plane, radius = np.linalg.pinv(axes), float(np.linalg.norm(axes) / np.sqrt(2))
    plane = (points - centre) @ to_plane  # Here the ellipse is the unit circle.
    rest = points - centre - waves(np.angle(plane @ [1, 1j]))[:, 3:].astype(np.float32) @ buckle
    along = (rest - rest @ to_plane @ axes) / radius

    some = spread_evenly(np.arange(len(points)), MOST_CELLS)
    centres = Landmarks.among(along[some], seed=0).centres
    squares = squared_distances(centres, along[some])
    slices = squares <= np.quantile(squares, min(LEAST_NEIGHBOURS / len(some), 1), axis=1)[:, None] + THICKNESS**2
    slices = slices / slices.sum(1, keepdims=True)

    variances, turn = np.linalg.eigh(np.cov((cycling - centre) @ to_plane, rowvar=False))
    white = plane[some] @ turn / np.sqrt(variances)
    means = slices @ white
    spreads = (slices[:, None] * white.T) @ white - means[:, :, None] * means[:, None]
    cycles = np.linalg.eigvalsh(spreads)[:, 0] > LEAST_SPREAD

    # The lineage has some part in the plane too, so each slice has its own middle. One that rests takes the nearest.
    place, middles = plane @ [1, 1j], np.zeros(len(centres), complex)
    sampled, weights = place[some].astype(np.complex64), slices.astype(np.float32)
    for _ in range(CENTRING_STEPS if cycles.any() else 0):
        offsets = sampled - middles[:, None].astype(np.complex64)
        middles += np.vecdot(weights * (1 - 1 / np.abs(offsets).clip(1e-6)), offsets)
    middles = middles[(squared_distances(centres, centres) + np.where(cycles, 0, np.inf)).argmin(1)]
    landmark = nearest_among(along, centres, 1)[0][:, 0]
    place -= middles[landmark]
    return Tube(cycles[landmark], np.angle(place), centre + np.column_stack([place.real, place.imag]) @ axes, along)
