"""The cell2fate model (Aivazidis et al. 2025, doi:10.1038/s41592-025-02608-3) for one block of cells.

Every site is one event, so its log density is one number. The layer axis is (unspliced, spliced).
"""

from dataclasses import dataclass
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor

from fateflow.model.blocks import CellBlock
from fateflow.model.likelihood import Likelihood, Pending
from fateflow.model.sites import kinetics_of, measurement_of
from fateflow.settings.priors import Priors

CEILING_SOFTNESS = 0.1  # The sd by which a log rate may pass that of `fastest_rate`.


@dataclass(frozen=True)
class VelocityModel:
    priors: Priors
    cells: int
    empty_droplet: Tensor  # (batches, 2, genes) mean counts, NaN where not measured. Its device is the model's.
    likelihood: Likelihood

    def __call__(self, block: CellBlock, lineage: Tensor) -> None:
        """counts[c, g, j] ~ NB(y_c y_j y_gj (molecules_gj(T_c) + ambient[batch(c), j, g]), theta_gj)"""
        counts = self.count_likelihood(self.prior(block), block, lineage)
        with poutine.scale(scale=self.cells / len(block)):
            pyro.factor("counts", counts.term + counts.rest())

    def prior(self, block: CellBlock) -> dict[str, Tensor]:
        sites = self._rates() | self._switches() | self._measurement()
        centre, spread = self._hyperprior("time_centre"), self._hyperprior("time_spread")
        with poutine.scale(scale=self.cells / len(block)):
            time = pyro.sample("cell_time", dist.Normal(centre, spread).expand([len(block)]).to_event(1))
            usual = sites["batch_detection"].index_select(0, block.batch)
            detection = self._gamma("cell_detection", self.priors.cell_detection_shape, usual)
        return sites | {"cell_time": time, "cell_detection": detection}

    def count_likelihood(self, sites: dict[str, Tensor], block: CellBlock, lineage: Tensor) -> Pending:
        kinetics, hours = kinetics_of(sites, self.likelihood.tree), sites["time_scale"] * sites["cell_time"]
        return self.likelihood.begin(kinetics, measurement_of(sites), hours, lineage, sites["cell_detection"], block)

    def _rates(self) -> dict[str, Tensor]:
        genes, per_gene = self.empty_droplet.shape[2], self.priors.modules_per_gene / self.likelihood.tree.modules
        rates = {
            name: self._gamma(name, self._hyperprior(f"{name}_likeness"), self._hyperprior(f"{name}_rate"), genes)
            for name in ("splicing", "degradation")
        }
        excess = (torch.cat(list(rates.values())) / self.priors.fastest_rate).log().clamp_min(0)
        pyro.factor("too_fast", -(excess / CEILING_SOFTNESS).square().sum() / 2)
        level = self._hyperprior("gene_level", genes)
        return rates | {
            "signature": self._gamma("signature", per_gene, per_gene * level, self.likelihood.tree.modules, genes)
        }

    def _switches(self) -> dict[str, Tensor]:
        priors, modules = self.priors, self.likelihood.tree.modules
        mean, sd = self._hyperprior("switch_speed"), self._hyperprior("switch_speed_sd")
        speed = self._gamma("module_speed", (mean / sd) ** 2, mean, modules)
        return {
            "rise_and_fall": self._gamma("rise_and_fall", priors.rise_and_fall_shape, speed, 2, modules),
            "time_scale": self._hyperprior("time_scale"),
            "switch_gap": self._gamma("switch_gap", priors.switch_gap_shape, 1 / modules, modules),
            "module_duration": self._gamma(
                "module_duration", priors.module_duration_shape, priors.module_duration / modules, modules
            ),
        }

    def _measurement(self) -> dict[str, Tensor]:
        priors, (batches, _, genes) = self.priors, self.empty_droplet.shape
        beta = dist.Beta(self._tensor(priors.batch_detection_alpha), self._tensor(priors.batch_detection_beta))
        batch_detection = pyro.sample("batch_detection", beta.expand([batches]).to_event(1))

        # Where empty droplets were counted, they give the level and each gene's share of it.
        measured = ~self.empty_droplet[..., :1].isnan()
        profile = self.empty_droplet.nan_to_num(1.0)
        counted = profile.mean(2, keepdim=True)
        level = self._gamma(
            "ambient_level",
            torch.where(measured, priors.measured_ambient_level_shape, priors.ambient_level_shape),
            torch.where(measured, counted / batch_detection[:, None, None], priors.ambient_level),
        )
        ambient_cv = self._gamma("ambient_cv", 1, 1 / self._hyperprior("ambient_evenness", 2, 1), batches, 2, 1)
        return {
            "batch_detection": batch_detection,
            "layer_detection": self._gamma("layer_detection", priors.layer_detection_shape, 1, 2, 1),
            "gene_detection": self._gamma("gene_detection", priors.gene_detection_shape, 1, 2, genes),
            "ambient": self._gamma("ambient", ambient_cv**-2, level * (profile / counted)),
            "count_cv": self._gamma("count_cv", 1, 1 / self._hyperprior("count_evenness", 2, 1), 2, genes),
        }

    def _hyperprior(self, name: str, *size: int) -> Tensor:
        return self._gamma(name, getattr(self.priors, f"{name}_shape"), getattr(self.priors, name), *size)

    def _gamma(self, name: str, shape: Tensor | float, mean: Tensor | float, *size: int) -> Tensor:
        return pyro.sample(name, GammaByMean(self._tensor(shape), self._tensor(mean), size))

    def _tensor(self, value: Tensor | float) -> Tensor:
        return value if isinstance(value, Tensor) else self.empty_droplet.new_full((), value)


class GammaByMean(dist.TorchDistribution):
    """An array of gamma variables as one event.

    torch's Gamma broadcasts its shape first and then takes a log-gamma per element, the largest cost of the priors.
    """

    support = dist.constraints.positive
    arg_constraints = {}  # noqa: RUF012

    def __init__(self, concentration: Tensor, mean: Tensor, size: tuple[int, ...]) -> None:
        self.concentration, self.rate = concentration, concentration / mean
        super().__init__(event_shape=torch.Size(size) or self.rate.shape, validate_args=False)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return dist.Gamma(self.concentration, self.rate).expand(self.event_shape).sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        normaliser = self.concentration * self.rate.log() - self.concentration.lgamma()
        return (normaliser + (self.concentration - 1) * value.log() - self.rate * value).sum()
