"""The variational posterior, and joint draws from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from fateflow.model.coordinates import cell_sites, shared_sites
from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.sites import Measurement, kinetics_of, measurement_of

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


@dataclass(frozen=True)
class Posterior:
    """Independent normals over the coordinates of `coordinates.py`."""

    loc: dict[str, Tensor]  # by shared site
    scale: dict[str, Tensor]
    cell_loc: Tensor  # (2, cells) time and detection
    cell_scale: Tensor
    batch: Tensor  # (cells,)
    lineage: Tensor  # (cells,) the most likely one, of those in `tree`
    tree: ModuleTree

    def centre(self) -> Draw:
        """The sites at the coordinates' means."""
        return self._at(self.loc, self.cell_loc)

    def is_finite(self) -> bool:
        parameters = *self.loc.values(), *self.scale.values(), self.cell_loc, self.cell_scale
        return all(values.isfinite().all() for values in (*parameters, *self.centre().sites.values()))

    def draws(self, count: int = DRAWS, seed: int = 0) -> Iterator[Draw]:
        """Joint draws. The noise comes from the CPU, so a seed gives the same draws on any device."""
        generator = torch.Generator().manual_seed(seed)

        def normal(loc: Tensor, scale: Tensor) -> Tensor:
            return loc + scale * torch.randn(loc.shape, generator=generator).to(loc.device)

        for _ in range(count):
            shared = {name: normal(self.loc[name], self.scale[name]) for name in sorted(self.loc)}
            yield self._at(shared, normal(self.cell_loc, self.cell_scale))

    def _at(self, shared: dict[str, Tensor], cells: Tensor) -> Draw:
        sites, _ = shared_sites(shared)
        return Draw(sites | cell_sites(cells, self.batch, self.lineage, sites, self.tree)[0], self.tree)


def on_one_scale(times: Tensor) -> Tensor:
    """Each of the (draws, cells) times, moved to the origin and scale of their mean, since both are arbitrary."""
    mean = times.mean(0)
    centred, reference = times - times.mean(1, keepdim=True), mean - mean.mean()
    stretch = (centred @ reference / (reference @ reference))[:, None]
    return mean + centred - stretch * reference
