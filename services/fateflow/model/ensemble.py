"""The posterior as the analyses use it: joint draws, their mean, and tables of the kinetics over time."""

import copy
from collections.abc import Iterator
from dataclasses import fields
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.table import Grid, compiled_table
from fateflow.model.posterior import Posterior, on_one_scale

GRID_STEP, STEP_OF_DRAWS = 0.05, 0.1  # h. The draws differ by far more than a coarser grid is off.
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
    def __init__(
        self, posterior: Posterior, draws: int, seed: int, origin: float, cells: np.ndarray | None = None
    ) -> None:
        """Of each draw, only the `cells` are kept."""
        kept = slice(None) if cells is None else torch.as_tensor(cells)
        self.tree, self.lineage, self.origin = posterior.tree, posterior.lineage[kept], origin
        self.weights_in_scale = posterior.weights_in_scale[kept]
        sampled = [
            (draw.kinetics, draw.time[kept], draw.lineage[kept].to(torch.uint8))
            for draw in posterior.draws(draws, seed)
        ]
        self.draws, self.lineages = [each[0] for each in sampled], [each[2] for each in sampled]
        self.times = torch.stack([each[1] for each in sampled])  # (draws, cells) hours since the first module went on
        self.time = self.times.mean(0)
        self.mean = Kinetics(
            *(torch.stack([getattr(each, f.name) for each in self.draws]).mean(0) for f in fields(Kinetics))
        )

    @property
    def reported_times(self) -> np.ndarray:
        """(draws, cells) on the scale of `obs["time"]`."""
        return on_one_scale(self.times, self.weights_in_scale).numpy() - self.origin

    def at_cells(self, time: np.ndarray, lineage: np.ndarray) -> "Ensemble":
        """For the `module_courses` of other cells, from their reported times."""
        other = copy.copy(self)
        other.time, other.lineage = torch.tensor(time + self.origin).clamp_min(0), torch.tensor(lineage)
        return other

    def velocity_draws(self, genes: np.ndarray) -> Iterator[Timeline]:
        for kinetics, time, lineages in zip(self.draws, self.times, self.lineages, strict=True):
            chosen = kinetics.of_genes(torch.as_tensor(genes))
            yield _solve(chosen, self.tree.paths, time, lineages.long(), STEP_OF_DRAWS).velocity

    def module_courses(self, genes: np.ndarray | None = None) -> Iterator[Course]:
        """At the posterior means. Cells of other lineages lie on a path with no module."""
        kinetics = self.mean if genes is None else self.mean.of_genes(torch.as_tensor(genes))
        for module, alone in enumerate(torch.eye(self.tree.modules, dtype=torch.bool)):
            is_on = self.tree.paths[self.lineage, module]
            paths = torch.stack([torch.zeros_like(alone), alone])
            yield _solve(kinetics, paths, self.time * is_on, is_on.long(), GRID_STEP)


def _solve(kinetics: Kinetics, paths: Tensor, time: Tensor, lineage: Tensor, step: float) -> Course:
    """Without the rows that no cell lies at, such as those of a trunk whose cells count to another lineage."""
    grid = Grid.covering(float(time.max()), step, MOST_ROWS)
    row, fraction = (part.numpy() for part in grid.locate(time, lineage))
    occupied = np.zeros(len(paths) * grid.rows, bool)
    occupied[row] = occupied[row + 1] = True
    unspliced, spliced = compiled_table(kinetics, paths, grid, occupied)
    velocity = unspliced.mul_(kinetics.splicing).addcmul_(spliced, -kinetics.degradation)
    pace = kinetics.pace_along(paths)[np.flatnonzero(occupied) // grid.rows]
    velocity[pace > 1] *= pace[pace > 1, None]
    row = (occupied.cumsum(dtype=np.int32) - 1)[row]
    return Course(Timeline(spliced.numpy(), row, fraction), Timeline(velocity.numpy(), row, fraction))
