"""A few directions in gene space that hold the steps between cells.

The model's expected counts lie on smooth curves, one for each lineage, so a hundred directions hold them, however
many genes there are. A cosine needs only the part of the velocity that lies in those directions, and its whole length.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg

if TYPE_CHECKING:  # It imports torch.
    from fateflow.model.ensemble import Timeline

MAIN_DIRECTIONS = 64
RANDOM_DIRECTIONS = 64
LANDMARKS = 256


class Headings(NamedTuple):
    """Velocities, centred across genes, in the subspace. Each cell's is a blend of two rows of `table`."""

    table: np.ndarray  # (rows, directions)
    row: np.ndarray  # (cells,)
    weights: np.ndarray  # (cells, 2) of that row and the next, divided by `speed`
    speed: np.ndarray  # (cells,) the length over all genes

    def of_cells(self, cells: np.ndarray) -> np.ndarray:
        """(cells, directions) the part of each unit velocity that lies in the subspace."""
        row, weights = self.row[cells], self.weights[cells]
        return weights[:, :1] * self.table[row] + weights[:, 1:] * self.table[row + 1]


def landmark_cells(time: np.ndarray, lineage: np.ndarray) -> np.ndarray:
    """Cells in order along each lineage: some evenly spaced by rank, and some by time, to cover thin stretches."""
    place = time + lineage * (np.ptp(time) + 1)
    order = np.argsort(place, kind="stable")
    walked = np.r_[0, np.cumsum(np.diff(place[order]) * (np.diff(lineage[order]) == 0))]
    by_time = np.searchsorted(walked, np.linspace(0, walked[-1], LANDMARKS))
    by_rank = np.linspace(0, len(time) - 1, LANDMARKS).astype(int)
    return order[np.union1d(by_rank, by_time.clip(max=len(time) - 1))]


def step_basis(landmarks: np.ndarray) -> np.ndarray:
    """(G, directions) which centres across genes and keeps inner products, from the (landmarks, G) expected counts."""
    genes = landmarks.shape[1]
    if genes <= MAIN_DIRECTIONS + RANDOM_DIRECTIONS:
        return np.eye(genes) - 1 / genes
    steps = np.diff(landmarks.astype(float), axis=0)
    steps -= steps.mean(1, keepdims=True)
    steps /= np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-30)
    squares, mixtures = linalg.eigh(steps @ steps.T)
    kept = np.flatnonzero(squares > 1e-10 * squares[-1])[-MAIN_DIRECTIONS:]
    main = steps.T @ (mixtures[:, kept] / np.sqrt(squares[kept]))
    # Between near twins the rest is not small. A random projection of it is right on average (Johnson-Lindenstrauss).
    rest = np.random.default_rng(0).normal(0, RANDOM_DIRECTIONS**-0.5, (genes, RANDOM_DIRECTIONS))
    rest -= rest.mean(0) + main @ (main.T @ rest)
    return np.hstack([main, rest])


def headings_along(velocity: "Timeline", basis: np.ndarray) -> Headings:
    table, genes = velocity.table, len(basis)
    sums = table @ np.full(genes, genes**-0.5, table.dtype)  # With these, no centred copy is needed.
    squares, products = np.vecdot(table, table) - sums**2, np.vecdot(table[:-1], table[1:]) - sums[:-1] * sums[1:]
    row, late, early = velocity.row, velocity.fraction, 1 - velocity.fraction
    speed = np.sqrt((early**2 * squares[row] + 2 * early * late * products[row] + late**2 * squares[row + 1]).clip(0))
    return Headings(
        table @ basis.astype(np.float32),
        row,
        np.column_stack([early, late]) * _inverse(speed),
        speed,
    )


def headings_of(velocity: Iterable[np.ndarray], basis: np.ndarray) -> Headings:
    """From a (cells, G) velocity that comes a few cells at a time."""
    parts = [(chunk @ basis.astype(np.float32), chunk.std(1) * np.sqrt(len(basis), dtype="f4")) for chunk in velocity]
    table, speed = map(np.concatenate, zip(*parts, strict=True))
    return Headings(
        np.pad(table, [(0, 1), (0, 0)]), np.arange(len(speed)), np.array([1, 0], "f4") * _inverse(speed), speed
    )


def _inverse(speed: np.ndarray) -> np.ndarray:
    """(cells, 1), and 0 for a cell at rest, whose cosines are then 0."""
    return np.divide(1, speed, out=np.zeros_like(speed), where=speed > 0)[:, None]
