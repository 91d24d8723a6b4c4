"""The kinetics on a fine, even grid of times. For thousands of times this costs less than `lags.py` does.

Transcription on the grid is a (times, M) by (M, G) product. Unspliced RNA is that signal through a first-order
filter, and spliced RNA is the result through a second one. Each filter is exact for input that is linear over a
step, and has no pole at equal rates.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.scan import scan

# Keeps decaying tails out of the subnormal floats, on which a CPU is a hundred times slower.
ACTIVITY_FLOOR = 1e-9


class Grid(NamedTuple):
    """The times 0, step, 2 step, ... in hours. A table holds these rows for one lineage after another."""

    step: float
    rows: int

    @classmethod
    def covering(cls, hours: float, step: float, max_rows: int) -> "Grid":
        """A grid that reaches `hours`, with a longer step only if `max_rows` demands it."""
        step = max(step, hours / (max_rows - 2))
        return cls(step, max(2, math.floor(hours / step) + 2))

    def locate(self, time: Tensor, lineage: Tensor) -> tuple[Tensor, Tensor]:
        """The table row at or before each cell, and the way from it to the next row, in [0, 1]."""
        place = (time / self.step).clamp(0, self.rows - 1)
        row = place.detach().long().clamp(0, self.rows - 2)
        return lineage * self.rows + row, place - row


def module_activity(kinetics: Kinetics, time: Tensor) -> Tensor:
    """(times, M) each module's transcription as a share of its target."""
    since_on = (time[:, None] - kinetics.switch_on).clamp_min(0)
    hours_on = torch.minimum(since_on, kinetics.switch_off - kinetics.switch_on)
    decay = (kinetics.fall * (since_on - hours_on)).clamp_max(-math.log(ACTIVITY_FLOOR))
    return ACTIVITY_FLOOR - torch.expm1(-kinetics.rise * hours_on) * torch.exp(-decay)


def compiled_table(kinetics: Kinetics, paths: Tensor, grid: Grid, kept: np.ndarray | None = None) -> Tensor:
    """(2, lineages * rows, G) unspliced and spliced molecules, on the CPU and with no gradient.

    `paths` is (lineages, M), and true for the modules that a lineage passes through. If `kept` marks some of the
    rows, the others are left out.
    """
    kept = np.ones(len(paths) * grid.rows, bool) if kept is None else kept
    target, weights = kinetics.target.contiguous(), filter_weights(kinetics, paths, grid)
    table, activity = target.new_empty((2, int(kept.sum()), target.shape[1])), lineage_activity(kinetics, paths, grid)
    scan(activity.numpy(), target.numpy(), weights.numpy(), kept.reshape(len(paths), -1), table.numpy())
    return table


def interpolate(table: Tensor, grid: Grid, time: Tensor, lineage: Tensor) -> Tensor:
    """(..., cells, G) a table at each cell's time and lineage."""
    row, fraction = grid.locate(time, lineage)
    return torch.lerp(table.index_select(-2, row), table.index_select(-2, row + 1), fraction[:, None])


def lineage_activity(kinetics: Kinetics, paths: Tensor, grid: Grid) -> Tensor:
    """(lineages, rows, M)"""
    time = grid.step * torch.arange(grid.rows, dtype=kinetics.rise.dtype, device=paths.device)
    return paths[:, None] * module_activity(kinetics, time)


def filter_weights(kinetics: Kinetics, paths: Tensor, grid: Grid) -> Tensor:
    """(lineages, 2 layers, 4, G) the weights of y[k] = keep y[k-1] + now x[k] + before x[k-1], and y[0] = gain x[0]."""
    beta, gamma = kinetics.splicing, kinetics.degradation
    rate = torch.stack([beta, gamma]).double()  # The differences below cancel at slow rates.
    z = rate * (grid.step * kinetics.pace_along(paths).double())[:, None, None]
    keep, mean_kept = torch.exp(-z), -torch.expm1(-z) / z
    gain = (torch.stack([torch.ones_like(beta), beta]) / rate).expand_as(z)
    weights = torch.stack([keep, gain * (1 - mean_kept), gain * (mean_kept - keep), gain], dim=2)
    return weights.to(beta.dtype)
