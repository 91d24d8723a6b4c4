"""Places on the module tree, and what the genes express there."""

from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.model.bystanders import with_own_ratios
from fateflow.model.kinetics.lags import lag_edges, levels, memory, past_activity, without_dust
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.sites import Sites, kinetics_of, knot_times
from fateflow.settings.priors import Priors

TAIL = 1.5  # Gaps by which the places of a last module reach past its own, ever further apart, for the oldest cells.


class Past(NamedTuple):
    """What the modules did before each place. All genes share it."""

    edges: Tensor
    activity: Tensor  # as `past_activity` gives it

    def expression(self, sites: Sites) -> Tensor:
        remembered = captured_memory(sites["splicing"], sites["degradation"], sites["intron_capture"], self.edges)
        return levels(sites["signature"].T, without_dust(remembered), self.activity)


class Places:
    """`per_module` in each module's gap, one module after another."""

    def __init__(self, tree: ModuleTree, per_module: int) -> None:
        self.tree, self.per_module = tree, per_module
        index = torch.arange(tree.modules * per_module, device=tree.depth.device)
        self.module = index // per_module
        self.progress = self.progress_within(index, 0.5)
        self.width = self.progress_within(index, 1) - self.progress_within(index, 0)
        self.position = tree.depth[self.module] + self.progress  # in modules along a lineage
        self.on_lineage = tree.paths[:, self.module].float()  # (lineages, places)
        # (places, M) the modules that count. Those that follow are off here, unless a warp moves the place past them.
        self.paths = tree.usual_paths(self.module)
        knots = torch.eye(tree.modules + 1, device=index.device)
        self.knot_weights = tree.between_knots(knots, self.module, self.progress)  # (M + 1, places)

    def __len__(self) -> int:
        return len(self.module)

    def progress_within(self, place: Tensor, offset: Tensor | float) -> Tensor:
        """The way through the module's gap, at an `offset` in [0, 1] of the way through each `place`."""
        even = (place % self.per_module + offset) / self.per_module
        return even + TAIL * self.tree.is_last[self.module[place]] * even**3

    def nearest(self, module: Tensor, progress: Tensor) -> Tensor:
        """The place that is nearest to each `progress`, within its `module`."""
        offsets = self.progress.view(-1, self.per_module)[module] - progress[:, None]
        return module * self.per_module + offsets.abs().argmin(1)

    def distances(self) -> Tensor:
        """(places, places) in modules along the tree, with the places evenly spaced. Infinite between two trees."""
        along = (
            self.tree.depth[self.module]
            + (torch.arange(len(self)).to(self.module) % self.per_module + 0.5) / self.per_module
        )
        common = self.tree.common_modules[self.module][:, self.module]
        meeting = torch.minimum(common, torch.minimum(along, along[:, None]))
        return torch.where(common > 0, along + along[:, None] - 2 * meeting, torch.inf)

    def lineage_chances(self, shares: Tensor) -> Tensor:
        """(lineages, places) that a cell there is on each lineage. Before a fork, the fuller branch has more."""
        own = self.on_lineage * (self.on_lineage.sum(0) == 1)
        chances = self.on_lineage * (own @ shares / own.sum(1))[:, None]
        return chances / chances.sum(0)

    def hours(self, sites: Sites) -> Tensor:
        knots = knot_times(sites, self.tree)
        return sites["time_scale"][..., None] * (knots @ self.knot_weights.to(knots.dtype))

    def expression(self, sites: Sites) -> Tensor:
        """(genes, 2, places) the molecules of each layer, times the gene's capture."""
        return with_own_ratios(self.past(sites).expression(sites), sites.get("own_ratios"), self.tree, self.module)

    def with_own_ratios(self, captured: Tensor, log_ratios: Tensor) -> Tensor:
        """For (..., genes, 2, places) values, and the ratios of those genes as an `Estimate` holds them."""
        return with_own_ratios(captured, log_ratios.exp().T, self.tree, self.module)

    def past(self, sites: Sites, slopes: bool = False) -> Past:
        hours = self.hours(sites)
        edges = lag_edges(hours)
        return Past(edges, past_activity(kinetics_of(sites, self.tree), hours, self.paths, edges, slopes))

    def expected_shares(self, priors: Priors) -> Tensor:
        """(places,) the centre of the prior on where the cells are: the published normal, over its own priors."""
        variance = priors.time_spread**2 * (1 + 1 / priors.time_spread_shape)
        variance += priors.time_centre**2 / priors.time_centre_shape
        along = self.position / (self.tree.depth.max() + 1)
        return torch.softmax(-((along - priors.time_centre) ** 2) / (2 * variance), dim=0)


def captured_memory(splicing: Tensor, degradation: Tensor, intron_capture: Tensor, edges: Tensor) -> Tensor:
    """(genes, 2, bins) the `memory` of each layer as it is captured, for each spliced molecule of the steady state."""
    remembered = memory(splicing, degradation, edges)
    remembered[:, 0] *= (intron_capture * degradation / splicing)[:, None]
    return remembered
