"""The priors of `model.py` as the trainer needs them, and how those that are learned follow the genes.

A learned prior maximises the evidence, by MacKay's (1992) fixed point: each value counts by how far the counts fix it.
"""

import copy
import math
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from fateflow.model.coordinates import GENE_RATES, SharedVector
from fateflow.model.estimate import AMBIENT, EFFECT, Estimate
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.settings.priors import Priors

CEILING_SOFTNESS = 0.1  # The sd by which a log rate may pass that of `fastest_rate`.
BATCH_INTRONS_SHAPE = 4.0  # Of a batch's intron capture, which all genes together fix far better.
WARP_SD = 0.3  # Of a gap. Cells are in order along the lineage, so a warp cannot be much larger.
# In gaps: long enough for the first module to have settled. The counts of cells at rest would not hold it there.
LEAD, LEAD_SHAPE = 5, 25.0
LEAST_AMBIENT = 1e-6  # counts in an empty droplet
# Of the mean cell, unless the prior or empty droplets say more. Beyond it, it passes for what all cells express.
MOST_UNMEASURED_AMBIENT = 0.02
NO_EFFECT = 1e8  # The likeness of a single batch's effects, which have nothing to differ from.
MOST_CHANGE = 0.5  # Of a logarithm, in one step.


class Hierarchy:
    def __init__(self, priors: Priors, tree: ModuleTree, empty_droplet: Tensor, mean_counts: Tensor) -> None:
        """The arrays are (batches, 2, genes). Without empty droplets, ambient RNA is taken to be like the mean cell."""
        self.priors, self.modules, self.vector = priors, tree.modules, SharedVector(tree)
        self.signature_shape = priors.modules_per_gene / len(tree.main)
        self.total_shape = self.signature_shape * tree.modules + priors.gene_level_shape
        self.gap = 1 / len(tree.main)  # The usual one, as a share of the time scale.
        self.batches, new = len(empty_droplet), empty_droplet.new_tensor
        self.usual_detection = priors.batch_detection_alpha / (
            priors.batch_detection_alpha + priors.batch_detection_beta
        )
        self.measured = ~empty_droplet[:, :, 0].isnan()  # (batches, 2)
        profile = torch.where(empty_droplet.isnan(), mean_counts, empty_droplet).clamp_min(LEAST_AMBIENT)
        self.counted = profile.mean(2)  # (batches, 2)
        self.ambient_profile = profile / self.counted[:, :, None]  # Each gene's share of the level.
        # (mean, shape) of the gamma priors on the likenesses. A square has a quarter of the shape.
        self.rate_likeness = (
            new([priors.splicing_likeness, priors.degradation_likeness, priors.gene_detection_shape]),
            new([priors.splicing_likeness_shape, priors.degradation_likeness_shape, priors.gene_detection_shape_shape]),
        )
        self.batch_likeness = (
            new([priors.batch_likeness, priors.ambient_evenness**2]),
            new([priors.batch_likeness_shape, priors.ambient_evenness_shape / 4]),
        )
        # Were ambient RNA free to be anything, it would pass for the lowest level of every gene.
        self.least_ambient_likeness = 2 * (
            math.log(priors.ambient_evenness) - 1 / math.sqrt(priors.ambient_evenness_shape)
        )
        self.speed_likeness = (priors.switch_speed / priors.switch_speed_sd) ** 2, priors.switch_speed_sd_shape / 4
        self.rows = self.vector.unpack(torch.eye(self.vector.size, dtype=torch.float64, device=empty_droplet.device))

    def of_genes(self, genes: Tensor) -> Self:
        own = copy.copy(self)
        own.ambient_profile = self.ambient_profile[:, :, genes]
        return own

    def ambient_level(self, batch_detection: Tensor) -> tuple[Tensor, Tensor]:
        """(batches, 2) the centre and the shape of its prior. Where empty droplets were counted, they give it."""
        priors = self.priors
        return (
            torch.where(self.measured, self.counted / batch_detection[:, None], priors.ambient_level),
            torch.where(self.measured, priors.measured_ambient_level_shape, priors.ambient_level_shape),
        )

    def shared_prior(self, estimate: Estimate) -> tuple[Tensor, Tensor]:
        """The normal prior on the shared vector, as its precision and its precision times its mean."""
        priors, row, gap = self.priors, self.rows, self.gap
        typical = row["typical_rates"]
        terms: list[tuple[Tensor, float, Tensor | float]] = [  # Combinations of coordinates, with centres and shapes.
            (row["time_scale"], priors.time_scale, priors.time_scale_shape),
            (row["lead"], LEAD * gap, LEAD_SHAPE),
            (row["switch_gap"], gap, priors.switch_gap_shape),
            (row["gaps_on"], priors.module_duration, priors.module_duration_shape),
            (row["switch_speed"], priors.switch_speed, priors.switch_speed_shape),
            (row["module_speed"] - row["switch_speed"][:, None], 1, estimate.speed_likeness.exp()),
            (row["rise_and_fall"] - row["module_speed"][:, None], 1, priors.rise_and_fall_shape),
            (typical[:, 0], priors.splicing_rate, priors.splicing_rate_shape),
            (typical[:, 1], priors.degradation_rate, priors.degradation_rate_shape),
            (typical[:, 2], 1, priors.layer_detection_shape),
            (row["time_warp"], 1, WARP_SD**-2),
        ]
        columns = [(column.reshape(len(column), -1), centre, shape) for column, centre, shape in terms]
        precision = torch.stack([shape * column @ column.T for column, _, shape in columns]).sum(0)
        return precision, torch.stack([shape * math.log(mean) * column.sum(1) for column, mean, shape in columns]).sum(
            0
        )

    def rate_offsets(self, estimate: Estimate) -> Tensor:
        """(genes, 3) from the centres of their priors."""
        return estimate.genes[..., self.modules :] - self.vector.unpack(estimate.shared)["typical_rates"].float()

    def batch_offsets(self, estimate: Estimate) -> Tensor:
        """(genes, 2, batches, 2) the same for what belongs to a batch."""
        offsets = estimate.by_batch - estimate.batch_centre
        offsets[..., AMBIENT] -= self.ambient_profile.log().permute(2, 1, 0)
        return offsets

    def gene_log_prior(self, estimate: Estimate) -> Tensor:
        """(..., genes) with the gene's level, which has an inverse gamma prior, integrated out."""
        log_signature, likeness = estimate.genes[..., : self.modules], estimate.rate_likeness.exp()
        value = self.signature_shape * log_signature.sum(-1) - self.total_shape * self._total(log_signature.exp()).log()
        rates = likeness * self.rate_offsets(estimate).square() + self._too_fast(estimate).square()
        by_batch = self.batch_offsets(estimate).square() * estimate.batch_likeness.exp()[:, None]
        return value - (rates.sum(-1) + by_batch.sum((-3, -2, -1))) / 2

    def gene_prior_slopes(self, estimate: Estimate) -> tuple[Tensor, Tensor]:
        """Its gradient and its curvature along each coordinate of the gene's vector."""
        signature, likeness = estimate.genes[:, : self.modules].exp(), estimate.rate_likeness.exp()
        excess, shares = self._too_fast(estimate), signature / self._total(signature)[:, None]
        of_rates = -likeness * self.rate_offsets(estimate) - excess / CEILING_SOFTNESS
        curvature = torch.full_like(signature, self.signature_shape), likeness + (excess > 0) / CEILING_SOFTNESS**2
        return torch.cat([self.signature_shape - self.total_shape * shares, of_rates], 1), torch.cat(curvature, 1)

    def _total(self, signature: Tensor) -> Tensor:
        return signature.sum(-1) + self.priors.gene_level_shape * self.priors.gene_level

    def _too_fast(self, estimate: Estimate) -> Tensor:
        """(..., genes, 3) in sd."""
        excess = (estimate.genes[..., self.modules :] - math.log(self.priors.fastest_rate)).clamp_min(0)
        excess[..., GENE_RATES.index("intron_capture")] = 0
        return excess / CEILING_SOFTNESS

    def in_best_unit(self, estimate: Estimate) -> Estimate:
        """Longer times with slower rates give the same counts, so the priors alone set the length of an hour."""
        row, (precision, pull) = self.rows, self.shared_prior(estimate)
        rates = row["rise_and_fall"].flatten(1), row["module_speed"], row["typical_rates"][:, :2]
        slower = row["time_scale"] - row["switch_speed"] - torch.cat(rates, dim=1).sum(1)
        shift = slower @ (pull - precision @ estimate.shared) / (slower @ precision @ slower)
        genes = estimate.genes.clone()
        genes[:, self.modules : self.modules + 2] -= shift
        return replace(estimate, shared=estimate.shared + shift * slower, genes=genes)

    def with_learned_rates(self, estimate: Estimate, variance: Tensor) -> Estimate:
        """`variance` (genes, 3) is the posterior's."""
        squares, fixed = self.rate_offsets(estimate).square().sum(0), _fixed(variance, estimate.rate_likeness).sum(0)
        return replace(estimate, rate_likeness=_likeness(squares, fixed, *self.rate_likeness))

    def with_learned_speeds(self, estimate: Estimate, factor: Tensor) -> Estimate:
        """`factor` is that of the shared vector's covariance."""
        speeds = self.rows["module_speed"] - self.rows["switch_speed"][:, None]
        fixed = _fixed((factor.T @ speeds).square().sum(0), estimate.speed_likeness).sum()
        likeness = _likeness((estimate.shared @ speeds).square().sum(), fixed, *self.speed_likeness)
        return replace(estimate, speed_likeness=likeness.float())

    def with_learned_batches(self, estimate: Estimate, batch_variance: Tensor) -> Estimate:
        """`batch_variance` (genes, 2, batches, 2) is the posterior's."""
        offsets, fixed = self.batch_offsets(estimate), _fixed(batch_variance, estimate.batch_likeness[:, None])
        shift = offsets.mean(0)
        # Ambient RNA is mostly fixed by its prior, so its level would creep. It takes a Newton step on the evidence.
        level, shape = (part.T for part in self.ambient_level(estimate.batch_detection.exp()))
        likeness = estimate.batch_likeness[:, AMBIENT, None].exp()
        slope = likeness * offsets[..., AMBIENT].sum(0) - shape * (estimate.batch_centre[..., AMBIENT] - level.log())
        shift[..., AMBIENT] = (slope / (likeness * fixed[..., AMBIENT].sum(0) + shape)).clamp(-MOST_CHANGE, MOST_CHANGE)
        most = torch.maximum(MOST_UNMEASURED_AMBIENT * self.counted.T / estimate.batch_detection.exp(), level).log()
        room = torch.where(self.measured.T, torch.inf, most - estimate.batch_centre[..., AMBIENT])
        shift[..., AMBIENT].clamp_max_(room)
        by_batch, batch_centre = estimate.by_batch.clone(), estimate.batch_centre + shift
        by_batch[..., AMBIENT] += (shift * (1 - fixed))[..., AMBIENT]
        squares = self.batch_offsets(replace(estimate, by_batch=by_batch, batch_centre=batch_centre)).square()
        batch_likeness = _likeness(squares.sum((0, 2)), fixed.sum((0, 2)), *self.batch_likeness)
        batch_likeness[:, AMBIENT].clamp_min_(self.least_ambient_likeness)
        if self.batches == 1:
            batch_likeness[:, EFFECT] = math.log(NO_EFFECT)

        common = batch_centre[1, :, EFFECT].clone()  # An effect on all genes is the batch's detection.
        by_batch[..., EFFECT] -= common
        batch_centre[..., EFFECT] -= common
        return replace(
            estimate,
            by_batch=by_batch,
            batch_centre=batch_centre,
            batch_detection=estimate.batch_detection + common,
            batch_likeness=batch_likeness,
        )


def _fixed(variance: Tensor, log_likeness: Tensor) -> Tensor:
    """The share of each value's precision that comes from the counts."""
    return (1 - variance * log_likeness.exp()).clamp(0, 1)


def _likeness(squares: Tensor, fixed: Tensor, mean: Tensor | float, shape: Tensor | float) -> Tensor:
    return ((fixed + 2 * shape) / (squares + 2 * shape / mean)).log()
