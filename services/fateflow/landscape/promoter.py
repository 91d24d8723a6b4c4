"""The two-state promoter on a grid of rates (Papili Gao et al. 2023, F1000Research 12:426)."""

import functools
import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize, special

LEVELS = 201  # Pseudo-counts 0 to 200.
LOG_FLOOR = -744.44  # ln of the smallest positive double.
LEAST_MASS = 0.99  # Rates that put more than the rest above 200 are left out.

ON_RATES = (0.5, 1, 2, 3, 4, 5)
OFF_RATES = (0.25, 0.5, *range(1, 20))
SYNTHESIS_RATES = range(1, 452, 50)


@dataclass(frozen=True)
class Grid:
    """Rates, each (points,) and in units of the decay rate, and ln P(m | rates), (LEVELS, points)."""

    on: np.ndarray
    off: np.ndarray
    synthesis: np.ndarray
    log_p: np.ndarray

    def with_dropout(self, rate: float) -> Self:
        """The model in which a level m is seen as 0 with probability exp(-rate m)."""
        exposure = rate * np.arange(LEVELS)[:, None]
        zero = special.logsumexp(self.log_p - exposure, axis=0)
        seen = self.log_p[1:] + np.log(-np.expm1(-exposure[1:]))
        return replace(self, log_p=np.maximum(np.vstack([zero, seen]), LOG_FLOOR))


def log_probabilities(on: np.ndarray, off: np.ndarray, synthesis: np.ndarray) -> np.ndarray:
    """(LEVELS, points) ln P(m) at steady state, where m ~ Poisson(synthesis p) and p ~ Beta(on, off)."""
    # Kummer's transformation of the textbook 1F1(.; .; -synthesis), whose alternating terms cancel badly.
    m, series = np.arange(LEVELS)[:, None], np.empty((LEVELS, len(on)))
    series[-2:] = special.hyp1f1(off, on + off + m[-2:], synthesis)
    for level in range(LEVELS - 2, 0, -1):  # The recurrence 13.3.2 of the DLMF, which is stable downwards.
        b = on + off + level
        terms = b * (b - 1 + synthesis) * series[level] - synthesis * (b - off) * series[level + 1]
        series[level - 1] = terms / (b * (b - 1))
    poisson = m * np.log(synthesis) - synthesis - special.gammaln(m + 1)
    return poisson + special.betaln(on + m, off) - special.betaln(on, off) + np.log(series)


@functools.cache
def promoter_grid() -> Grid:
    on, off, synthesis = np.array(list(itertools.product(ON_RATES, OFF_RATES, SYNTHESIS_RATES))).T
    log_p = log_probabilities(on, off, synthesis)
    kept = np.exp(log_p).sum(axis=0) > LEAST_MASS
    return Grid(on[kept], off[kept], synthesis[kept], np.ascontiguousarray(np.maximum(log_p[:, kept], LOG_FLOOR)))


def dropout_rate(histograms: np.ndarray) -> float:
    """Least squares of each gene's share of zeros against exp(-rate x its mean level), from (genes, LEVELS)."""
    shares = histograms / histograms.sum(axis=1, keepdims=True)
    zeros, means = shares[:, 0], shares @ np.arange(LEVELS)

    def loss(rate: float) -> float:
        return float(np.square(zeros - np.exp(-rate * means)).sum())

    # The loss is flat far from its minimum, so a coarse scan brackets it first.
    rates = np.geomspace(1e-4, 1e2, 61)
    best = int(np.argmin([loss(rate) for rate in rates]))
    bracket = rates[max(best - 1, 0)], rates[min(best + 1, len(rates) - 1)]
    return float(optimize.minimize_scalar(loss, bounds=bracket, options={"xatol": 1e-9}).x)
