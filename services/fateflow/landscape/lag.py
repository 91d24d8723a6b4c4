"""Does RNA velocity run ahead of uncertainty? Arrays hold the cells of one path, in its order.

A lag is positive where velocity leads, and is a share of the smoothed series' length.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from fateflow.landscape import kernels
from fateflow.landscape.profiles import moving_average, resampled_cells, window_size

RESAMPLES, SUMMED_RESAMPLES = 200, 1000
LEAST_SUPPORT = 0.975  # The share of the resamples that a lag must survive.
INTERVAL = (0.025, 0.975)
LONGEST_LAG = 0.25
GENE_STEPS = 200  # Genes' series are averaged into this many steps, so their cost does not grow with the cells.
SUMMED_STEPS, SUMMED_CELLS = 400, 4000  # The same for the sums' resamples, which see at most so many cells.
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
    support: np.ndarray
    verdict: np.ndarray


def measure_lags(speed: np.ndarray, nll: np.ndarray, rng: np.random.Generator, steps: int | None = None) -> Lags:
    """Cross-correlate the smoothed columns of two (cells, series) arrays, and resample the cells."""
    steps, speed, nll = min(steps or len(speed), len(speed)), np.ascontiguousarray(speed), np.ascontiguousarray(nll)
    draws = (resampled_cells(len(speed), rng) for _ in range(RESAMPLES))
    return _judged(speed, nll, steps, np.array([_best(*_curves(speed, nll, drawn, steps)) for drawn in draws]))


def summed_lags(speed: np.ndarray, nll: np.ndarray, redrawn: np.ndarray) -> Lags:
    """For the (cells,) speed against each column of `nll`, given what `redrawn_lags` found."""
    return _judged(np.column_stack([speed] * nll.shape[1]), nll, len(speed), redrawn)


def redrawn_lags(velocity: np.ndarray, terms: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """(resamples, lag and likeness, series) with both cells and genes drawn anew. All arrays are (cells, genes).

    Speed and NLL are sums over genes, and a few strong genes can set their shape. Such a lag is theirs alone.
    """
    cells, genes = velocity.shape
    weights = rng.multinomial(genes, np.full(genes, 1 / genes), SUMMED_RESAMPLES).astype(np.float32)
    drawn = np.sort(rng.integers(cells, size=(SUMMED_RESAMPLES, cells)).astype(np.int32), axis=1)
    drawn = drawn.T.astype(np.intp, "C") * SUMMED_RESAMPLES + np.arange(SUMMED_RESAMPLES)

    def sums(each: np.ndarray) -> np.ndarray:
        """(cells, resamples)"""
        return (each.astype(np.float32, copy=False) @ weights.T).take(drawn)

    speed, steps = np.sqrt(sums(np.square(velocity))), min(SUMMED_STEPS, cells)
    found = [_best(*_curves(speed, sums(each), np.arange(cells), steps)) for each in terms]
    return np.transpose(found)


def _judged(speed: np.ndarray, nll: np.ndarray, steps: int, resampled: np.ndarray) -> Lags:
    """Smoothing voids the usual p-values, so a lag has to come back, with its sign and likeness, in the resamples.

    Resampling cannot show that a wiggle is noise, so both series must also change along the path.
    """
    shifts, curves = _curves(speed, nll, np.arange(len(speed)), steps)
    varies = (np.ptp(speed, axis=0) > 0) & (np.ptp(nll, axis=0) > 0) & np.isfinite(curves).any(axis=0)
    (lag, is_alike), r = _best(shifts, curves), np.fmax(curves, -1).max(axis=0)
    ends = np.quantile(resampled[:, 0], INTERVAL, axis=0, method="closest_observation")
    support = np.mean((resampled[:, 0] * lag > 0) & (resampled[:, 1] > 0), axis=0)
    sound = varies & _has_trend(speed) & _has_trend(nll) & (is_alike > 0) & (support >= LEAST_SUPPORT)
    verdict = np.select([sound & (lag > 0), sound & (lag < 0)], [VELOCITY_LEADS, UNCERTAINTY_LEADS], NO_LAG)
    curves, lag, r, ends, support = (np.where(varies, each, np.nan) for each in (curves, lag, r, ends, support))
    return Lags(shifts, curves, lag, r, ends, support, verdict)


def peak_lag(speed: np.ndarray, nll: np.ndarray, pseudotime: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The pseudotime of the NLL's peak less that of the speed's, and the two ends of its interval."""
    series, cells = np.column_stack([pseudotime, speed, nll]), len(speed)

    def between_peaks(drawn: np.ndarray) -> float:
        when, smooth_speed, smooth_nll = moving_average(series[drawn], window_size(cells)).T
        return when[smooth_nll.argmax()] - when[smooth_speed.argmax()]

    resampled = [between_peaks(resampled_cells(cells, rng)) for _ in range(RESAMPLES)]
    return np.array([between_peaks(np.arange(cells)), *np.quantile(resampled, INTERVAL)])


def cross_correlation(first: np.ndarray, second: np.ndarray, reach: int) -> np.ndarray:
    """(2 reach + 1, series) Pearson's r of the centred first[i] and second[i + l] where they overlap, |l| <= reach."""
    padded = fft.next_fast_len(len(first) + reach, real=True)
    left, right = (fft.rfft(each, padded, axis=0) for each in (first, second))
    right *= np.conj(left, out=left)
    return kernels.overlap_correlations(first, second, np.ascontiguousarray(fft.irfft(right, padded, axis=0)), reach)


def _curves(speed: np.ndarray, nll: np.ndarray, drawn: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """In the precision of the series."""
    window = max(1, round(window_size(len(drawn)) * steps / len(drawn)))
    first, second = (kernels.smoothed(np.ascontiguousarray(values), drawn, steps, window) for values in (speed, nll))
    reach = int(LONGEST_LAG * len(first))
    return np.arange(-reach, reach + 1) / len(first), cross_correlation(first, second, reach)


def _best(shifts: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """(2, series) the lag, and 1 where the two have one shape. At the end of the range, r is still rising."""
    curves = np.fmax(curves, -1)  # Without NaN.
    lag = shifts[curves.argmax(axis=0)]
    return np.array([lag, (curves.max(axis=0) >= LEAST_R) & (np.abs(lag) < shifts[-1])])


def _has_trend(values: np.ndarray) -> np.ndarray:
    """(series,) whether windows that share no cell differ by more than their cells' scatter explains."""
    windows = np.array_split(values, len(values) // window_size(len(values)))
    within = sum(len(window) * window.var(axis=0, dtype=float) for window in windows)
    mean = values.mean(axis=0, dtype=float)
    between = sum(len(window) * (window.mean(axis=0, dtype=float) - mean) ** 2 for window in windows)
    freedom = len(windows) - 1, len(values) - len(windows)
    return between / freedom[0] > special.fdtri(*freedom, 1 - TREND_P) * within / freedom[1]
