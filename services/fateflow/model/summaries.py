"""Summaries of joint posterior draws. The cells x genes ones come a tile at a time."""

from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numba import float32
from torch import Tensor

from fateflow.core.counts import LAYERS, chunks
from fateflow.core.threads import map_in_threads
from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.scan import kernel, scan
from fateflow.model.kinetics.table import Grid, compiled_table, filter_weights, interpolate, lineage_activity
from fateflow.model.posterior import Posterior, on_one_scale

SUMMARY_GRID_STEP = 0.05  # h. Finer than in training, since velocity is a difference of near-equal terms.
MAX_SUMMARY_ROWS = 4096
TABLE_BYTES = 2**27  # Of all draws, for one run of genes.
GENES_PER_TILE = (16, 128)
CELLS_PER_TILE, CELLS_PER_TASK = 2**15, 512
INTERVAL = (0.05, 0.95)


class Tile(NamedTuple):
    cells: slice
    genes: slice
    layers: dict[str, np.ndarray]


class Summaries:
    def __init__(self, posterior: Posterior, seed: int) -> None:
        self.posterior = posterior
        self.kinetics, times, sites = [], [], []
        for draw in posterior.draws(seed=seed):
            self.kinetics.append(draw.kinetics)
            times.append(draw.time)
            measurement = draw.measurement
            sites.append(torch.stack([measurement.gene_detection, measurement.dispersion.log()]))
        self.times = torch.stack(times)  # (draws, cells)
        self.origin = float(self.times.mean(0).min())  # Reported times start at the earliest cell.
        self.gene_detection, self.log_dispersion = torch.stack(sites).mean(0)

    @cached_property
    def cells(self) -> pd.DataFrame:
        table = pd.DataFrame(_describe("time", on_one_scale(self.times) - self.origin))
        table["time"] -= table["time"].min()  # Exactly 0, whatever the rounding.
        table["lineage"] = pd.Categorical(self.posterior.lineage.numpy().astype(str))
        table["detection"] = self.posterior.centre().sites["cell_detection"].numpy()
        return table

    @cached_property
    def genes(self) -> pd.DataFrame:
        table = pd.DataFrame(
            _describe("splicing_rate", self._stacked("splicing"))
            | _describe("degradation_rate", self._stacked("degradation"))
        )
        for index, layer in enumerate(LAYERS):
            table[f"detection_{layer}"] = self.gene_detection[index].numpy()
            table[f"dispersion_{layer}"] = self.log_dispersion[index].exp().numpy()
        return table

    def modules(self) -> pd.DataFrame:
        tree = self.posterior.tree
        times = {name: self._stacked(name).mean(0).numpy() - self.origin for name in ("switch_on", "switch_off")}
        speeds = {f"{name}_speed": self._stacked(name).mean(0).numpy() for name in ("rise", "fall")}
        return pd.DataFrame({"module": range(tree.modules), "follows": tree.parents} | times | speeds)

    def signatures(self) -> np.ndarray:
        """(genes, modules)"""
        return self._stacked("signature").mean(0).T.contiguous().numpy()

    def module_molecules(self) -> np.ndarray:
        """(cells, modules) the spliced molecules of the fitted genes that each module made, at posterior means."""
        mean = Kinetics(*(self._stacked(field.name).mean(0) for field in fields(Kinetics)))
        tree, time = self.posterior.tree, self.times.mean(0)
        grid = Grid.covering(float(time.max()), SUMMARY_GRID_STEP, MAX_SUMMARY_ROWS)
        runs = chunks(len(mean.splicing), 1024)
        courses: list[Any] = [  # Any, as mypy takes the sum of no tensors for 0.
            sum(compiled_table(mean.of_genes(genes), alone[None], grid)[1].sum(1) for genes in runs)
            for alone in torch.eye(tree.modules, dtype=torch.bool)
        ]
        molecules = interpolate(torch.stack(courses, dim=1), grid, time, torch.zeros_like(self.posterior.lineage))
        return (molecules * tree.paths[self.posterior.lineage]).numpy()

    def layers(self, threads: int) -> Iterator[Tile]:
        """Posterior means of the molecules and the velocity, which is worked out in each draw, and its sd."""
        (draws, cells), paths = self.times.shape, self.posterior.tree.paths
        grid = Grid.covering(float(self.times.max()), SUMMARY_GRID_STEP, MAX_SUMMARY_ROWS)
        bytes_per_gene = draws * 2 * len(paths) * grid.rows * 4
        width = int(np.clip(TABLE_BYTES // bytes_per_gene // 16 * 16, *GENES_PER_TILE))
        rates = torch.stack([self._stacked("splicing"), self._stacked("degradation")], dim=1)
        filters = [filter_weights(kinetics, grid) for kinetics in self.kinetics]
        activities = [lineage_activity(kinetics, paths, grid) for kinetics in self.kinetics]
        for genes in chunks(rates.shape[2], width):
            tables = np.empty((draws, 2, len(paths), grid.rows, genes.stop - genes.start), np.float32)

            def solve(draw: int, genes: slice = genes, tables: np.ndarray = tables) -> None:
                transcription = activities[draw] @ self.kinetics[draw].of_genes(genes).target
                scan(transcription.numpy(), filters[draw][:, :, genes].contiguous().numpy(), 0, tables[draw])

            map_in_threads(solve, range(draws), threads)
            for some in chunks(cells, CELLS_PER_TILE):
                yield Tile(some, genes, self._tile(tables, rates[:, :, genes].contiguous(), grid, some, threads))

    def _tile(self, tables: np.ndarray, rates: Tensor, grid: Grid, cells: slice, threads: int) -> dict[str, np.ndarray]:
        times, lineage = self.times[:, cells].numpy(), self.posterior.lineage[cells].numpy()
        order = np.lexsort([times[0], lineage])  # Keeps the tables' rows in the cache.
        moments = np.empty((4, len(order), tables.shape[-1]), np.float32)
        given = tables, rates.numpy(), np.ascontiguousarray(times.T) / np.float32(grid.step), lineage, moments
        map_in_threads(lambda span: _over_draws(order[span], *given), chunks(len(order), CELLS_PER_TASK), threads)
        return dict(zip(("Mu", "Ms", "velocity", "velocity_sd"), moments, strict=True))

    def _stacked(self, field: str) -> Tensor:
        return torch.stack([getattr(kinetics, field) for kinetics in self.kinetics])


def _describe(name: str, draws: Tensor) -> dict[str, np.ndarray]:
    low, high = np.quantile(draws.numpy(), INTERVAL, axis=0).astype(np.float32)
    return {name: draws.mean(0).numpy(), f"{name}_sd": draws.std(0).numpy(), f"{name}_q05": low, f"{name}_q95": high}


@kernel
def _over_draws(
    cells: np.ndarray,
    tables: np.ndarray,
    rates: np.ndarray,
    places: np.ndarray,
    lineage: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Set the `moments` of these cells. `places` is (cells, draws), in steps of the grid."""
    draws, _, _, rows, width = tables.shape
    unspliced, spliced, mean, squares = (
        np.empty(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    for cell in cells:
        unspliced[:] = spliced[:] = mean[:] = squares[:] = 0
        path = lineage[cell]
        for draw in range(draws):
            place = min(max(places[cell, draw], float32(0)), float32(rows - 1))
            k = np.uint64(min(int(place), rows - 2))
            late, weight, after = place - float32(k), float32(1 / (draw + 1)), k + np.uint64(1)
            for g in range(width):
                u = tables[draw, 0, path, k, g] + late * (tables[draw, 0, path, after, g] - tables[draw, 0, path, k, g])
                s = tables[draw, 1, path, k, g] + late * (tables[draw, 1, path, after, g] - tables[draw, 1, path, k, g])
                surprise = rates[draw, 0, g] * u - rates[draw, 1, g] * s - mean[g]  # Welford's method
                unspliced[g] += u
                spliced[g] += s
                mean[g] += weight * surprise
                squares[g] += surprise * (surprise - weight * surprise)
        for g in range(width):
            moments[0, cell, g], moments[1, cell, g] = unspliced[g] / draws, spliced[g] / draws
            moments[2, cell, g], moments[3, cell, g] = mean[g], np.sqrt(max(squares[g], 0) / (draws - 1))
