"""The posterior, and joint draws from it."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from fateflow.model.coordinates import SharedVector, as_sites, unpack_genes
from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.sites import Measurement, kinetics_of, knot_times, measurement_of, with_derived_sites

DRAWS = 100
EARLIEST = 0.1  # Of the lead. The tail of a normal must not put a cell where it has no RNA yet.
BYSTANDERS_WEIGHT = 1e-6  # Not 0, since a projection may hold no other cells.
# How far off a module's switch may lie, in modules: at most this, and else so much for each squared sd of its log gap.
MOST_SWITCH_SD, SWITCH_SD_PER_VARIANCE = 0.7, 8.0


@dataclass(frozen=True)
class Draw:
    """One value of every site of the model."""

    sites: dict[str, Tensor]
    tree: ModuleTree
    lineage: Tensor  # (cells,)

    @property
    def kinetics(self) -> Kinetics:
        return kinetics_of(self.sites, self.tree)

    @property
    def measurement(self) -> Measurement:
        return measurement_of(self.sites)

    @property
    def time(self) -> Tensor:
        """(cells,) hours since the first module went on."""
        return self.sites["time_scale"] * self.sites["cell_time"]

    def time_at(self, module: Tensor, progress: Tensor) -> Tensor:
        """The hours at `progress` of the way through each `module`."""
        return self.sites["time_scale"] * self.tree.between_knots(knot_times(self.sites, self.tree), module, progress)


@dataclass(frozen=True)
class Posterior:
    """A normal over the coordinates of `coordinates.py`, and one for each cell.

    For standard normal z and z_g, the shared vector is off its `loc` by `factors["shared"] @ z`, and the vector of gene
    g by `factors["gene"][g] @ z_g + factors["response"][g] @ z`. Those in `scale` also vary on their own.
    """

    format_version: ClassVar[int] = 2

    loc: dict[str, Tensor]  # by shared site
    scale: dict[str, Tensor]
    cell_loc: Tensor  # (2, cells) modules along that `lineage`, and log detection relative to the batch
    cell_scale: Tensor
    batch: Tensor  # (cells,)
    lineage: Tensor  # (cells,) the most likely one, of those in `tree`
    branches: Tensor  # (3, lineages, cells) the chance of each lineage, and the loc and scale of the state along it
    phase: Tensor  # (2, cells) radians and their sd. NaN for a cell that does not cycle.
    introns: Tensor  # (cells,) the factor on all unspliced counts
    tree: ModuleTree
    factors: dict[str, Tensor] = field(default_factory=dict)

    @property
    def has_cycle(self) -> bool:
        return "cycle_harmonics" in self.loc

    @property
    def switch_sd(self) -> Tensor:
        """(modules,) Speed jumps at a switch and fades before the next, which is true only if the switch is."""
        sd = (SWITCH_SD_PER_VARIANCE * self.scale["switch_gap"].square()).clamp_max(MOST_SWITCH_SD)
        return self.tree.padded(sd, MOST_SWITCH_SD)

    @property
    def off_tree_sd(self) -> Tensor:
        """(cells,) the doubt of a cell's time that its state has not: what `cell_scale` has beyond `branches`."""
        of_state = self.branches[2].gather(0, self.lineage[None])[0]
        return (self.cell_scale[0].square() - of_state.square()).clamp_min(0).sqrt()

    @property
    def weights_in_scale(self) -> Tensor:
        """(cells,) for `on_one_scale`. A bystander's time has nothing to do with the lineage's."""
        return torch.where(self.tree.is_bystander[self.tree.is_last][self.lineage], BYSTANDERS_WEIGHT, 1)

    def centre(self) -> Draw:
        """The sites at the coordinates' means."""
        return self._at(self.loc, self.cell_loc, self.lineage)

    def draws(self, count: int = DRAWS, seed: int = 0) -> Iterator[Draw]:
        """Joint draws. The noise comes from the CPU, so a seed gives the same draws on any device.

        Each part has a stream of its own. So the timing's draws do not depend on how many cells or genes there are.
        """
        streams: dict[str, torch.Generator] = {}

        def noise(part: str, *shape: int) -> Tensor:
            if part not in streams:
                start = np.random.SeedSequence([seed, zlib.crc32(part.encode())]).generate_state(1)[0]
                streams[part] = torch.Generator().manual_seed(int(start))
            return torch.randn(shape, generator=streams[part]).to(self.cell_loc.device)

        shared, gene, response = (self.factors[name] for name in ("shared", "gene", "response"))
        cells, bounds = len(self.batch), self.branches[0].cumsum(0)[:-1]
        timed = torch.stack([self.branches[1], self.branches[2].hypot(self.off_tree_sd)])
        commons = torch.stack([noise("shared", shared.shape[1]) for _ in range(count)])
        for common, followed in zip(commons, (response @ commons.T).movedim(-1, 0).contiguous(), strict=True):
            shifts = SharedVector(self.tree).unpack(shared @ common)
            shifts |= unpack_genes((gene * noise("gene", len(gene), 1, gene.shape[2])).sum(2) + followed)
            for name, scale in self.scale.items():
                shifts[name] = shifts.get(name, 0) + scale * noise(name, *scale.shape)
            place, detection, choice = noise("cells", 3, cells)
            lineage = (torch.special.ndtr(choice) > bounds).sum(0)
            loc, scale = timed.gather(1, lineage.expand(2, 1, -1))[:, 0]
            own = torch.stack([loc + scale * place, self.cell_loc[1] + self.cell_scale[1] * detection])
            yield self._at({name: loc + shifts.get(name, 0) for name, loc in self.loc.items()}, own, lineage)

    def _at(self, shared: dict[str, Tensor], cells: Tensor, lineage: Tensor) -> Draw:
        sites, tree = with_derived_sites(as_sites(shared), self.tree), self.tree
        module = tree.module_at(cells[0], lineage)
        knots = torch.stack([knot_times(sites, tree), sites["detection_warp"]])
        time, warp = tree.between_knots(knots, module, cells[0] - tree.depth[module])
        sites["cell_time"] = time.maximum(EARLIEST * sites["lead"])
        sites["cell_detection"] = (cells[1] + warp).exp() * sites["batch_detection"][self.batch]
        return Draw(sites, tree, lineage)


def on_one_scale(times: Tensor, weights: Tensor) -> Tensor:
    """Each of the (draws, cells) times, moved to the origin and scale of their mean, since both are arbitrary.

    The cells set those by their `weights`.
    """
    mean, shares = times.mean(0), weights / weights.sum()
    moved, reference = times - (times @ shares)[:, None], mean - mean @ shares
    slopes = moved @ (shares * reference) / (shares @ reference.square())
    return moved.addr_(slopes, reference, alpha=-1).add_(mean)
