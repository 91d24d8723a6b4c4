"""The log posterior as a quadratic around an estimate. It gives both the Newton step and the posterior's shape.

Genes meet only in the shared vector. So each gene's small system is solved on its own, and what is left (the Schur
complement) is one small system for the shared vector.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.model.census import Census
from fateflow.model.curvature import NUDGE, Information, timing
from fateflow.model.estimate import Estimate
from fateflow.model.hierarchy import Hierarchy
from fateflow.model.kernels import product
from fateflow.model.places import Places

ROUNDING = 3e-6  # Of the information, which is summed in float32. So much is added to its diagonal.
ROWS_IN_FLOAT32 = 1024  # Longer sums go on in float64, and so stay within that.
LEAST_PIN = 1e6  # The precision that holds a unit still.


class GeneSystems(NamedTuple):
    """For a given shared vector."""

    factor: Tensor  # (genes, M + 3, M + 3) times its transpose, the covariance of the gene's vector
    white_gradient: Tensor  # (genes, M + 3, 1) the transposed factor times the gradient
    batch_response: Tensor  # as in `Information`
    batch_variance: Tensor  # (genes, 2, batches, 2)

    @property
    def step(self) -> Tensor:
        return (self.factor @ self.white_gradient)[..., 0]

    @property
    def gain(self) -> Tensor:
        """(genes,) the nats that the step would gain, were the log posterior this quadratic."""
        return self.white_gradient.square().sum((1, 2)) / 2

    @property
    def variance(self) -> Tensor:
        return self.factor.square().sum(2)


class SharedSystem(NamedTuple):
    """With the genes at their best for each value of the shared vector."""

    axes: Tensor  # (shared, shared) the eigenvectors of its precision
    precisions: Tensor  # (shared,) along them
    gradient: Tensor  # (shared,)
    to_felt: Tensor  # (shared, felt) to the part of it that the genes feel: the `timing` and the typical rates
    gene_response: Tensor  # (genes, M + 3, felt) how the genes' best vectors follow that

    @property
    def factor(self) -> Tensor:
        """Times its transpose, the covariance."""
        return self.axes * self.precisions.rsqrt() @ self.axes.T


def gene_systems(estimate: Estimate, found: Information, hierarchy: Hierarchy) -> GeneSystems:
    own, modules = estimate.genes.shape[1], hierarchy.modules
    gradient, curvature = hierarchy.gene_prior_slopes(estimate)
    gradient += found.genes[:, :, -1]
    # A signature that the counts push down falls towards the prior's barrier at 0, and must not overshoot it.
    curvature[:, :modules] += (-gradient[:, :modules]).clamp_min(0)
    precision = found.genes[:, :, :own].double()
    diagonal = precision.diagonal(dim1=1, dim2=2)
    diagonal += curvature + ROUNDING * diagonal.abs()
    if not (precision.sum() + gradient.sum()).isfinite():
        raise FloatingPointError
    lower, failed = torch.linalg.cholesky_ex(precision)  # Rounding can still leave it indefinite.
    lower = torch.where(failed[:, None, None] > 0, diagonal.abs().sqrt().diag_embed(), lower)
    identity = torch.eye(own, dtype=lower.dtype, device=lower.device).expand_as(lower)
    whiten = torch.linalg.solve_triangular(lower, identity, upper=False).float()
    through_gene = (found.batch_response[..., :-1].flatten(1, 3) @ whiten.mT).square().sum(2)
    variance = found.batch_variance + through_gene.view_as(found.batch_variance)
    return GeneSystems(whiten.mT, whiten @ gradient[:, :, None], found.batch_response, variance)


def shared_system(
    estimate: Estimate, census: Census, found: Information, genes: GeneSystems, places: Places, hierarchy: Hierarchy
) -> SharedSystem:
    nudges = torch.eye(len(estimate.shared) + 1, dtype=torch.float64, device=estimate.shared.device)[:, 1:]
    nudged = hierarchy.vector.sites(estimate.shared + NUDGE * nudges, places.tree)
    to_timing = _slopes(timing(nudged, places))  # (shared, timing)
    of_counts = to_timing @ found.shared[:, :-1] @ to_timing.T
    prior, pull = hierarchy.shared_prior(estimate)
    gradient = to_timing @ found.shared[:, -1] + pull - prior @ estimate.shared
    precision = of_counts + (ROUNDING * of_counts.diagonal()).diag()

    # The genes' priors tie them to the typical rates.
    typical, likeness = hierarchy.rows["typical_rates"], estimate.rate_likeness.exp().double()
    cross = torch.nn.functional.pad(found.genes[:, :, estimate.genes.shape[1] : -1], (0, len(likeness)))
    cross[:, hierarchy.modules :, -len(likeness) :] = -likeness.diag()
    to_felt = torch.cat([to_timing, typical], dim=1)
    white = genes.factor.mT @ cross
    flat = torch.cat([white, genes.white_gradient], dim=2).flatten(0, 1)
    sums = torch.stack([product(rows.T, rows) for rows in flat.split(ROWS_IN_FLOAT32)]).sum(0, dtype=torch.float64)
    precision += len(cross) * (typical * likeness) @ typical.T - to_felt @ sums[:-1, :-1] @ to_felt.T
    gradient += typical @ (likeness * hierarchy.rate_offsets(estimate).sum(0))
    gradient -= to_felt @ sums[-1, :-1]

    # The cells' prior resists a warp of detection, but only within a batch, whose own detection follows.
    warp, shape = hierarchy.rows["detection_warp"] @ places.knot_weights.double(), hierarchy.priors.cell_detection_shape
    cells = census.cells.double() + 1 / census.cells.numel()  # A module with no cells still needs some.
    by_batch, by_place = warp @ cells.T, cells.sum(0)
    precision += shape * ((warp * by_place) @ warp.T - by_batch / cells.sum(1) @ by_batch.T)
    gradient += shape * warp @ (cells * (1 - census.detection[1])).sum(0)

    # The sd of the cells' times and their mean detection are units. They are held, in the steps and in the posterior.
    hours, shares = places.hours(nudged), by_place / by_place.sum()
    timed = shares * ~places.tree.is_bystander[places.module]
    timed /= timed.sum()
    log_sd = ((hours - (hours @ timed)[:, None]).square() @ timed).log() / 2
    for unit in (_slopes(log_sd), warp @ shares):
        precision += of_counts.diagonal().max().clamp_min(LEAST_PIN) * unit.outer(unit)

    if not (precision.sum() + gradient.sum()).isfinite():
        raise FloatingPointError
    # Where deep counts say nothing, their rounding can be negative, and must not cancel the prior.
    of_rest, axes = torch.linalg.eigh(precision)
    precisions, axes = torch.linalg.eigh(prior + axes * of_rest.abs() @ axes.T)
    return SharedSystem(axes, precisions, gradient, to_felt, -genes.factor @ white)


def _slopes(values: Tensor) -> Tensor:
    """From the values at the estimate, and then at a nudge of each coordinate."""
    return (values[1:] - values[0]) / NUDGE
