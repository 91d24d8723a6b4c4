"""A step of Fisher scoring on all genes and on what they share, given the cells' places."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.core.threads import map_in_threads
from fateflow.model.census import Census
from fateflow.model.coordinates import GENE_RATES
from fateflow.model.curvature import odds_of, runs_of_genes
from fateflow.model.estimate import Estimate
from fateflow.model.hierarchy import Hierarchy
from fateflow.model.kernels import log_
from fateflow.model.places import Places
from fateflow.model.quadratic import GeneSystems, SharedSystem
from fateflow.model.sites import dispersion_of

MOST_SHARED_STEP, MOST_BATCH_STEP = 0.4, 1.0  # of a logarithm
SIGNATURE_FACTORS = (0.1, 10.0)  # The most that a signature changes in a step.
GENE_STEPS = ((1.0, 1.0), (0.3, 0.7), (0.05, 0.2))  # The reach of its log rates, and a share. Each gene takes the best.
SHARED_STEPS = (1.0, 0.3, 0.0)  # The first of these shares that gains is taken.


class _GeneStep(NamedTuple):
    vector: Tensor  # (genes, M + 3)
    rescale: Tensor  # (genes, 1) the part of it that multiplies the whole signature
    by_batch: Tensor  # (genes, 2, batches, 2)


@dataclass(frozen=True)
class Newton:
    places: Places
    hierarchy: Hierarchy
    threads: int

    def step(self, estimate: Estimate, census: Census, genes: GeneSystems, shared: SharedSystem | None) -> Estimate:
        """The estimate after the step, with its warps. Without `shared`, only the genes move."""
        expression = self.places.expression(estimate.sites(self.places.tree))
        before = self.hierarchy.gene_prior(estimate)[0]
        own_steps, shared_step = _gene_steps(estimate, genes), _bounded_step(shared) if shared else 0 * estimate.shared
        response = shared.gene_response @ shared_step.float() if shared else 0
        for share in SHARED_STEPS if shared else SHARED_STEPS[-1:]:
            moved = replace(estimate, shared=estimate.shared + share * shared_step)
            trials = [_with_step(moved, own._replace(vector=own.vector + share * response)) for own in own_steps]
            priors = torch.stack([self.hierarchy.gene_prior(trial)[0] for trial in trials])
            gains = self._likelihood_gains(estimate, expression, trials, census) + priors - before
            gain, best = gains.nan_to_num(-torch.inf).max(0)
            if gain.sum() + self._shared_prior(moved, census) > self._shared_prior(estimate, census):
                break
        each = torch.arange(len(best), device=best.device)
        return replace(
            moved,
            genes=torch.stack([trial.genes for trial in trials])[best, each],
            by_batch=torch.stack([trial.by_batch for trial in trials])[best, each],
            batch_detection=moved.batch_detection + census.batch_means(self._warped(moved, census)[1])[:, 0].log(),
        )

    def _warped(self, estimate: Estimate, census: Census) -> Tensor:
        warp = self.hierarchy.vector.unpack(estimate.shared)["detection_warp"].float()
        return census.detection * (warp @ self.places.knot_weights).exp()

    def _likelihood_gains(self, old: Estimate, expression: Tensor, trials: list[Estimate], census: Census) -> Tensor:
        """(trials, genes) from ratios, which keep the digits that a difference of sums would lose."""
        changed = [self.places.expression(trial.sites(self.places.tree)) for trial in trials]
        warped = census._replace(detection=self._warped(trials[0], census))  # They differ only in their genes.
        theta = dispersion_of(old.count_cv.exp())[:, :, None, None]

        def gains(genes: slice) -> Tensor:
            before, counts = odds_of(old, expression[genes], census, genes)[0], census.counts[genes]
            total, exposure, found = before + 1, torch.addcmul(counts, theta[genes], census.cells), []
            for trial, own in zip(trials, changed, strict=True):
                after = odds_of(trial, own[genes], warped, genes)[0]
                ratio = log_(after / before).mul_(counts)
                found.append(ratio.addcmul_(exposure, log_(after.add_(1).div_(total)), value=-1).sum((1, 2, 3)))
            return torch.stack(found)

        return torch.cat(map_in_threads(gains, runs_of_genes(census), self.threads), dim=1)

    def _shared_prior(self, estimate: Estimate, census: Census) -> Tensor:
        """Of the shared vector, and of the cells' detection as it warps them."""
        (precision, pull), shared = self.hierarchy.shared_prior(estimate), estimate.shared
        detection = self._warped(estimate, census)[1].double()
        cells = (census.cells * (detection / census.batch_means(detection)).log()).sum()
        return shared @ (pull - precision @ shared / 2) + self.hierarchy.priors.cell_detection_shape * cells


def _gene_steps(estimate: Estimate, genes: GeneSystems) -> list[_GeneStep]:
    """One for each of `GENE_STEPS`. The rates are damped to about the reach, and the rest is at its best for them."""
    modules, whole = estimate.genes.shape[1] - len(GENE_RATES), genes.step
    with_rates = (genes.factor @ genes.factor[:, modules:].mT).double()  # covariances
    of_rates, wanted = with_rates[:, modules:], whole[:, modules:, None].double()
    length = wanted.norm(dim=1, keepdim=True).clamp_min(1e-6)
    variance, identity = wanted.mT @ of_rates @ wanted / length**2, torch.eye(len(GENE_RATES), device=whole.device)
    # A slower decay with a higher steady state leaves transcription as it was. That ridge is straight in logarithms.
    shares = estimate.genes[:, :modules, None].softmax(1).double()
    rescaling = torch.linalg.solve_ex(of_rates, with_rates[:, :modules].mT @ shares)[0][..., 0].float()
    steps = []
    for reach, share in GENE_STEPS:
        slack = variance * reach / (length - reach).clamp_min(1e-6)
        held_back = with_rates @ torch.linalg.solve_ex(of_rates + slack * identity, wanted)[0]
        step = share * (whole - held_back[..., 0].float())
        follows = (genes.batch_response[..., :-1] * step[:, None, None, None]).sum(4)
        by_batch = (share * genes.batch_response[..., -1] - follows).clamp(-MOST_BATCH_STEP, MOST_BATCH_STEP)
        steps.append(_GeneStep(step, (rescaling * step[:, modules:]).sum(1, keepdim=True), by_batch))
    return steps


def _with_step(estimate: Estimate, step: _GeneStep) -> Estimate:
    """The counts are linear in the signature, so its step is taken on that scale."""
    signature, rates = step.vector.tensor_split([-len(GENE_RATES)], dim=1)
    signature = step.rescale + (1 + signature - step.rescale).clamp(*SIGNATURE_FACTORS).log()
    genes = estimate.genes + torch.cat([signature, rates], dim=1)
    return replace(estimate, genes=genes, by_batch=estimate.by_batch + step.by_batch)


def _bounded_step(shared: SharedSystem) -> Tensor:
    """Newton's step, with the least damping that keeps it within bounds (Levenberg 1944)."""
    dampings = torch.logspace(-2, 12, 57, dtype=torch.float64, device=shared.gradient.device)
    steps = (shared.gradient @ shared.axes / (shared.precisions + dampings[:, None])) @ shared.axes.T
    return steps[(steps.abs().amax(1) <= MOST_SHARED_STEP).int().argmax()]
