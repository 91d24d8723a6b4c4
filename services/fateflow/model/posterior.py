"""The posterior, and joint draws from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor

from fateflow.model.coordinates import SharedVector, as_sites, unpack_genes
from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.sites import Measurement, kinetics_of, knot_times, measurement_of, with_derived_sites

DRAWS = 100


@dataclass(frozen=True)
class Draw:
    """One value of every site of the model."""

    sites: dict[str, Tensor]
    tree: ModuleTree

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
    cell_loc: Tensor  # (2, cells) modules along the lineage, and log detection relative to the batch
    cell_scale: Tensor
    batch: Tensor  # (cells,)
    lineage: Tensor  # (cells,) the most likely one, of those in `tree`
    tree: ModuleTree
    factors: dict[str, Tensor] = field(default_factory=dict)

    def centre(self) -> Draw:
        """The sites at the coordinates' means."""
        return self._at(self.loc, self.cell_loc)

    def draws(self, count: int = DRAWS, seed: int = 0) -> Iterator[Draw]:
        """Joint draws. The noise comes from the CPU, so a seed gives the same draws on any device."""
        generator = torch.Generator().manual_seed(seed)

        def noise(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator).to(self.cell_loc.device)

        for _ in range(count):
            shifts = {name: self.scale[name] * noise(*self.scale[name].shape) for name in sorted(self.scale)}
            if self.factors:
                shared, gene, response = (self.factors[name] for name in ("shared", "gene", "response"))
                common = noise(len(shared))
                joint = SharedVector(self.tree.modules).unpack(shared @ common)
                joint |= unpack_genes((gene * noise(len(gene), 1, gene.shape[2])).sum(2) + response @ common)
                shifts |= {name: shift + shifts.get(name, 0) for name, shift in joint.items()}
            cells = self.cell_loc + self.cell_scale * noise(*self.cell_loc.shape)
            yield self._at({name: loc + shifts.get(name, 0) for name, loc in self.loc.items()}, cells)

    def _at(self, shared: dict[str, Tensor], cells: Tensor) -> Draw:
        sites, tree = with_derived_sites(as_sites(shared), self.tree), self.tree
        module = tree.module_at(cells[0], self.lineage)
        knots = torch.stack([knot_times(sites, tree), sites["detection_warp"]])
        sites["cell_time"], warp = tree.between_knots(knots, module, cells[0] - tree.depth[module])
        sites["cell_detection"] = (cells[1] + warp).exp() * sites["batch_detection"][self.batch]
        return Draw(sites, tree)


def on_one_scale(times: Tensor) -> Tensor:
    """Each of the (draws, cells) times, moved to the origin and scale of their mean, since both are arbitrary."""
    mean = times.mean(0)
    centred, reference = times - times.mean(1, keepdim=True), mean - mean.mean()
    stretch = (centred @ reference / (reference @ reference))[:, None]
    return mean + centred - stretch * reference
