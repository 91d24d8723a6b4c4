"""Where a hill's peak lies on its path: in which cluster, and on which side of a fork."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fateflow.landscape.profiles import moving_average, resampled_cells, window_size

RESAMPLES = 200
FIRM_SHARE = 0.9  # Of the resamples must put the peak on one side, or the side is unclear.
SIDES = {-1: "before", 0: "at", 1: "after"}


def peak_step(values: np.ndarray, steps: np.ndarray) -> int:
    """The commonest cluster in the highest window. `steps` gives each cell's cluster by its place in the path."""
    window = window_size(len(values))
    first = moving_average(values, window).argmax()
    return int(np.bincount(steps[first : first + window]).argmax())


def against_fork(
    values: np.ndarray, steps: np.ndarray, forks: Sequence[int], rng: np.random.Generator
) -> tuple[int, dict[str, Any]]:
    """The one of the path's `forks` that is nearest to the peak, and where resampled cells put the peak from there."""
    peak = peak_step(values, steps)
    fork = min(forks, key=lambda step: abs(step - peak))
    draws = (resampled_cells(len(values), rng) for _ in range(RESAMPLES))
    sides = Counter(SIDES[np.sign(peak_step(values[drawn], steps[drawn]) - fork)] for drawn in draws)
    side = SIDES[np.sign(peak - fork)]
    support = sides[side] / RESAMPLES
    return fork, {"peak_is": side if support >= FIRM_SHARE else "unclear", "support": support}
