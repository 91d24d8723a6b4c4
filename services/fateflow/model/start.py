"""Where training starts, read off the layout of the cells."""

import math

import torch
from torch import Tensor

from fateflow.model.census import Census
from fateflow.model.cycle import HARMONIC_SD, LEAST_CYCLING_SHARE, PHASES
from fateflow.model.estimate import AMBIENT, EFFECT, Estimate
from fateflow.model.hierarchy import LEAD, NO_EFFECT, Hierarchy
from fateflow.model.introns import FIRST_SHAPE
from fateflow.model.places import Places

# A module's gap, times a speed. The first is long enough for a module to leave its mark on the spliced counts. The
# second is so short that it is still rising when the next one starts. Counts that hold steps make the switches sharper,
# but the cells of a smooth course would only crowd around sharp ones, and the speed would stall before each.
GAP_TIMES_RATE, GAP_TIMES_SWITCH_SPEED = 3.0, 2.0
# Looser than they will end, so that the first steps show how much genes and batches differ.
CAPTURE_LIKENESS, BATCH_LIKENESS = 10.0, 10.0
JITTER = 0.05  # The sd by which a seed moves each coordinate of a gene.


def starting_estimate(census: Census, places: Places, hierarchy: Hierarchy, seed: int) -> Estimate:
    """Each module starts with the mean counts of its stretch of the layout."""
    log_depth = ((census.counts.sum((0, 1, 3)) + 1) / (census.cells.sum(1) + 1)).log()
    priors, modules, batches, new = hierarchy.priors, hierarchy.modules, hierarchy.batches, log_depth.new_tensor
    batch_detection = log_depth - log_depth.max() + math.log(hierarchy.usual_detection)
    counts = census.counts.sum(2).unflatten(2, (modules, -1)).sum(3)  # (genes, 2, M)
    exposure = (batch_detection.exp() @ census.cells).view(modules, -1).sum(1)
    overall = (counts.sum(2, keepdim=True) + 1) / exposure.sum()
    signature = (counts[:, 1] + overall[:, 1]) / (exposure + 1) + 0.01 * overall[:, 1]
    # The ratio of the layers is capture x degradation / splicing. Each starts with a third of a gene's oddness in it.
    ratio = (overall[:, 0] / overall[:, 1]).log()
    in_bystanders = counts @ places.tree.in_bystander.T.float() + overall / overall.sum(1, keepdim=True)
    gap = GAP_TIMES_SWITCH_SPEED / priors.switch_speed  # h
    rate = math.log(GAP_TIMES_RATE / gap)
    typical = new([rate, rate, 0]) + ratio.mean() * new([-1 / 2, 1 / 2, 0])
    genes = torch.cat([signature.log(), typical + (ratio - ratio.mean()) * new([-1 / 3, 1 / 3, 1 / 3])], dim=1)
    genes += JITTER * torch.randn(genes.shape, generator=torch.Generator().manual_seed(seed)).to(genes.device)

    shared = genes.new_zeros(hierarchy.vector.size, dtype=torch.float64)
    part = hierarchy.vector.unpack(shared)
    part["time_scale"].fill_(math.log(gap / hierarchy.gap))
    part["typical_rates"].copy_(typical)
    part["lead"].fill_(math.log(LEAD * hierarchy.gap))
    part["switch_gap"].fill_(math.log(hierarchy.gap))
    for name in ("rise_and_fall", "module_speed", "switch_speed"):
        part[name].fill_(math.log(priors.switch_speed))

    centre = genes.new_zeros((2, batches, 2))
    centre[..., AMBIENT] = hierarchy.ambient_level(batch_detection.exp())[0].log().T
    by_batch = centre.repeat(len(genes), 1, 1, 1)
    by_batch[..., AMBIENT] += hierarchy.ambient_profile.log().permute(2, 1, 0)
    batch_likeness = hierarchy.batch_likeness[0].repeat(2, 1)
    batch_likeness[:, EFFECT] = BATCH_LIKENESS if batches > 1 else NO_EFFECT
    return Estimate(
        shared=shared,
        genes=genes,
        by_batch=by_batch,
        count_cv=genes.new_full((len(genes), 2), -math.log(priors.count_evenness)),
        own_ratios=(in_bystanders[:, 0] / in_bystanders[:, 1]).log(),
        batch_detection=batch_detection,
        place_shares=place_shares(census, places, hierarchy),
        cycle_harmonics=genes.new_zeros((len(HARMONIC_SD) if census.cycle else 0, 2, len(genes))),
        cycling_shares=cycling_shares(census),
        rate_likeness=new([priors.splicing_likeness, priors.degradation_likeness, CAPTURE_LIKENESS]).log(),
        speed_likeness=new(hierarchy.speed_likeness[0]).log(),
        batch_centre=centre,
        batch_likeness=batch_likeness.log(),
        count_evenness=new([priors.count_evenness] * 2).log(),
        intron_shape=new(FIRST_SHAPE).log(),
    )


def place_shares(census: Census, places: Places, hierarchy: Hierarchy) -> Tensor:
    """(places,) the log of their posterior mean, under a Dirichlet prior that is worth one cell a place."""
    cells = census.cells.sum(0) + len(places) * places.expected_shares(hierarchy.priors)
    return (cells / cells.sum()).clamp_min(1e-20).log()


def cycling_shares(census: Census) -> Tensor:
    """(places,) of the cells that cycle, with one more cell at the share of all. Empty if there is no cycle."""
    if census.cycle is None:
        return census.cells.new_zeros(0)
    cycling, cells = census.cycle.cells[:, :PHASES].sum((0, 1)), census.cells.sum(0)
    shares = ((cycling + cycling.sum() / cells.sum()) / (cells + 1)).clamp_max(1)
    shares = torch.where(
        census.cycle.cells[:, PHASES].sum() > 0.5, shares, 1
    )  # Where all cycle, no rounding may stop one.
    return torch.where(shares >= shares.max().clamp_max(LEAST_CYCLING_SHARE), shares, 0)
