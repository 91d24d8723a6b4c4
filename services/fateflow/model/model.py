"""The model, in Pyro: cell2fate (Aivazidis et al. 2025, doi:10.1038/s41592-025-02608-3) on a tree of modules.

This is the definition. The trainer never runs it, and is tested against it. It is written to be read and sampled, on
a cells x modules x genes array, and so is for small data. Every site is one event.
The layer axis is (unspliced, spliced).
"""

import math
from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import ExpTransform

from fateflow.model.bystanders import RATIO_SHAPE
from fateflow.model.cycle import HARMONIC_SD, swing_of, waves
from fateflow.model.hierarchy import BATCH_INTRONS_SHAPE, CEILING_SOFTNESS, LEAD, LEAD_SHAPE
from fateflow.model.introns import SHAPES
from fateflow.model.kinetics.exact import gene_states
from fateflow.model.places import Places
from fateflow.model.posterior import Draw
from fateflow.model.sites import with_derived_sites
from fateflow.settings.priors import Priors


@dataclass(frozen=True)
class VelocityModel:
    priors: Priors
    places: Places
    batch: Tensor  # (cells,)
    ambient_profile: Tensor  # (batches, 2, genes) each gene's share of the ambient RNA, with the mean 1
    measured_ambient: Tensor  # (batches, 2, 1) a gene's mean count in an empty droplet, or NaN
    has_cycle: bool = False

    def __call__(self, counts: Tensor | None = None) -> Tensor:
        """Observe the (cells, 2, genes) `counts`, or draw them."""
        tree = self.places.tree
        sites = with_derived_sites(self._switches() | self._genes() | self._batches(), tree)
        shares = pyro.sample(
            "place_shares", dist.Dirichlet(len(self.places) * self.places.expected_shares(self.priors))
        )
        place = pyro.sample("cell_place", dist.Categorical(shares).expand(self.batch.shape).to_event(1))
        offset = pyro.sample("cell_offset", dist.Uniform(0.0, 1.0).expand(self.batch.shape).to_event(1))
        detection = _gamma("cell_detection", self.priors.cell_detection_shape, sites["batch_detection"][self.batch])

        module = self.places.module[place]
        draw = Draw(sites, tree, tree.first_lineage[module])
        time = pyro.deterministic("time", draw.time_at(module, self.places.progress_within(place, offset)))
        _, unspliced, spliced = gene_states(draw.kinetics, time, tree.paths[draw.lineage])
        capture, ambient, theta = draw.measurement
        if tree.bystanders:
            ratios = tree.in_bystander[:, module].T.to(spliced.dtype) @ sites["own_ratios"]
            unspliced = torch.where(tree.is_bystander[module, None], ratios * spliced / capture[0], unspliced)
        molecules = torch.stack([unspliced, spliced], dim=1) + ambient[self.batch]
        mean = detection[:, None, None] * sites["batch_effect"][self.batch] * capture * molecules
        mean = mean * self._introns(place)
        if self.has_cycle:
            mean = mean * self._swing(place)
        return pyro.sample("counts", dist.NegativeBinomial(theta, logits=(mean / theta).log()).to_event(3), obs=counts)

    def _introns(self, place: Tensor) -> Tensor:
        """Half of the factor's variance is that of the cell's state, and half its own."""
        log_uniform = dist.TransformedDistribution(dist.Uniform(*_tensor(list(SHAPES)).log()), ExpTransform())
        shape = 2 * _sample("intron_shape", log_uniform, ())
        of_state = _gamma("place_introns", shape, 1, len(self.ambient_profile), len(self.places))
        introns = _gamma("cell_introns", shape, of_state[self.batch, place])
        return torch.stack([introns, torch.ones_like(introns)], dim=1)[:, :, None]

    def _swing(self, place: Tensor) -> Tensor:
        sd = _tensor(list(HARMONIC_SD))[:, None, None]
        harmonics = _sample("cycle_harmonics", dist.Normal(0, sd), (len(sd), *self.ambient_profile.shape[1:]))
        shares = _sample("cycling_shares", dist.Uniform(0.0, 1.0), (len(self.places),))
        cycles = _sample("cell_cycles", dist.Bernoulli(shares[place]), ())
        phase = _sample("cell_phase", dist.Uniform(0.0, 2 * math.pi), (len(place),))
        return swing_of(cycles[:, None] * waves(phase), harmonics)

    def _switches(self) -> dict[str, Tensor]:
        priors, modules = self.priors, len(self.places.tree.main)
        speed = _log_normal("switch_speed", priors.switch_speed_shape, priors.switch_speed)
        likeness = _gamma(
            "speed_likeness", priors.switch_speed_sd_shape / 4, (priors.switch_speed / priors.switch_speed_sd) ** 2
        )
        speeds = _log_normal("module_speed", likeness, speed, modules)
        return {
            "rise_and_fall": _log_normal("rise_and_fall", priors.rise_and_fall_shape, speeds, 2, modules),
            "time_scale": _log_normal("time_scale", priors.time_scale_shape, priors.time_scale),
            "lead": _log_normal("lead", LEAD_SHAPE, LEAD / modules),
            "switch_gap": _log_normal("switch_gap", priors.switch_gap_shape, 1 / modules, modules),
            "gaps_on": _log_normal("gaps_on", priors.module_duration_shape, priors.module_duration, modules),
        }

    def _genes(self) -> dict[str, Tensor]:
        priors, modules, genes = self.priors, self.places.tree.modules, self.ambient_profile.shape[2]
        typical = _log_normal(
            "typical_rates",
            [priors.splicing_rate_shape, priors.degradation_rate_shape, priors.layer_detection_shape],
            [priors.splicing_rate, priors.degradation_rate, 1],
        )
        likeness = _gamma(
            "rate_likeness",
            [priors.splicing_likeness_shape, priors.degradation_likeness_shape, priors.gene_detection_shape_shape],
            [priors.splicing_likeness, priors.degradation_likeness, priors.gene_detection_shape],
        )
        names = "splicing", "degradation", "intron_capture"
        sites = {name: _log_normal(name, likeness[index], typical[index], genes) for index, name in enumerate(names)}
        excess = (torch.cat([sites["splicing"], sites["degradation"]]) / priors.fastest_rate).log().clamp_min(0)
        pyro.factor("too_fast", -(excess / CEILING_SOFTNESS).square().sum() / 2)

        if bystanders := len(self.places.tree.bystanders):
            sites["own_ratios"] = _log_normal("own_ratios", RATIO_SHAPE, 1, bystanders, genes)

        rarity = _gamma("gene_rarity", priors.gene_level_shape, 1 / priors.gene_level, genes)  # 1 / the gene's level
        shape = priors.modules_per_gene / len(self.places.tree.main)
        evenness = _gamma("count_evenness", priors.count_evenness_shape, priors.count_evenness, 2, 1)
        return sites | {
            "signature": _gamma("signature", shape, shape / rarity, modules, genes),
            "count_cv": _gamma("count_cv", 1, 1 / evenness, 2, genes),
        }

    def _batches(self) -> dict[str, Tensor]:
        priors, size = self.priors, self.ambient_profile.shape
        beta = dist.Beta(float(priors.batch_detection_alpha), float(priors.batch_detection_beta))
        detection = pyro.sample("batch_detection", beta.expand(size[:1]).to_event(1))
        effect = torch.ones(size)
        if size[0] > 1:
            introns = _log_normal("batch_intron_capture", BATCH_INTRONS_SHAPE, 1, size[0])
            likeness = _gamma("batch_likeness", priors.batch_likeness_shape, priors.batch_likeness, 2, 1)
            usual = torch.stack([introns, torch.ones_like(introns)], dim=1)[:, :, None]
            effect = _log_normal("batch_effect", likeness, usual, *size)

        unmeasured = self.measured_ambient.isnan()
        level = _log_normal(
            "ambient_level",
            torch.where(unmeasured, priors.ambient_level_shape, priors.measured_ambient_level_shape),
            torch.where(
                unmeasured, priors.ambient_level, self.measured_ambient.nan_to_num(1) / detection[:, None, None]
            ),
        )
        likeness = _gamma("ambient_likeness", priors.ambient_evenness_shape / 4, priors.ambient_evenness**2, 2, 1)
        ambient = _log_normal("detected_ambient", likeness, level * self.ambient_profile)
        return {"batch_detection": detection, "batch_effect": effect, "detected_ambient": ambient}


Numbers = Tensor | float | list[float]


def _gamma(name: str, shape: Numbers, mean: Numbers, *size: int) -> Tensor:
    return _sample(name, dist.Gamma(_tensor(shape), _tensor(shape) / _tensor(mean)), size)


def _log_normal(name: str, shape: Numbers, median: Numbers, *size: int) -> Tensor:
    """`shape` is the precision of the logarithm, which makes it as tight as a gamma of that shape."""
    return _sample(name, dist.LogNormal(_tensor(median).log(), _tensor(shape).rsqrt()), size)


def _sample(name: str, distribution: dist.TorchDistribution, size: tuple[int, ...]) -> Tensor:
    return pyro.sample(name, distribution.expand(size or distribution.batch_shape).to_event())


def _tensor(numbers: Numbers) -> Tensor:
    return numbers if isinstance(numbers, Tensor) else torch.tensor(numbers, dtype=torch.get_default_dtype())
