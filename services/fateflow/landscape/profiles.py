"""Uncertainty along a path, the test for a hill, and the control for expression level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WINDOW_SHARE = 0.1
LEAST_WINDOW = 10
HILL_SIGMAS = 3
CURVE_POINTS = 500
GENE_WINDOWS = 19  # Each overlaps the next by half.
LOG_LEVELS = np.log2(np.arange(256) + 1.0)


def cells_along(
    path: Sequence[int], labels: np.ndarray, pseudotime: np.ndarray, capture_time: np.ndarray | None
) -> np.ndarray:
    """The cells of the path's clusters, by pseudotime, then capture time, then their order in the table."""
    cells = np.flatnonzero(np.isin(labels, path))
    return cells[np.lexsort([key[cells] for key in (capture_time, pseudotime) if key is not None])]


def window_size(cells: int) -> int:
    """A path of fewer cells than the least window is one window."""
    return min(cells, max(LEAST_WINDOW, int(WINDOW_SHARE * cells + 0.5)))


def moving_average(values: np.ndarray, window: int) -> np.ndarray:
    """Over the first axis, full windows only."""
    sums = np.cumsum(values, axis=0, dtype=float)
    return np.concatenate([sums[window - 1 : window], sums[window:] - sums[:-window]]) / window


def resampled_cells(cells: int, rng: np.random.Generator) -> np.ndarray:
    """Drawn with replacement, and in their order."""
    return np.repeat(np.arange(cells), np.bincount(rng.integers(cells, size=cells), minlength=cells))


def thinned(curve: np.ndarray) -> np.ndarray:
    """Enough points of a smooth curve to draw it."""
    return curve[np.linspace(0, len(curve) - 1, min(len(curve), CURVE_POINTS)).round().astype(int)]


@dataclass(frozen=True)
class Profile:
    pseudotime: np.ndarray  # (windows,)
    height: np.ndarray  # (windows,)
    window: int
    bar: float  # What the rise and the fall must both exceed.

    @property
    def peak(self) -> int:
        return int(self.height.argmax())

    @property
    def rise(self) -> float:
        return float(self.height.max() - self.height[0])

    @property
    def fall(self) -> float:
        return float(self.height.max() - self.height[-1])

    @property
    def hill(self) -> bool:
        return min(self.rise, self.fall) > self.bar


def path_profile(values: np.ndarray, pseudotime: np.ndarray, labels: np.ndarray) -> Profile:
    """All three are for the cells of one path, in its order."""
    window = window_size(len(values))
    _, cluster, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    within = values - (np.bincount(cluster, values) / sizes)[cluster]
    sigma = np.sqrt(np.square(within).sum() / max(len(values) - len(sizes), 1))
    bar = float(HILL_SIGMAS * sigma * np.sqrt(2 / window))
    return Profile(moving_average(pseudotime, window), moving_average(values, window), window, bar)


def gene_windows(cells: np.ndarray) -> list[np.ndarray]:
    """A few of the moving average's windows over a path's `cells`, from its first to its last."""
    window = window_size(len(cells))
    firsts = np.unique(np.linspace(0, len(cells) - window, GENE_WINDOWS).round().astype(int))
    return [cells[first : first + window] for first in firsts]


def expression_level(counts: np.ndarray) -> np.ndarray:
    """(cells,) the sum over genes of log2(m + 1)."""
    return np.concatenate(
        [LOG_LEVELS[counts[first : first + 4096]].sum(axis=1) for first in range(0, len(counts), 4096)]
    )


def level_slope(values: np.ndarray, level: np.ndarray) -> float:
    """Of the straight line in `level` that fits `values` best."""
    return float(np.linalg.lstsq((level - level.mean())[:, None], values - values.mean())[0][0])


def residuals(values: np.ndarray, level: np.ndarray) -> np.ndarray:
    """What that line leaves of `values`."""
    return values - values.mean() - level_slope(values, level) * (level - level.mean())
