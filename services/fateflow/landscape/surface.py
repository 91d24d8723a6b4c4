"""The landscape: a smooth surface of NLL over two coordinates, fitted as D'Errico's gridfit does."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage, sparse

from fateflow.core.counts import chunks
from fateflow.core.expression import Projection

NODES = 30
OUTLIER_SDS = 3
CELLS_PER_BLOCK = 8192


@dataclass(frozen=True)
class Surface:
    x: np.ndarray  # (NODES,)
    y: np.ndarray  # (NODES,)
    height: np.ndarray  # (NODES, NODES), x first
    supported: np.ndarray  # (NODES, NODES) False where no adjoining square holds a cell: an extrapolation.
    fitted: np.ndarray  # (cells,) False for the outliers that were left out.

    def at(self, points: np.ndarray) -> np.ndarray:
        """The height at (cells, 2) points. One outside the grid takes that of the nearest edge."""
        return _interpolation(*_locate(points, self.x, self.y)) @ self.height.ravel()


def principal_plane(counts: np.ndarray) -> np.ndarray:
    """(cells, 2) the first principal components of the z-scored square roots of the pseudo-counts."""

    def blocks() -> Iterator[np.ndarray]:
        return (np.sqrt(counts[cells], dtype=float) for cells in chunks(len(counts), CELLS_PER_BLOCK))

    plane = Projection.of_standardised(blocks, 2)
    return np.vstack([plane.project(block) for block in blocks()])


def fit_surface(points: np.ndarray, nll: np.ndarray) -> Surface:
    """Least squares on triangles, with a penalty on second differences that leaves a plane untouched."""
    fitted = np.abs(nll - nll.mean()) < (OUTLIER_SDS * nll.std(ddof=1) or np.inf)
    x, y = (np.linspace(axis.min(), axis.min() + (np.ptp(axis) or 1), NODES) for axis in points[fitted].T)
    square, offset = _locate(points[fitted], x, y)
    design = _interpolation(square, offset)
    second = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(NODES - 2, NODES))
    bends = sparse.vstack([sparse.kron(second, sparse.eye_array(NODES)), sparse.kron(sparse.eye_array(NODES), second)])
    stiffness = design.sum(axis=0).max() / abs(bends).sum(axis=0).max()
    normal = (design.T @ design + stiffness**2 * bends.T @ bends).toarray()
    # Cells on one line leave the tilt across it free, and the least-norm solution then keeps it level.
    mean = nll[fitted].mean()
    height = mean + linalg.lstsq(normal, design.T @ (nll[fitted] - mean), cond=1e-13, lapack_driver="gelsy")[0]
    corners = np.zeros((NODES, NODES), bool)
    corners[tuple(square.T)] = True
    supported = ndimage.maximum_filter(corners, size=2, mode="constant")
    return Surface(x, y, height.reshape(NODES, NODES), supported, fitted)


def _locate(points: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's square, by its low corner, and its offsets in it from 0 to 1. Both are (cells, 2)."""
    position = np.clip((points - [x[0], y[0]]) / [x[1] - x[0], y[1] - y[0]], 0, NODES - 1)
    square = np.minimum(position.astype(np.int64), NODES - 2)
    return square, position - square


def _interpolation(square: np.ndarray, offset: np.ndarray) -> sparse.csr_array:
    """(cells, nodes). Each square is cut from its low corner to its high one."""
    low, (p, q) = square @ [NODES, 1], offset.T
    nodes = np.column_stack([low, low + NODES + 1, low + np.where(p > q, NODES, 1)])
    weights = np.column_stack([1 - np.maximum(p, q), np.minimum(p, q), np.abs(p - q)])
    return sparse.csr_array((weights.ravel(), nodes.ravel(), np.arange(0, nodes.size + 1, 3)), (len(low), NODES**2))
