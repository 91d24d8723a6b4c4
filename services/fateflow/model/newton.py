"""A step of Fisher scoring on all genes and on what they share, given the cells' places.

Genes meet only in the shared vector. So each gene's small system is solved on its own, and what is left (the Schur
complement) is one small system for the shared vector. The same factors are the shape of the posterior.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.core.threads import map_in_threads
from fateflow.model.census import Census
from fateflow.model.coordinates import GENE_RATES
from fateflow.model.curvature import NUDGE, information, odds_of, runs_of_genes, timing
from fateflow.model.estimate import EFFECT, Estimate
from fateflow.model.hierarchy import Hierarchy
from fateflow.model.places import Places
from fateflow.model.sites import dispersion_of

ROUNDING = 3e-6  # Of the information, which is summed in float32. So much is added to its diagonal.
MOST_SHARED_STEP, MOST_BATCH_STEP = 0.4, 1.0
SIGNATURE_FACTORS = (0.1, 10.0)  # The most that a signature changes in a step.
GENE_STEPS = ((1.0, 1.0), (0.3, 0.7), (0.05, 0.2))  # The reach of its log rates, and a share. Each gene takes the best.
SHARED_STEPS = (1.0, 0.3, 0.0)  # The first of these that gains is taken.


class Quadratic(NamedTuple):
    """The log posterior around an estimate, with everything else at its best for each value of the shared vector."""

    precision: Tensor  # (shared, shared)
    gradient: Tensor  # (shared,)
    gene_factor: Tensor  # (genes, M + 3, M + 3) times its transpose, the covariance for a given shared vector
    gene_step: Tensor  # (genes, M + 3)
    gene_response: Tensor  # (genes, M + 3, shared) how the gene's best vector follows the shared one
    batch_response: Tensor  # as in `Information`
    batch_variance: Tensor  # (genes, 2, batches, 2)

    @property
    def gene_variance(self) -> Tensor:
        return self.gene_factor.square().sum(2)

    @property
    def shared_factor(self) -> Tensor:
        """Times its transpose, the shared vector's covariance. Rounding can leave the precision indefinite."""
        values, vectors = torch.linalg.eigh(self.precision)
        return vectors * values.abs().rsqrt() @ vectors.T


@dataclass(frozen=True)
class Newton:
    places: Places
    hierarchy: Hierarchy
    threads: int
    gain = []

    def with_best_detection(self, estimate: Estimate, census: Census, expression: Tensor) -> tuple[Estimate, Census]:
        """Each place's mean detection at its best, and each batch's at the mean of its cells."""
        theta = dispersion_of(estimate.count_cv.exp())[:, :, None, None]

        def sums(genes: slice) -> Tensor:
            odds = odds_of(estimate, expression[genes], census.detection, genes)[0]
            total = odds + 1
            return torch.stack([(census.counts[genes] / total).sum(0), (odds * theta[genes] / total).sum(0)])

        seen, expected = torch.stack(map_in_threads(sums, self._runs(estimate), self.threads)).sum(0)
        shape = self.hierarchy.priors.cell_detection_shape
        detection = (seen.sum(0) / census.cells + shape) / (expected.sum(0) / census.detection + shape)
        # A batch may also catch more introns of all genes than the others do.
        surplus = ((seen.sum(2) + 1) / ((expected * detection / census.detection * census.cells).sum(2) + 1)).log()
        introns = surplus[0] - surplus[1]
        introns -= (introns + estimate.batch_centre[0, :, EFFECT]).mean()
        by_batch, batch_centre = estimate.by_batch.clone(), estimate.batch_centre.clone()
        by_batch[:, 0, :, EFFECT] += introns
        batch_centre[0, :, EFFECT] += introns
        mean = _mean(detection, census)[:, 0]
        # More detection of fewer molecules gives the same counts. The deepest batch is given the mean of its prior.
        batch = estimate.batch_detection + mean.log()
        excess, genes = batch.max() - batch.new_tensor(self.hierarchy.usual_detection).log(), estimate.genes.clone()
        genes[:, : self.hierarchy.modules] += excess
        census = census._replace(detection=detection / mean[:, None])
        changes = {
            "batch_detection": batch - excess,
            "genes": genes,
            "by_batch": by_batch,
            "batch_centre": batch_centre,
        }
        return replace(estimate, **changes), census

    def quadratic(self, estimate: Estimate, census: Census) -> Quadratic:
        hierarchy, places, modules = self.hierarchy, self.places, self.hierarchy.modules
        found = information(estimate, census, places, hierarchy, self.threads)
        nudges = torch.eye(len(estimate.shared) + 1, dtype=torch.float64, device=estimate.shared.device)[:, 1:]
        nudged = hierarchy.vector.sites(estimate.shared + NUDGE * nudges, places.tree)
        values = timing(nudged, places)
        by_shared = (values[1:] - values[0]) / NUDGE  # (shared, timing)

        own, likeness = estimate.genes.shape[1], estimate.rate_likeness.exp().double()
        _, gradient, curvature = hierarchy.gene_prior(estimate)
        gradient += found.genes[:, :, -1]
        # A signature that the counts push down falls towards the prior's barrier at 0, and must not overshoot it.
        curvature[:, :modules] += (-gradient[:, :modules]).clamp_min(0)
        precision = found.genes[:, :, :own].double()
        diagonal = precision.diagonal(dim1=1, dim2=2)
        diagonal += curvature + ROUNDING * diagonal.abs()
        identity = torch.eye(own, dtype=torch.float64, device=precision.device)
        lower, failed = torch.linalg.cholesky_ex(precision)
        lower = torch.where(failed[:, None, None] > 0, identity * diagonal.abs().sqrt()[:, None], lower)
        whiten = torch.linalg.solve_triangular(lower, identity.expand_as(lower), upper=False).float()

        typical = hierarchy.rows["typical_rates"]  # (shared, 3)
        cross = found.genes[:, :, own:-1] @ by_shared.T.float()
        cross[:, modules:] -= (typical * likeness).T
        white = whiten @ torch.cat([cross, gradient[:, :, None]], dim=2)
        solved, flat = whiten.mT @ white, white.flatten(0, 1).double()
        explained = flat[:, :-1].T @ flat

        prior, pull = hierarchy.shared_prior(estimate)
        counts = by_shared @ found.shared[:, :-1] @ by_shared.T
        shared = counts + (ROUNDING * counts.diagonal()).diag() + prior + self._cells_prior(census)
        shared += len(cross) * (typical * likeness) @ typical.T - explained[:, :-1]
        found.shared[-len(places.knot_weights) :, -1] = 0  # With its prior, detection is at its best already.
        slope = by_shared @ found.shared[:, -1] + pull - prior @ estimate.shared - explained[:, -1]
        slope += typical @ (likeness * hierarchy.rate_offsets(estimate).sum(0))
        # The units of time and of detection are conventions. They are held, in the steps and in the posterior.
        for unit in self._units(places.hours(nudged), census):
            shared += counts.diagonal().max().clamp_min(1e6) * unit.outer(unit)

        if not (shared.sum() + slope.sum()).isfinite():
            raise FloatingPointError
        through_gene = (found.batch_response[..., :-1].flatten(1, 3) @ whiten.mT).square().sum(2)
        variance = found.batch_variance + through_gene.view_as(found.batch_variance)
        return Quadratic(shared, slope, whiten.mT, solved[..., -1], -solved[..., :-1], found.batch_response, variance)

    def step(self, estimate: Estimate, census: Census, around: Quadratic, move_shared: bool) -> Estimate:
        """The estimate after the step, with its warps."""
        expression, before = (
            self.places.expression(estimate.sites(self.places.tree)),
            self._log_priors(estimate, census),
        )
        own_steps, shared_step = _gene_steps(estimate, around), _bounded_step(around)
        for share in SHARED_STEPS if move_shared else SHARED_STEPS[-1:]:
            trials, gains = [_moved(estimate, around, share * shared_step, *own) for own in own_steps], []
            for trial in trials:
                after = self._log_priors(trial, census)
                gains.append(self._likelihood_gain(estimate, expression, trial, census) + after[0] - before[0])
            gene_gain, best = torch.stack(gains).nan_to_num(-torch.inf).max(0)
            self.gain[:] = [float(gene_gain.sum(dtype=torch.float64) + after[1] - before[1]), share, best.bincount()]
            if gene_gain.sum(dtype=torch.float64) + after[1] - before[1] > 0:
                break
        each = torch.arange(len(best), device=best.device)
        return replace(
            trial,
            genes=torch.stack([trial.genes for trial in trials])[best, each],
            by_batch=torch.stack([trial.by_batch for trial in trials])[best, each],
            batch_detection=trial.batch_detection + _mean(self._warped(trial, census), census).log()[:, 0],
        )

    def _runs(self, estimate: Estimate) -> list[slice]:
        return runs_of_genes(estimate, 8 * len(self.places) * self.hierarchy.batches)

    def _warped(self, estimate: Estimate, census: Census) -> Tensor:
        warp = self.hierarchy.vector.unpack(estimate.shared)["detection_warp"].float()
        return census.detection * (warp @ self.places.knot_weights).exp()

    def _likelihood_gain(self, old: Estimate, expression: Tensor, new: Estimate, census: Census) -> Tensor:
        """(genes,) from ratios, which keep the digits that a difference of sums would lose."""
        changed, detection = self.places.expression(new.sites(self.places.tree)), self._warped(new, census)
        theta = dispersion_of(old.count_cv.exp())[:, :, None, None]

        def gain(genes: slice) -> Tensor:
            before = odds_of(old, expression[genes], census.detection, genes)[0]
            after, counts = odds_of(new, changed[genes], detection, genes)[0], census.counts[genes]
            ratio = (after / before).log_().mul_(counts)
            total = after.add_(1).div_(before.add_(1)).log_()
            return ratio.addcmul_(torch.addcmul(counts, theta[genes], census.cells), total, value=-1).sum((1, 2, 3))

        return torch.cat(map_in_threads(gain, self._runs(old), self.threads))

    def _log_priors(self, estimate: Estimate, census: Census) -> tuple[Tensor, Tensor]:
        """Of each gene, and of the shared vector with the cells' detection."""
        (precision, pull), shared = self.hierarchy.shared_prior(estimate), estimate.shared
        detection = self._warped(estimate, census).double()
        cells = (
            self.hierarchy.priors.cell_detection_shape
            * (census.cells * (detection / _mean(detection, census)).log()).sum()
        )
        return self.hierarchy.gene_prior(estimate)[0], shared @ (pull - precision @ shared / 2) + cells

    def _cells_prior(self, census: Census) -> Tensor:
        """The precision that the prior on the cells' detection gives its warp. Each batch's own follows the warp."""
        by_place = self.hierarchy.rows["detection_warp"] @ self.places.knot_weights.double()
        cells = census.cells.double() + 1 / census.cells.numel()  # A module with no cells still needs some.
        by_batch = by_place @ cells.T
        within = (by_place * cells.sum(0)) @ by_place.T - by_batch / cells.sum(1) @ by_batch.T
        return self.hierarchy.priors.cell_detection_shape * within

    def _units(self, nudged_hours: Tensor, census: Census) -> tuple[Tensor, Tensor]:
        """The gradients, by the shared vector, of the log sd of the cells' times and of their mean log detection."""
        cells = census.cells.sum(0).double() + 1 / self.places.per_module
        cells /= cells.sum()
        log_sd = ((nudged_hours - (nudged_hours @ cells)[:, None]).square() @ cells).log() / 2
        by_place = self.hierarchy.rows["detection_warp"] @ self.places.knot_weights.double()
        return (log_sd[1:] - log_sd[0]) / NUDGE, by_place @ cells


def _gene_steps(estimate: Estimate, around: Quadratic) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each of `GENE_STEPS`: the step of the genes' vectors, its part that rescales them, and the batches' step.

    The rates are damped to about the reach, and the signature is at its best for the rates that result.
    """
    modules, factor = estimate.genes.shape[1] - len(GENE_RATES), around.gene_factor
    covariance, wanted = (factor @ factor[:, modules:].mT).double(), around.gene_step[:, modules:, None].double()
    of_rates, length = covariance[:, modules:], wanted.norm(dim=1, keepdim=True).clamp_min(1e-6)
    variance, identity = wanted.mT @ of_rates @ wanted / length**2, torch.eye(len(GENE_RATES), device=factor.device)
    # A slower decay with a higher steady state leaves transcription as it was. That ridge is straight in the logarithms.
    rescaling = torch.linalg.solve(
        of_rates, covariance[:, :modules].mT @ estimate.genes[:, :modules, None].softmax(1).double()
    )
    steps = []
    for reach, share in GENE_STEPS:
        slack = variance * reach / (length - reach).clamp_min(1e-6) + 1e-12
        step = share * (
            around.gene_step - (covariance @ torch.linalg.solve(of_rates + slack * identity, wanted))[..., 0].float()
        )
        follows = (around.batch_response[..., :-1] * step[:, None, None, None]).sum(4)
        by_batch = (share * around.batch_response[..., -1] - follows).clamp(-MOST_BATCH_STEP, MOST_BATCH_STEP)
        steps.append((step, (rescaling[..., 0].float() * step[:, modules:]).sum(1, keepdim=True), by_batch))
    return steps


def _moved(
    estimate: Estimate, around: Quadratic, shared: Tensor, genes: Tensor, rescale: Tensor, by_batch: Tensor
) -> Estimate:
    """The counts are linear in the signature, so its step is taken on that scale."""
    change, modules = genes + around.gene_response @ shared.float(), genes.shape[1] - len(GENE_RATES)
    change[:, :modules] = rescale + (1 + change[:, :modules] - rescale).clamp(*SIGNATURE_FACTORS).log()
    return replace(
        estimate, shared=estimate.shared + shared, genes=estimate.genes + change, by_batch=estimate.by_batch + by_batch
    )


def _mean(values: Tensor, census: Census) -> Tensor:
    """(batches, 1) over the cells, of (batches, places) `values`."""
    return (values * census.cells).sum(1, keepdim=True) / census.cells.sum(1, keepdim=True)


def _bounded_step(around: Quadratic) -> Tensor:
    """Newton's step, with the least damping that keeps it within bounds (Levenberg 1944)."""
    values, vectors = torch.linalg.eigh(around.precision)
    dampings = torch.logspace(-2, 10, 49, dtype=values.dtype, device=values.device)
    steps = (around.gradient @ vectors / (values.abs() + dampings[:, None])) @ vectors.T
    return steps[(steps.abs().amax(1) <= MOST_SHARED_STEP).int().argmax()]
