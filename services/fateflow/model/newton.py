"""A step of Fisher scoring on all genes and on what they share, given the cells' places."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.core.threads import map_in_threads
from fateflow.model.census import Census
from fateflow.model.coordinates import GENE_RATES, as_sites, unpack_genes
from fateflow.model.curvature import information, odds_of, runs_of_genes
from fateflow.model.estimate import Estimate
from fateflow.model.hierarchy import Hierarchy
from fateflow.model.kernels import log_
from fateflow.model.places import Past, Places
from fateflow.model.quadratic import GeneSystems, SharedSystem, gene_systems
from fateflow.model.sites import dispersion_of

MOST_SHARED_STEP, MOST_BATCH_STEP = 0.4, 1.0  # of a logarithm
SIGNATURE_FACTORS = (0.1, 10.0)  # The most that a signature changes in a step.
GENE_STEPS = ((1.0, 1.0), (0.3, 0.7), (0.05, 0.2))  # The reach of its log rates, and a share. Each gene takes the best.
TRIAL_COLUMNS = 32  # The trials take the room of so many columns of a Jacobian.
SHARED_STEPS = (1.0, 0.3, 0.0)  # The first of these shares that gains is taken.


class _GeneSteps(NamedTuple):
    """The first axis is that of `GENE_STEPS`."""

    vector: Tensor  # (trials, genes, M + 3)
    rescale: Tensor  # (trials, genes, 1) the part of it that multiplies the whole signature
    by_batch: Tensor  # (trials, genes, 2, batches, 2)


@dataclass(frozen=True)
class Newton:
    places: Places
    hierarchy: Hierarchy
    threads: int

    def step(self, estimate: Estimate, census: Census, genes: GeneSystems, shared: SharedSystem) -> Estimate:
        """The estimate after the step, with its warps."""
        own_steps, shared_step = _gene_steps(estimate, genes), _bounded_step(shared)
        response = shared.gene_response @ (shared_step @ shared.to_felt).float()
        before = self._shared_prior(estimate, census)
        expression = self.places.expression(estimate.sites(self.places.tree))
        for share in SHARED_STEPS:
            moved = replace(estimate, shared=estimate.shared + share * shared_step)
            trials = _with_steps(moved, own_steps._replace(vector=own_steps.vector + share * response))
            past, warped = self.places.past(moved.sites(self.places.tree)), self._warped(moved, census)
            moved, gain = self._best_of(estimate, expression, census, trials, past, warped)
            if gain + self._shared_prior(moved, census) > before:
                break
        return replace(moved, batch_detection=moved.batch_detection + census.batch_means(warped[1])[:, 0].log())

    def step_of_genes(self, estimate: Estimate, census: Census) -> tuple[Estimate, GeneSystems]:
        """With what they share held still. The systems are those before the step."""
        sites = estimate.sites(self.places.tree)
        past = self.places.past(sites)
        found = information(estimate, census, past, self.places, self.hierarchy, self.threads)
        genes = gene_systems(estimate, found, self.hierarchy)
        trials = _with_steps(estimate, _gene_steps(estimate, genes))
        expression = self.places.with_own_ratios(past.expression(sites), estimate.own_ratios)
        return self._best_of(estimate, expression, census, trials, past, census.detection)[0], genes

    def _warped(self, estimate: Estimate, census: Census) -> Tensor:
        warp = self.hierarchy.vector.unpack(estimate.shared)["detection_warp"].float()
        return census.detection * (warp @ self.places.knot_weights).exp()

    def _best_of(
        self, old: Estimate, expression: Tensor, census: Census, trials: Estimate, past: Past, detection: Tensor
    ) -> tuple[Estimate, Tensor]:
        """Each gene's best trial, and their summed gain. The `past` and the `detection` are those of the trials."""
        theta, warped = dispersion_of(old.count_cv.exp())[:, :, None, None], census._replace(detection=detection)

        def likelihood_gains(genes: slice) -> Tensor:
            """From ratios, which keep the digits that a difference of sums would lose."""
            vectors, counts = trials.genes[:, genes], census.counts[genes]
            changed = past.expression(as_sites(unpack_genes(vectors.flatten(0, 1)))).unflatten(0, vectors.shape[:2])
            changed = self.places.with_own_ratios(changed, old.own_ratios[genes])
            before, after = (
                odds_of(old, expression[genes], census, genes)[0],
                odds_of(trials, changed, warped, genes)[0],
            )
            ratio, exposure = log_(after / before).mul_(counts), torch.addcmul(counts, theta[genes], census.cells)
            return ratio.addcmul_(exposure, log_(after.add_(1).div_(before.add_(1))), value=-1).sum((2, 3, 4))

        runs = runs_of_genes(census, TRIAL_COLUMNS)
        gains = torch.cat(map_in_threads(likelihood_gains, runs, self.threads), dim=1)
        gains += self.hierarchy.gene_log_prior(trials) - self.hierarchy.gene_log_prior(old)
        gain, best = gains.nan_to_num(-torch.inf).max(0)
        each = torch.arange(len(best), device=best.device)
        return replace(trials, genes=trials.genes[best, each], by_batch=trials.by_batch[best, each]), gain.sum()

    def _shared_prior(self, estimate: Estimate, census: Census) -> Tensor:
        """Of the shared vector, and of the cells' detection as it warps them."""
        (precision, pull), shared = self.hierarchy.shared_prior(estimate), estimate.shared
        detection = self._warped(estimate, census)[1].double()
        cells = (census.cells * (detection / census.batch_means(detection)).log()).sum()
        return shared @ (pull - precision @ shared / 2) + self.hierarchy.priors.cell_detection_shape * cells


def _gene_steps(estimate: Estimate, genes: GeneSystems) -> _GeneSteps:
    """The rates are damped to about the reach, and the rest is at its best for them."""
    modules, whole = estimate.genes.shape[1] - len(GENE_RATES), genes.step
    reach, share = whole.new_tensor(GENE_STEPS).T[:, :, None, None]
    with_rates = (genes.factor @ genes.factor[:, modules:].mT).double()  # covariances
    of_rates, wanted = with_rates[:, modules:], whole[:, modules:, None].double()
    length = wanted.norm(dim=1, keepdim=True).clamp_min(1e-6)
    variance, identity = wanted.mT @ of_rates @ wanted / length**2, torch.eye(len(GENE_RATES), device=whole.device)
    slack = variance * reach[..., None] / (length - reach[..., None]).clamp_min(1e-6)
    pulls = torch.linalg.solve_ex(of_rates + slack * identity, wanted.expand(len(reach), -1, -1, -1))[0]
    step = share * (whole - torch.einsum("gvr,tgr->tgv", with_rates, pulls[..., 0]).float())
    follows = torch.einsum("glbkv,tgv->tglbk", genes.batch_response[..., :-1], step)
    by_batch = (share[..., None, None] * genes.batch_response[..., -1] - follows).clamp(
        -MOST_BATCH_STEP, MOST_BATCH_STEP
    )
    # A slower decay with a higher steady state leaves transcription as it was. That ridge is straight in logarithms.
    shares = estimate.genes[:, :modules, None].softmax(1).double()
    rescaling = torch.linalg.solve_ex(of_rates, with_rates[:, :modules].mT @ shares)[0][..., 0].float()
    return _GeneSteps(step, (rescaling * step[..., modules:]).sum(-1, keepdim=True), by_batch)


def _with_steps(estimate: Estimate, steps: _GeneSteps) -> Estimate:
    """With an axis of trials. The counts are linear in the signature, so its step is taken on that scale."""
    signature, rates = steps.vector.tensor_split([-len(GENE_RATES)], dim=-1)
    signature = steps.rescale + (1 + signature - steps.rescale).clamp(*SIGNATURE_FACTORS).log()
    genes = estimate.genes + torch.cat([signature, rates], dim=-1)
    return replace(estimate, genes=genes, by_batch=estimate.by_batch + steps.by_batch)


def _bounded_step(shared: SharedSystem) -> Tensor:
    """Newton's step, with the least damping that keeps it within bounds (Levenberg 1944)."""
    dampings = torch.logspace(-2, 12, 57, dtype=torch.float64, device=shared.gradient.device)
    steps = (shared.gradient @ shared.axes / (shared.precisions + dampings[:, None])) @ shared.axes.T
    return steps[(steps.abs().amax(1) <= MOST_SHARED_STEP).int().argmax()]
