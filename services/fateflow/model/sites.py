"""The model's sample sites, gathered into what the kinetics and the likelihood take."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.tree import ModuleTree

# Keeps theta below 10^6, where the negative binomial is a Poisson to rounding.
LEAST_COUNT_VARIANCE = 1e-6


class Measurement(NamedTuple):
    """How molecules become counts. The layer axis is (unspliced, spliced)."""

    gene_detection: Tensor  # (2, genes)
    ambient: Tensor  # (batches, 2, genes) molecules
    dispersion: Tensor  # (2, genes) theta of the negative binomial


def kinetics_of(sites: Mapping[str, Tensor], tree: ModuleTree) -> Kinetics:
    switch_on = sites["time_scale"] * tree.switch_on(sites["switch_gap"])
    switch_off = switch_on + sites["time_scale"] * sites["module_duration"]
    rise, fall = sites["rise_and_fall"]
    return Kinetics(sites["signature"], sites["splicing"], sites["degradation"], switch_on, switch_off, rise, fall)


def measurement_of(sites: Mapping[str, Tensor]) -> Measurement:
    dispersion = 1 / (sites["count_cv"] ** 2 + LEAST_COUNT_VARIANCE)
    return Measurement(sites["layer_detection"] * sites["gene_detection"], sites["ambient"], dispersion)
