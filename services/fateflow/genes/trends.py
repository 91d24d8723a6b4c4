"""A gene's expression along time, by local linear regression (Fan and Gijbels 1996)."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

POINTS = 40
WIDTH = 0.05  # The kernel's sd, as a share of the time that the cells span.
LEAST_CELLS = 10  # Within one sd. Where cells are fewer, the kernel widens.
SPAN = (0.002, 0.99)  # Quantiles of time. A few stragglers would take up most of the axis.
LEVEL = 0.95


class Trends(NamedTuple):
    time: np.ndarray  # (POINTS,)
    mean: np.ndarray  # (POINTS, genes)
    error: np.ndarray  # (POINTS, genes) its standard error

    def band(self) -> tuple[np.ndarray, np.ndarray]:
        reach = special.ndtri((1 + LEVEL) / 2) * self.error
        return (self.mean - reach).clip(0), self.mean + reach

    def strength(self) -> np.ndarray:
        """(genes,) how much each changes, in standard errors."""
        return self.mean.std(0) / np.sqrt(np.square(self.error).mean(0) + 1e-4)

    def onset(self) -> np.ndarray:
        """(genes,) when each last rises through half way from its lowest to its peak. NaN if it starts at its peak."""
        peak, genes = self.mean.argmax(0), np.arange(self.mean.shape[1])
        before = np.arange(len(self.time))[:, None] <= peak
        half = (self.mean.min(0, where=before, initial=np.inf) + self.mean.max(0)) / 2
        last = ((self.mean < half) * before * np.arange(len(self.time))[:, None]).argmax(0).clip(max=len(self.time) - 2)
        low, high = self.mean[last, genes], self.mean[last + 1, genes]
        way = ((half - low) / (high - low).clip(1e-9)).clip(0, 1)
        return np.where(peak > 0, self.time[last] + way * (self.time[1] - self.time[0]), np.nan)


def time_points(time: np.ndarray) -> np.ndarray:
    first, last = np.quantile(time, SPAN)
    return np.linspace(first, max(last, first + 1e-3), POINTS)


def smooth_trends(time: np.ndarray, values: sparse.csr_matrix) -> Trends:
    """From the (cells,) times and the (cells, genes) values of one lineage."""
    points = time_points(time)
    offsets = time - points[:, None]
    width = np.maximum(WIDTH * np.ptp(points), np.sort(np.abs(offsets), axis=1)[:, min(LEAST_CELLS, len(time)) - 1])
    kernel = np.exp(-0.5 * np.square(offsets / width[:, None]))
    kernel /= kernel.sum(1, keepdims=True)
    kernel[kernel < 1e-15] = 0  # In single precision it would be subnormal, and slow.
    centre = (kernel * offsets).sum(1, keepdims=True)
    spread = (kernel * np.square(offsets - centre)).sum(1, keepdims=True) + 1e-3 * width[:, None] ** 2
    weights = kernel * (1 - centre * (offsets - centre) / spread)
    level, mean = np.split((np.vstack([kernel, weights]).astype(values.dtype) @ values).astype(float), 2)
    squares = sparse.csr_matrix((values.data**2, values.indices, values.indptr), values.shape)  # `power` would sort.
    variance = (kernel.astype(values.dtype) @ squares - np.square(level)).clip(0)
    return Trends(points, mean.clip(0), np.sqrt(variance * np.square(weights).sum(1, keepdims=True)))
