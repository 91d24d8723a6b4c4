"""Summaries of joint posterior draws. The cells x genes ones come a tile at a time.

Given its place on the tree, a cell's layers depend only on the genes. So the draws are summed once, at rows along the
tree, and each cell takes the mean of those rows under its own posterior.
"""

import math
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fateflow.core.counts import LAYERS, chunks
from fateflow.core.threads import map_in_threads
from fateflow.model.bystanders import with_own_ratios
from fateflow.model.cycle_summaries import cycle_columns, with_cycle
from fateflow.model.kernels import decayed, product, sparse_products
from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.lags import lag_edges, memory, past_activity, without_dust
from fateflow.model.one_thread import one_torch_thread
from fateflow.model.posterior import DRAWS, Posterior, on_one_scale

ROWS_PER_MODULE = 12
LEAST_CHANCE, REACH = 1e-3, 3.5  # Of a lineage that counts for a cell, and the sds around its place that do.
# Modules with rows before the start and past the end of a lineage, at least and at most. Cells beyond share the last.
MARGIN, FURTHEST = 1, 4
CELLS_PER_TILE, GENES_PER_TASK = 512, 128
DRAWS_FOR_SPREAD = 40  # Of the velocity. Each costs as much as all the means together.
INTERVAL = (0.05, 0.95)


class Tile(NamedTuple):
    cells: slice
    layers: dict[str, np.ndarray]


class _SeparateTree(NamedTuple):
    modules: Tensor
    rows: Tensor
    activities: Tensor  # (draws, modules * bins, rows)
    usual: Tensor  # their mean


class Rows:
    """Evenly spaced points along the lineages, and on as far as cells reach. Lineages share those before a fork."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, tree = posterior, posterior.tree
        chance, loc, scale = posterior.branches
        self.off_tree_sd = posterior.off_tree_sd
        scale = scale.hypot(self.off_tree_sd)
        ends = torch.where(chance > LEAST_CHANCE, loc + 3 * scale, 0).amax(1).maximum(tree.paths.sum(1) + MARGIN)
        ends = (ROWS_PER_MODULE * torch.minimum(ends, tree.paths.sum(1) + FURTHEST)).ceil().long()
        start = (loc - 3 * scale)[chance > LEAST_CHANCE].min().clamp(-FURTHEST, -MARGIN)
        first = math.floor(ROWS_PER_MODULE * float(start))
        self.steps = torch.arange(first, int(ends.max()) + 2)
        steps = torch.minimum(self.steps, ends[:, None])  # (lineages, steps)
        module = tree.module_at(steps // ROWS_PER_MODULE, torch.arange(tree.lineages)[:, None])
        keys, self.index = (module * len(self.steps) + steps - first).unique(return_inverse=True)
        self.module = keys // len(self.steps)
        self.progress = (keys % len(self.steps) + first) / ROWS_PER_MODULE - tree.depth[self.module]
        self.paths = tree.usual_paths(self.module)

    def by_tree(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The modules, rows and `paths` of each. No other module counts there, so many cost no more than their sum."""
        root = self.posterior.tree.root
        for each in root.unique():
            modules, rows = (root == each).nonzero()[:, 0], (root[self.module] == each).nonzero()[:, 0]
            yield modules, rows, self.paths[rows][:, modules]

    def weights(self, cells: slice, from_switches: bool = False) -> Tensor:
        """(cells, rows) the mean, under each cell's posterior, of the weights that interpolate between the rows.

        A place that is measured `from_switches` has their doubt too, and that of where the cell itself switches.
        """
        branches = self.posterior.branches[:, :, cells]
        lineage, cell = (branches[0] > LEAST_CHANCE).nonzero().T
        chance, loc, scale = branches[:, lineage, cell].double()
        if from_switches:
            of_tree = self.posterior.switch_sd[self.posterior.tree.module_at(loc, lineage)]
            scale = scale.hypot(of_tree.hypot(self.off_tree_sd[cells][cell]).double())
        loc = ROWS_PER_MODULE * loc - self.steps[0]
        scale = ((ROWS_PER_MODULE * scale).square() - 1 / 6).clamp_min(1e-6).sqrt()  # Interpolation adds that variance.
        reach = ((2 * REACH * scale).ceil().long() + 3).clamp_max(len(self.steps))
        first, ends = (loc.round().long() - reach // 2).clamp_min(0).minimum(len(self.steps) - reach), reach.cumsum(0)
        owner = torch.repeat_interleave(reach)  # The windows of steps lie one after another.
        step = torch.arange(len(owner)) + (first + reach - ends)[owner]
        z = (loc[owner] - step) / (scale := scale[owner])
        beyond = scale * (z * torch.special.ndtr(z) + decayed(z.square() / 2) / math.sqrt(2 * math.pi))
        passed = (beyond - beyond.roll(-1)).index_fill_(0, ends - 1, 0)
        reached = passed.roll(1).index_fill_(0, ends - reach, 1)
        weights = torch.zeros(branches.shape[2], len(self.module))
        at = cell[owner] * len(self.module) + self.index[lineage[owner], step]
        weights.view(-1).scatter_add_(0, at, without_dust((reached - passed) * chance[owner]))
        return weights / weights.sum(1, keepdim=True)


class Summaries:
    @one_torch_thread()
    def __init__(self, posterior: Posterior, seed: int, threads: int = 1, outlier: np.ndarray | None = None) -> None:
        """An `outlier` lies on no lineage. It has a time, but does not set time zero."""
        self.on_tree = torch.ones(len(posterior.batch), dtype=torch.bool) if outlier is None else torch.tensor(~outlier)
        self.posterior, self.threads, self.rows = posterior, threads, Rows(posterior)
        self.kinetics, self.times, row_times, sites = [], torch.empty(DRAWS, len(posterior.batch)), [], []
        for number, draw in enumerate(posterior.draws(seed=seed)):
            self.kinetics.append(draw.kinetics)
            self.times[number] = draw.time
            row_times.append(draw.time_at(self.rows.module, self.rows.progress))
            measurement = draw.measurement
            sites.append(torch.stack([measurement.gene_detection, measurement.dispersion]))
        self.row_times = torch.stack(row_times)  # (draws, rows)
        self.origin = float(self.times.mean(0)[self.on_tree].min())  # Reported times start at the earliest cell.
        self.gene_detection, self.dispersion = torch.stack(sites).log().mean(0).exp()
        # Unspliced RNA and its capture are far less certain than their product, which the two summaries keep.
        self.relative_capture = torch.stack(sites)[:, 0, 0] / self.gene_detection[0]

    @cached_property
    def cells(self) -> pd.DataFrame:
        times = on_one_scale(self.times, self.posterior.weights_in_scale)
        parts = times.sub_(self.origin).split(CELLS_PER_TILE, dim=1)
        table = pd.concat([pd.DataFrame(_describe("time", part)) for part in parts], ignore_index=True)
        table["time"] = (table["time"] - table["time"][self.on_tree.numpy()].min()).clip(lower=0)  # Exactly 0 at first.
        table["time_q95"] = np.maximum(table["time_q95"], table["time"])
        table["lineage"] = pd.Categorical(self.posterior.lineage.numpy().astype(str))
        table["detection"] = self.posterior.centre().sites["cell_detection"].numpy()
        table["intron_factor"] = self.posterior.introns.numpy()
        table["cycle_phase"] = self.posterior.phase[0].numpy()
        return table.assign(cycle_phase_sd=self.posterior.phase[1].numpy()) if self.posterior.has_cycle else table

    @cached_property
    def genes(self) -> pd.DataFrame:
        table = pd.DataFrame(
            _describe("splicing_rate", self._stacked("splicing"))
            | _describe("degradation_rate", self._stacked("degradation"))
        )
        for index, layer in enumerate(LAYERS):
            table[f"detection_{layer}"] = self.gene_detection[index].numpy()
            table[f"dispersion_{layer}"] = self.dispersion[index].numpy()
        return table.assign(**cycle_columns(self.posterior)) if self.posterior.has_cycle else table

    @cached_property
    @one_torch_thread()
    def moments(self) -> Tensor:
        """(4, rows, genes) the means over the draws of unspliced, spliced, velocity and its square.

        The means are linear in the genes' signatures times their memory, so that product is averaged first.
        """
        edges, modules = lag_edges(self.row_times), self.posterior.tree
        trees = [self._separate_tree(*parts, edges) for parts in self.rows.by_tree()]
        signatures = without_dust(self._stacked("signature")).permute(2, 1, 0)
        splicing, degradation, capture = (
            self._stacked("splicing").T,
            self._stacked("degradation").T,
            self.relative_capture.T,
        )

        def of_run(genes: slice) -> Tensor:
            beta, gamma = splicing[genes], degradation[genes]
            made, spliced = memory(beta.flatten(), gamma.flatten(), edges).unflatten(0, beta.shape).unbind(2)
            layers = made * (capture[genes] * gamma / beta)[..., None], spliced, (made - spliced) * gamma[..., None]
            kept = without_dust(torch.stack(layers))  # (3, genes, draws, bins)
            found = kept.new_empty((4, len(beta), len(self.rows.module)))
            for tree in trees:
                found[:, :, tree.rows] = _moments(signatures[genes][:, tree.modules], kept, tree)
            return found

        runs = chunks(len(splicing), GENES_PER_TASK)
        moments = torch.cat(map_in_threads(of_run, runs, self.threads), dim=1).mT
        if modules.bystanders:
            ratios, pace = self.posterior.loc["own_ratios"].exp(), self.kinetics[0].pace[self.rows.module, None]
            with_own_ratios(moments[:2].permute(2, 0, 1), ratios / self.gene_detection[0], modules, self.rows.module)
            moments[2:] *= torch.stack([pace, pace.square()])
        # At rest, rounding would draw the arrows. A lone module of format 1 went on at 0, and is still rising.
        moments[2:, self.kinetics[0].switch_on[self.rows.module] < 0] = 0
        return moments

    def modules(self) -> pd.DataFrame:
        tree = self.posterior.tree
        times = {
            name: self._stacked(name).mean(0).numpy().clip(0) - self.origin for name in ("switch_on", "switch_off")
        }
        speeds = {f"{name}_speed": self._stacked(name).mean(0).numpy() for name in ("rise", "fall")}
        return pd.DataFrame({"module": range(tree.modules), "follows": tree.parents} | times | speeds)

    def branches(self) -> dict[str, np.ndarray]:
        """(cells, lineages)"""
        return {"branch_probabilities": self.posterior.branches[0].T.contiguous().numpy()}

    def batch_effects(self) -> dict[str, np.ndarray]:
        """(genes, batches) for each layer, at the posterior's centre. A single batch has none."""
        effects = self.posterior.centre().sites["batch_effect"].permute(1, 2, 0).contiguous().numpy()
        return {f"batch_effect_{layer}": own for layer, own in zip(LAYERS, effects, strict=True) if own.shape[1] > 1}

    def signatures(self) -> np.ndarray:
        """(genes, modules)"""
        return self._stacked("signature").mean(0).T.contiguous().numpy()

    @one_torch_thread()
    def module_molecules(self) -> np.ndarray:
        """(cells, modules) the spliced molecules of the fitted genes that each module made, at posterior means."""
        mean = Kinetics(*(self._stacked(field.name).mean(0) for field in fields(Kinetics)))
        hours = self.row_times.mean(0)
        edges = lag_edges(hours)
        remembered = mean.signature @ without_dust(memory(mean.splicing, mean.degradation, edges)[:, 1])
        by_row = torch.zeros(self.rows.paths.shape)
        for modules, rows, paths in self.rows.by_tree():
            activity = past_activity(mean.of_modules(modules), hours[rows], paths, edges)
            by_row[rows[:, None], modules] = (remembered[modules, :, None] * activity).sum(1).T
        molecules = torch.cat([self.rows.weights(cells) @ by_row for cells in chunks(self.times.shape[1])])
        return (molecules * self.posterior.tree.paths[self.posterior.lineage]).numpy()

    def layers(self, threads: int) -> Iterator[Tile]:
        """Posterior means of the molecules and the velocity, which is worked out in each draw, and its sd."""
        cells, moments = self.times.shape[1], self.moments.contiguous()

        def tile(some: slice) -> Tile:
            unspliced, spliced = sparse_products(self.rows.weights(some), moments[:2])
            velocity, square = sparse_products(self.rows.weights(some, from_switches=True), moments[2:])
            sd = square.addcmul_(velocity, velocity, value=-1).clamp_min_(0).sqrt_()
            unspliced *= self.posterior.introns[some, None]
            layers = {"Mu": unspliced, "Ms": spliced, "velocity": velocity, "velocity_sd": sd}
            layers = with_cycle(layers, self.posterior, some) if self.posterior.has_cycle else layers
            return Tile(some, {name: values.numpy() for name, values in layers.items()})

        tiles = chunks(cells, CELLS_PER_TILE)
        for some in chunks(len(tiles), min(threads, 4)):
            with one_torch_thread():
                made = map_in_threads(tile, tiles[some], threads)
            yield from made

    def _separate_tree(self, modules: Tensor, rows: Tensor, paths: Tensor, edges: Tensor) -> _SeparateTree:
        timed = zip(self.kinetics[:DRAWS_FOR_SPREAD], self.row_times[:, rows], strict=False)
        activities = torch.stack(
            [past_activity(each.of_modules(modules), hours, paths, edges) for each, hours in timed]
        )
        return _SeparateTree(modules, rows, activities.flatten(1, 2), activities.mean(0).flatten(0, 1))

    def _stacked(self, field: str) -> Tensor:
        return torch.stack([getattr(kinetics, field) for kinetics in self.kinetics])


def _moments(signature: Tensor, kept: Tensor, tree: _SeparateTree) -> Tensor:
    """(4, genes, rows) from (genes, M, draws) and the (3, genes, draws, bins) memory of each mean."""
    signature, draws = signature.contiguous(), len(tree.activities)
    means = product((signature @ kept).flatten(2), tree.usual) / signature.shape[2]
    total, squares = torch.zeros_like(means[:2])
    for draw, activity in enumerate(tree.activities):
        drawn = signature[:, :, draw, None] * kept[2, :, draw, None]
        offset = product(drawn.flatten(1), activity).sub_(means[2])
        total += offset
        squares.addcmul_(offset, offset)
    variance = (squares - total.square() / draws) / (draws - 1)
    return torch.cat([means, (variance + means[2].square())[None]])


def _describe(name: str, draws: Tensor) -> dict[str, np.ndarray]:
    low, high = np.quantile(draws.numpy(), INTERVAL, axis=0).astype(np.float32)
    return {name: draws.mean(0).numpy(), f"{name}_sd": draws.std(0).numpy(), f"{name}_q05": low, f"{name}_q95": high}
