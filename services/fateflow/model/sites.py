"""The model's sample sites, gathered into what the kinetics and the likelihood take.

The functions on times also take sites with leading axes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.model.bystanders import GAP_TIMES_SPEED, PACE
from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.tree import ModuleTree

# Keeps theta below 10^6, where the negative binomial is a Poisson to rounding.
LEAST_COUNT_VARIANCE = 1e-6
LEAST_DISPERSION = 2.0
LAST_DURATION = 5.0  # In gaps. A module that nothing follows stays on until well after its last cell.
LONG_AGO = 100.0  # In leads. A lone module went on then, and so every gene has settled.

Sites = Mapping[str, Tensor]


class Measurement(NamedTuple):
    """How molecules become counts. The layer axis is (unspliced, spliced)."""

    gene_detection: Tensor  # (2, genes)
    ambient: Tensor  # (batches, 2, genes) molecules
    dispersion: Tensor  # (2, genes) theta of the negative binomial


def with_derived_sites(sampled: Sites, tree: ModuleTree) -> dict[str, Tensor]:
    capture = torch.stack([sampled["intron_capture"], torch.ones_like(sampled["intron_capture"])])
    return dict(sampled) | {
        "module_duration": module_duration(sampled, tree),
        "capture": capture,
        "ambient": sampled["detected_ambient"] / capture,
    }


def gaps_of(sites: Sites, tree: ModuleTree) -> Tensor:
    """(M,) from each module's switch to its followers', as shares of the time scale."""
    return tree.padded(sites["switch_gap"], 1 / len(tree.main))


def speeds_of(sites: Sites, tree: ModuleTree) -> Tensor:
    """(2, M) of each module's rise and fall, in 1/h."""
    return tree.padded(sites["rise_and_fall"], GAP_TIMES_SPEED * len(tree.main) / sites["time_scale"][..., None, None])


def module_duration(sites: Sites, tree: ModuleTree) -> Tensor:
    return gaps_of(sites, tree) * torch.where(tree.is_last, LAST_DURATION, tree.padded(sites["gaps_on"], 1))


def switch_times(sites: Sites, tree: ModuleTree) -> tuple[Tensor, Tensor]:
    """When each module goes on and off, in hours. Roots go on at 0, a `lead` before their first cells, unless lone."""
    scale, lead = sites["time_scale"][..., None], sites["lead"][..., None]
    switch_on = scale * (tree.switch_on(gaps_of(sites, tree)) + lead * ~tree.is_root)
    switch_off = switch_on + scale * (sites["module_duration"] + lead * tree.is_root)
    return switch_on - LONG_AGO * scale * lead * tree.is_lone, switch_off


def knot_times(sites: Sites, tree: ModuleTree) -> Tensor:
    """(M + 1,) where the roots' cells begin and each module's cells end, as shares of the time scale.

    A `time_warp`, which only a posterior has, moves the cells around a switch by a share of the gap before it.
    """
    gaps, lead = gaps_of(sites, tree), sites["lead"][..., None]
    warp = tree.padded(sites["time_warp"], 0) if "time_warp" in sites else 0
    ends = tree.switch_on(gaps) + gaps * (1 + warp * ~tree.is_last)
    return torch.cat([lead, lead + ends], dim=-1)


def kinetics_of(sites: Sites, tree: ModuleTree) -> Kinetics:
    (rise, fall), rates = speeds_of(sites, tree), (sites["splicing"], sites["degradation"])
    pace = torch.where(tree.is_bystander, PACE, torch.ones_like(rise))
    return Kinetics(sites["signature"], *rates, *switch_times(sites, tree), rise, fall, pace)


def dispersion_of(count_cv: Tensor) -> Tensor:
    return LEAST_DISPERSION + 1 / (count_cv**2 + LEAST_COUNT_VARIANCE)


def measurement_of(sites: Sites) -> Measurement:
    return Measurement(sites["capture"], sites["ambient"], dispersion_of(sites["count_cv"]))
