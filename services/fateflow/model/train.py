"""Training: place the cells given the genes, take a Newton step given the places, and go on until little is gained.

A step does that twice. The first time, the dispersions and all that the genes share move too, which costs more.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fateflow.core.checkpoint import Checkpoint, State
from fateflow.core.counts import Counts
from fateflow.errors import DivergedError
from fateflow.lineage.layout import Layout
from fateflow.model.blocks import split_cells
from fateflow.model.census import Census, Leash, census_of_layout, take_census
from fateflow.model.coordinates import WARPS
from fateflow.model.curvature import information
from fateflow.model.cycle import fitted_harmonics
from fateflow.model.detection import with_best_detection
from fateflow.model.dispersion import dispersed
from fateflow.model.estimate import Estimate
from fateflow.model.hierarchy import Hierarchy
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.laplace import laplace_posterior, with_slack
from fateflow.model.newton import Newton
from fateflow.model.one_thread import one_torch_thread
from fateflow.model.places import Places
from fateflow.model.placing import Reference, place_cells
from fateflow.model.posterior import Posterior
from fateflow.model.quadratic import GeneSystems, SharedSystem, gene_systems, shared_system
from fateflow.model.ratios import with_better_ratios
from fateflow.model.start import cycling_shares, place_shares, starting_estimate
from fateflow.model.stragglers import caught_up
from fateflow.settings.priors import Priors

logger = logging.getLogger(__name__)

TRAINING_PLACES, FINAL_PLACES = 6, 30  # in each module
STEPS_ON_THE_LAYOUT = 3  # The genes learn the layout's order before any cell may leave it.
# Shares of the loss. A step that changes it by less than the first ends the training, unless the changes are still
# shrinking fast, and so another step is worth its cost. Less than the second always does.
SMALL_GAIN, NO_GAIN, FAST_SHRINKING = 2e-4, 2e-5, 1 / 3
USUAL_STEPS = 8  # Only for the estimate of time left.
MOST_STEPS = 200


@dataclass(frozen=True)
class Training:
    counts: Counts
    layout: Layout
    priors: Priors
    device: torch.device
    threads: int
    max_steps: int | None


@dataclass(frozen=True)
class Trained:
    posterior: Posterior
    loss: np.ndarray  # (steps,) minus the log-likelihood
    settled: bool

    @property
    def final_loss(self) -> float:
        return float(self.loss[-1])


class Surroundings(NamedTuple):
    """What the counts and the priors say around an estimate."""

    census: Census
    genes: GeneSystems
    shared: SharedSystem
    count_cv_sd: Tensor


@one_torch_thread()
def train(training: Training, seed: int, progress: Callable[[int, int], None], checkpoint: Checkpoint) -> Trained:
    """`progress` is given the steps done and the steps expected."""
    trainer, most = Trainer(training, seed), training.max_steps or MOST_STEPS
    try:
        if state := checkpoint.load():
            trainer.restore(state)
            logger.info("Going on from the checkpoint at step %d.", len(trainer.losses))
        else:
            trainer.learn_layout()
        around = trainer.look()
        while not trainer.has_settled and len(trainer.losses) < most:
            trainer.move(around)
            checkpoint.save(trainer.state())
            progress(len(trainer.losses), min(most, max(USUAL_STEPS, len(trainer.losses) + 1)))
            around = trainer.look()
    except FloatingPointError:
        checkpoint.remove()
        raise DivergedError("The loss diverged. Undo any change to the priors, or try fewer modules.") from None
    progress(len(trainer.losses), len(trainer.losses))
    return Trained(
        with_slack(trainer.posterior(around), training.priors), np.array(trainer.losses), trainer.has_settled
    )


class Trainer:
    def __init__(self, training: Training, seed: int) -> None:
        counts, layout, device = training.counts, training.layout, training.device
        self.training, self.threads = training, training.threads if device.type == "cpu" else 1
        self.tree = ModuleTree(layout.parents, device, layout.bystanders)
        self.places = Places(self.tree, TRAINING_PLACES)
        teachers = np.arange(counts.cells) if layout.outlier is None else np.flatnonzero(~layout.outlier)
        self.cells = split_cells(counts, teachers, device, training.threads)
        self.leash = Leash.of(layout, self.places, self.cells)
        self.laid_out = census_of_layout(self.cells, self.leash, counts.batches)

        mean_counts = (self.laid_out.counts.sum(3) + 1) / (self.laid_out.cells.sum(1) + 1)
        empty_droplet = torch.as_tensor(counts.empty_droplet, dtype=torch.float32, device=device)
        self.hierarchy = Hierarchy(training.priors, self.tree, empty_droplet, mean_counts.permute(2, 1, 0))
        self.newton = Newton(self.places, self.hierarchy, self.threads)
        self.estimate = starting_estimate(self.laid_out, self.places, self.hierarchy, seed)
        self.losses: list[float] = []
        # Of the cells. Bystanders add to the loss, and must not end the training before the lineage has settled.
        self.main_share = 1 - float(self.tree.is_bystander.cpu().numpy()[layout.module].mean())
        self.harmonic_sd = self.estimate.cycle_harmonics  # Until the first `_turn`.

    @property
    def has_settled(self) -> bool:
        if len(self.losses) < 3:
            return False
        before, last = np.abs(np.diff(self.losses[-3:]) / (self.main_share * self.losses[-1]))
        return bool(last < NO_GAIN or FAST_SHRINKING * before < last < SMALL_GAIN)

    def learn_layout(self) -> None:
        for _ in range(STEPS_ON_THE_LAYOUT):
            self._move_genes(self._follow(self.laid_out, self._reference(self.places)))

    def look(self) -> Surroundings:
        """Place the cells, record the loss, and bring the dispersions and the detection up to date."""
        reference, given = self._reference(self.places), (self.places, self.hierarchy)
        census, terms = take_census(reference, self.cells, self.leash, self.threads, exact=True)
        self.estimate, sd, log_likelihood = dispersed(self.estimate, terms, self.cells.histogram, self.training.priors)
        self.losses.append(-log_likelihood)
        census = self._follow(census, reference)
        past = self.places.past(self.estimate.sites(self.tree), slopes=True)
        found = information(self.estimate, census, past, *given, self.threads)
        genes = gene_systems(self.estimate, found, self.hierarchy)
        return Surroundings(census, genes, shared_system(self.estimate, census, found, genes, *given), sd)

    def move(self, around: Surroundings) -> None:
        estimate = self.newton.step(self.estimate, around.census, around.genes, around.shared)
        for name in WARPS:  # The cells follow them by themselves, when they are next placed.
            self.hierarchy.vector.unpack(estimate.shared)[name].zero_()
        estimate = self.hierarchy.with_learned_speeds(estimate, around.shared.factor)
        self.estimate = self._with_learned_priors(estimate, around.genes)

        reference = self._reference(self.places)
        census, _ = take_census(reference, self.cells, self.leash, self.threads, exact=False)
        census = self._follow(census, reference)
        gain = self._move_genes(census).gain
        self.estimate = caught_up(self.estimate, census, self.newton, gain)

    def posterior(self, around: Surroundings) -> Posterior:
        counts = self.training.counts
        cells = place_cells(self._reference(Places(self.tree, FINAL_PLACES)), counts, self.threads)
        sds = {"count_cv": around.count_cv_sd.T} | (
            {"cycle_harmonics": self.harmonic_sd} if around.census.cycle else {}
        )
        return laplace_posterior(self.estimate, around.genes, around.shared, sds, cells, counts.batch, self.tree)

    def state(self) -> State:
        """All that the next step depends on."""
        arrays = {name: values.cpu().numpy() for name, values in vars(self.estimate).items()}
        return arrays | {"loss": np.array(self.losses)}

    def restore(self, state: State) -> None:
        self.estimate = Estimate(*(torch.tensor(state[f.name], device=self.training.device) for f in fields(Estimate)))
        self.losses = state["loss"].tolist()

    def _reference(self, places: Places) -> Reference:
        return Reference.of(self.estimate.sites(self.tree), places, self.training.priors.cell_detection_shape)

    def _follow(self, census: Census, reference: Reference) -> Census:
        """Update what a census gives with no line search."""
        census = self._turn(census, reference)
        estimate, expression = with_better_ratios(self.estimate, census, reference.expression, self.places)
        estimate, census = with_best_detection(estimate, census, expression, self.hierarchy, self.threads)
        self.estimate = replace(estimate, place_shares=place_shares(census, self.places, self.hierarchy))
        if not self.estimate.is_finite():
            raise FloatingPointError
        return census

    def _turn(self, census: Census, reference: Reference) -> Census:
        """Move the cycle, if there is one."""
        if census.cycle is None:
            return census
        theta, detection = reference.dispersion.flatten(), census.detection.repeat(len(reference.dispersion), 1, 1)
        cells = census.cycle.spread_alike() if self.training.layout.ring_is_one_state else census.cycle.cells
        expected = theta * sum(own @ (reference.odds(at) * detection[:, at]).T for at, own in enumerate(cells))
        harmonics, self.harmonic_sd = fitted_harmonics(self.estimate.cycle_harmonics, census.cycle, expected, theta)
        self.estimate = replace(
            self.estimate, cycle_harmonics=harmonics.contiguous(), cycling_shares=cycling_shares(census)
        )
        return census.with_swing(harmonics)

    def _move_genes(self, census: Census) -> GeneSystems:
        estimate, genes = self.newton.step_of_genes(self.estimate, census)
        self.estimate = self._with_learned_priors(estimate, genes)
        return genes

    def _with_learned_priors(self, estimate: Estimate, genes: GeneSystems) -> Estimate:
        estimate = self.hierarchy.with_learned_rates(estimate, genes.variance[:, self.tree.modules :])
        return self.hierarchy.in_best_unit(self.hierarchy.with_learned_batches(estimate, genes.batch_variance))
