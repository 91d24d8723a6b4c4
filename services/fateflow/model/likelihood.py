"""The negative binomial log-likelihood of a block of cells, in a plain form and a fused one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.model.blocks import CellBlock
from fateflow.model.fused import FusedPass, Inputs
from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.table import Grid, compiled_table, filter_inputs, interpolate, plain_table
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.posterior import Posterior
from fateflow.model.sites import Measurement

GRID_STEP = 0.2  # h. Its error is measured by benchmarks/grid_error.py.
MAX_GRID_ROWS = 1024
GRID_MARGIN = 1.15  # Room for the draws, and for the axis to stretch before the grid is next laid.


class Pending(NamedTuple):
    """A log-likelihood that other threads may still be working on. Its value is `term + rest()`, in float64."""

    term: Tensor  # It has the whole gradient.
    rest: Callable[[], float]


@dataclass
class Likelihood:
    """The trainer keeps `grid` over the cells' times. The fused form is for float32 on the CPU."""

    tree: ModuleTree
    grid: Grid
    fused: bool
    threads: int = 1

    def table(self, kinetics: Kinetics) -> Tensor:
        return (compiled_table if self.fused else plain_table)(kinetics, self.tree.paths, self.grid)

    def begin(
        self,
        kinetics: Kinetics,
        measurement: Measurement,
        time: Tensor,
        lineage: Tensor,
        detection: Tensor,
        block: CellBlock,
    ) -> Pending:
        """The sum over the block. `time`, in hours, `lineage` and `detection` are (cells,)."""
        ambient, theta = measurement.ambient, measurement.dispersion
        gain = measurement.gene_detection / theta
        if self.fused:
            row, fraction = self.grid.locate(time, lineage)
            filters = filter_inputs(kinetics, self.tree.paths, self.grid)
            running = FusedPass(Inputs(*filters, ambient, gain, theta, fraction, detection), row, block, self.threads)
            return Pending(running.zero_with_gradient, lambda: running.value() - block.log_factorials)
        molecules = interpolate(self.table(kinetics), self.grid, time, lineage).transpose(0, 1)
        odds = detection[:, None, None] * gain * (molecules + ambient.index_select(0, block.batch))
        counts = block.counts.to(odds.device, non_blocking=True).to(odds.dtype)
        total = (counts * odds.log() - (counts + theta) * odds.log1p()).sum(2).sum(dtype=torch.float64)
        return Pending(total + _log_rising(theta, block), lambda: -block.log_factorials)


def training_grid(posterior: Posterior) -> Grid:
    return Grid.covering(GRID_MARGIN * float(posterior.centre().time.max()), GRID_STEP, MAX_GRID_ROWS)


def _log_rising(theta: Tensor, block: CellBlock) -> Tensor:
    """The sum of log(theta (theta + 1) ... (theta + count - 1)). In float64, as the terms cancel at large theta."""
    column, value, times = (
        part.to(theta.device, non_blocking=True) for part in (block.column, block.value, block.times)
    )
    theta = theta.double().flatten().index_select(0, column)
    return times.double() @ (torch.lgamma(theta + value) - torch.lgamma(theta))
