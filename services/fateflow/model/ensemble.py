"""The posterior as the analyses use it: joint draws, their mean, and tables of the kinetics over time."""

from collections.abc import Iterator
from dataclasses import fields
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.table import Grid, compiled_table
from fateflow.model.posterior import Posterior, on_one_scale

GRID_STEP = 0.05  # h, as in the fit's own summaries.
MOST_ROWS = 4096


class Timeline(NamedTuple):
    """Values of the genes on a grid of times, and where on it each cell lies."""

    table: np.ndarray  # (rows, G)
    row: np.ndarray  # (cells,) the row at or before the cell
    fraction: np.ndarray  # (cells,) the way from it to the next row

    def at_cells(self, values: np.ndarray) -> np.ndarray:
        """(cells,) from one value for each row."""
        return values[self.row] + self.fraction * (values[self.row + 1] - values[self.row])


class Course(NamedTuple):
    """Spliced molecules and velocity, of one module or of all."""

    spliced: Timeline
    velocity: Timeline


class Ensemble:
    def __init__(self, posterior: Posterior, draws: int, seed: int, origin: float) -> None:
        self.tree, self.lineage, self.origin = posterior.tree, posterior.lineage, origin
        sampled = [(draw.kinetics, draw.time) for draw in posterior.draws(draws, seed)]
        self.draws = [kinetics for kinetics, _ in sampled]
        self.times = torch.stack([time for _, time in sampled])  # (draws, cells) hours since the first module went on
        self.time = self.times.mean(0)
        self.mean = Kinetics(
            *(torch.stack([getattr(each, f.name) for each in self.draws]).mean(0) for f in fields(Kinetics))
        )

    @property
    def reported_times(self) -> np.ndarray:
        """(draws, cells) on the scale of `obs["time"]`."""
        return on_one_scale(self.times).numpy() - self.origin

    def velocity_draws(self, genes: np.ndarray) -> Iterator[Timeline]:
        for kinetics, time in zip(self.draws, self.times, strict=True):
            yield _solve(kinetics.of_genes(torch.as_tensor(genes)), self.tree.paths, time, self.lineage).velocity

    def module_courses(self, genes: np.ndarray | None = None) -> Iterator[Course]:
        """At the posterior means. Cells of other lineages lie at time zero, before any module has made anything."""
        kinetics = self.mean if genes is None else self.mean.of_genes(torch.as_tensor(genes))
        for module, alone in enumerate(torch.eye(self.tree.modules, dtype=torch.bool)):
            time = torch.where(self.tree.paths[self.lineage, module], self.time, 0)
            yield _solve(kinetics, alone[None], time, torch.zeros_like(self.lineage))


def _solve(kinetics: Kinetics, paths: Tensor, time: Tensor, lineage: Tensor) -> Course:
    grid = Grid.covering(float(time.max()), GRID_STEP, MOST_ROWS)
    unspliced, spliced = compiled_table(kinetics, paths, grid)
    velocity = unspliced.mul_(kinetics.splicing).addcmul_(spliced, -kinetics.degradation)
    row, fraction = (part.numpy() for part in grid.locate(time, lineage))
    return Course(Timeline(spliced.numpy(), row, fraction), Timeline(velocity.numpy(), row, fraction))
