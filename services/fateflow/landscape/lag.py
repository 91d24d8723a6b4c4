"""Does RNA velocity run ahead of uncertainty? Arrays hold the cells of one path, in its order.

A lag is positive where velocity leads, and is a share of the smoothed series' length.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, sparse, stats

from fateflow.landscape.profiles import moving_average, window_size

RESAMPLES = 200
INTERVAL = (0.025, 0.975)
LONGEST_LAG = 0.25
GENE_STEPS = 200  # Genes' series are averaged into this many steps, so their cost does not grow with the cells.
LEAST_CELLS = 40
LEAST_R = 0.5
TREND_P = 0.001
NO_LAG, VELOCITY_LEADS, UNCERTAINTY_LEADS = "no_evidence", "velocity_leads", "uncertainty_leads"


@dataclass(frozen=True)
class Lags:
    """For each pair of series. All but the verdict are NaN where one of the two is constant."""

    shifts: np.ndarray  # (shifts,) the lags that were tried
    curves: np.ndarray  # (shifts, series) Pearson's r at each
    lag: np.ndarray
    r: np.ndarray
    interval: np.ndarray  # (2, series)
    verdict: np.ndarray


def measure_lags(speed: np.ndarray, nll: np.ndarray, rng: np.random.Generator, steps: int | None = None) -> Lags:
    """Cross-correlate the smoothed columns of two (cells, series) arrays.

    Smoothing voids the usual p-values, so the interval comes from resampling cells before it. Resampling cannot show
    that a wiggle is noise, so a lag is claimed only if both series also change along the path and resemble each other.
    """
    cells = len(speed)
    steps = min(steps or cells, cells)
    shifts, curves = _curves(speed, nll, np.arange(cells), steps)
    varies = (np.ptp(speed, axis=0) > 0) & (np.ptp(nll, axis=0) > 0) & np.isfinite(curves).any(axis=0)
    draws = (np.sort(rng.integers(cells, size=cells)) for _ in range(RESAMPLES))
    resampled = [_best_shift(*_curves(speed, nll, drawn, steps)) for drawn in draws]
    low, high = np.quantile(resampled, INTERVAL, axis=0, method="closest_observation")
    lag, r = _best_shift(shifts, curves), np.nan_to_num(curves, nan=-1).max(axis=0)
    # At the end of the range the correlation is still rising: the two do not have one shape.
    sound = varies & _has_trend(speed) & _has_trend(nll) & (r >= LEAST_R) & (np.abs(lag) < shifts[-1])
    verdict = np.select(
        [sound & (low > 0) & (lag > 0), sound & (high < 0) & (lag < 0)], [VELOCITY_LEADS, UNCERTAINTY_LEADS], NO_LAG
    )
    curves, lag, r, interval = (np.where(varies, values, np.nan) for values in (curves, lag, r, [low, high]))
    return Lags(shifts, curves, lag, r, interval, verdict)


def peak_lag(speed: np.ndarray, nll: np.ndarray, pseudotime: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The pseudotime of the NLL's peak less that of the speed's, and the two ends of its interval."""
    series, cells = np.column_stack([pseudotime, speed, nll]), len(speed)

    def between_peaks(drawn: np.ndarray) -> float:
        when, smooth_speed, smooth_nll = moving_average(series[drawn], window_size(cells)).T
        return when[smooth_nll.argmax()] - when[smooth_speed.argmax()]

    resampled = [between_peaks(np.sort(rng.integers(cells, size=cells))) for _ in range(RESAMPLES)]
    return np.array([between_peaks(np.arange(cells)), *np.quantile(resampled, INTERVAL)])


def cross_correlation(first: np.ndarray, second: np.ndarray, reach: int) -> np.ndarray:
    """(2 reach + 1, series) Pearson's r of first[i] and second[i + l] over their overlap, for |l| <= reach."""
    length, shifts = len(first), np.arange(-reach, reach + 1)
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    padded = fft.next_fast_len(length + reach, real=True)
    products = fft.irfft(fft.rfft(first, padded, axis=0).conj() * fft.rfft(second, padded, axis=0), padded, axis=0)
    overlap = (length - np.abs(shifts))[:, None]

    def sum_and_spread(values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        running = (np.cumsum(np.vstack([np.zeros_like(terms[:1]), terms]), axis=0) for terms in (values, values**2))
        total, squares = (sums[starts + overlap[:, 0]] - sums[starts] for sums in running)
        spread = squares - total**2 / overlap
        return total, np.where(spread > 1e-9 * squares.max(axis=0), spread, np.nan)

    first_sum, first_spread = sum_and_spread(first, np.maximum(-shifts, 0))
    second_sum, second_spread = sum_and_spread(second, np.maximum(shifts, 0))
    return (products[shifts] - first_sum * second_sum / overlap) / np.sqrt(first_spread * second_spread)


def _curves(speed: np.ndarray, nll: np.ndarray, drawn: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    averaging = _averaging(drawn, steps, speed.dtype)
    window = max(1, round(window_size(len(drawn)) * steps / len(drawn)))
    first, second = (moving_average(averaging @ values, window) for values in (speed, nll))
    reach = int(LONGEST_LAG * len(first))
    return np.arange(-reach, reach + 1) / len(first), cross_correlation(first, second, reach)


def _averaging(drawn: np.ndarray, steps: int, dtype: np.dtype) -> sparse.csr_array:
    """(steps, cells), whose rows average equal runs of the cells drawn."""
    starts = np.arange(steps + 1) * len(drawn) // steps
    weights = np.repeat(1 / np.diff(starts), np.diff(starts)).astype(dtype)
    return sparse.csr_array((weights, drawn, starts), shape=(steps, len(drawn)))


def _best_shift(shifts: np.ndarray, curves: np.ndarray) -> np.ndarray:
    return shifts[np.nan_to_num(curves, nan=-1).argmax(axis=0)]


def _has_trend(values: np.ndarray) -> np.ndarray:
    """(series,) whether windows that share no cell differ by more than their cells' scatter explains."""
    windows = np.array_split(values, len(values) // window_size(len(values)))
    within = sum(len(window) * window.var(axis=0, dtype=float) for window in windows)
    mean = values.mean(axis=0, dtype=float)
    between = sum(len(window) * (window.mean(axis=0, dtype=float) - mean) ** 2 for window in windows)
    freedom = len(windows) - 1, len(values) - len(windows)
    return between / freedom[0] > stats.f.isf(TREND_P, *freedom) * within / freedom[1]
