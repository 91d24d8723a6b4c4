"""Stochastic variational inference: warm up, train until the loss has settled, then cool down."""

import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fateflow.core.checkpoint import Checkpoint, State
from fateflow.core.counts import Counts
from fateflow.core.optimiser import Adam
from fateflow.errors import DivergedError
from fateflow.model.blocks import Deck, deal
from fateflow.model.guide import Guide
from fateflow.model.kinetics.table import Grid
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.likelihood import Likelihood, training_grid
from fateflow.model.model import VelocityModel
from fateflow.model.posterior import Posterior
from fateflow.model.search import move_cells_to_best_times
from fateflow.settings.priors import Priors

logger = logging.getLogger(__name__)

# A step has a fixed cost, so beyond this many blocks they grow, within that range of cells.
USUAL_BLOCKS, BLOCK_CELLS = 25, (2048, 8192)
GPU_BLOCK_VALUES = 2048 * 3000  # cells x genes. A step in plain torch holds some 30 float32 arrays of that size.
BLOCKS_TO_OVERLAP = 3
LEARNING_RATES = (0.05, 0.015, 0.005)  # The first try, and the gentler ones after a divergence.
# These move every cell at once, so they take a quarter of the rate.
STIFF_SITES = (
    "time_scale",
    "switch_gap",
    "module_duration",
    "module_speed",
    "rise_and_fall",
    "batch_detection",
    "layer_detection",
)
CELL_RATES = ((0.5, 0.3), (1.0, 1.0))  # (loc, log scale) by (time, detection)
WARM_UP_STEPS = 20
# A round is the unit of everything but the gradient step: the search, the grid and the test for having settled.
ROUND_STEPS, ROUND_EPOCHS = 50, 5
SETTLED_GAIN = 3e-4  # The loss has settled when two rounds improve on the two before by less than this share.
USUAL_ROUNDS = 10  # Only for the estimate of time left.
COOLING_ROUNDS = 4
COLDEST = 0.03
MOST_STEPS, MOST_EPOCHS = 20_000, 200  # Unless the user sets a limit, it is the longer of these.


@dataclass(frozen=True)
class Training:
    counts: Counts
    start: Posterior
    priors: Priors
    device: torch.device
    threads: int
    max_steps: int | None

    @property
    def block_cells(self) -> int:
        cells = int(np.clip(math.ceil(self.counts.cells / USUAL_BLOCKS), *BLOCK_CELLS))
        return cells if self.device.type == "cpu" else min(cells, GPU_BLOCK_VALUES // self.counts.genes)


@dataclass(frozen=True)
class Trained:
    posterior: Posterior
    loss: np.ndarray  # (steps,)
    final_loss: float
    settled: bool
    learning_rate: float


def train(training: Training, seed: int, progress: Callable[[int, int], None], checkpoint: Checkpoint) -> Trained:
    """`progress` is given the steps done and the steps expected."""
    deck = deal(training.counts, training.block_cells, np.random.default_rng(seed), training.device, training.threads)
    state = checkpoint.load()
    for rate in LEARNING_RATES[LEARNING_RATES.index(state["rate"]) if state else 0 :]:
        trainer = Trainer(training, deck, seed, rate)
        if state:
            trainer.restore(state)
            logger.info("Going on from the checkpoint at step %s.", f"{trainer.steps:,}")
        try:
            while not trainer.is_done:
                trainer.round()
                checkpoint.save(trainer.state())
                progress(trainer.steps, trainer.expected_steps)
            return trainer.result()
        except FloatingPointError:
            logger.info("The loss diverged at the learning rate %g.", rate)
            state = {}
    checkpoint.remove()
    raise DivergedError(
        f"The loss diverged {len(LEARNING_RATES)} times, each time with gentler steps. "
        "Undo any change to the priors, or try fewer --modules."
    )


class Trainer:
    def __init__(self, training: Training, deck: Deck, seed: int, rate: float) -> None:
        start, device, blocks = training.start, training.device, len(deck.blocks)
        self.guide, self.seed, self.rate = Guide(start, deck), seed, rate
        likelihood = Likelihood(
            ModuleTree(start.tree.parents, device), training_grid(start), device.type == "cpu", training.threads
        )
        empty_droplet = torch.as_tensor(training.counts.empty_droplet, dtype=torch.float32, device=device)
        self.model = VelocityModel(training.priors, training.counts.cells, empty_droplet, likelihood)
        rates = self.guide.pack({n: torch.full_like(v, 0.25 if n in STIFF_SITES else 1) for n, v in start.loc.items()})
        self.shared_optimiser = Adam(self.guide.shared, torch.stack([rates, torch.ones_like(rates)]))
        self.cell_optimisers = [Adam(cells, torch.tensor(CELL_RATES)[:, :, None]) for cells in self.guide.block_views]

        # A step that begins before the last has ended keeps the other threads busy. Its gradient is then one update
        # old, little beside the ten that Adam averages. One thread does the same, so as to give the same numbers.
        self.steps_ahead = int(likelihood.fused and blocks >= BLOCKS_TO_OVERLAP)
        self.round_steps = blocks * max(ROUND_EPOCHS, math.ceil(ROUND_STEPS / blocks))
        self.most_rounds = max(2, (training.max_steps or max(MOST_STEPS, MOST_EPOCHS * blocks)) // self.round_steps)
        self.cooling_rounds = min(COOLING_ROUNDS, self.most_rounds // 2)
        self.losses: np.ndarray = np.empty((0, self.round_steps))  # (rounds, steps of a round)
        self.cooled = 0  # rounds

    @property
    def steps(self) -> int:
        return self.losses.size

    @property
    def is_done(self) -> bool:
        return self.cooled == self.cooling_rounds

    @property
    def expected_steps(self) -> int:
        hot = len(self.losses) - self.cooled if self.cooled else max(len(self.losses) + 1, USUAL_ROUNDS)
        return min(self.most_rounds, hot + self.cooling_rounds) * self.round_steps

    def take_steps(self, paces: Sequence[float], generator: torch.Generator | None = None) -> Tensor:
        """A gradient step at each pace, on the blocks in turn. Returns the losses, still on the device."""
        blocks, losses = len(self.cell_optimisers), []
        estimates = (self.guide.begin(self.model, number % blocks, generator) for number in range(len(paces)))
        begun = deque(islice(estimates, self.steps_ahead))
        for number, pace in enumerate(paces):
            begun.extend(islice(estimates, 1))
            estimate = begun.popleft()()
            self.shared_optimiser.step(estimate.shared_gradient, self.rate * pace)
            self.cell_optimisers[number % blocks].step(estimate.block_gradient, self.rate * pace)
            losses.append(estimate.loss)
        return torch.stack(losses)

    def round(self) -> None:
        """Raises FloatingPointError if the loss diverges."""
        paces = np.minimum(1, (self.steps + np.arange(1, self.round_steps + 1)) / WARM_UP_STEPS)
        if self.cooled or self._has_settled() or len(self.losses) >= self.most_rounds - self.cooling_rounds:
            cooling = np.linspace(1, COLDEST, self.cooling_rounds * self.round_steps)
            paces, self.cooled = np.split(cooling, self.cooling_rounds)[self.cooled], self.cooled + 1
        # A stream of its own for each round, so that a checkpoint needs no generator's state.
        seed = np.random.SeedSequence([self.seed, len(self.losses)]).generate_state(1)
        losses = self.take_steps(paces.tolist(), torch.Generator(self.guide.shared.device).manual_seed(int(seed[0])))
        self.losses = np.vstack([self.losses, losses.cpu().numpy()])
        posterior = self.guide.posterior()
        if not (np.isfinite(self.losses[-1]).all() and posterior.is_finite()):
            raise FloatingPointError
        self.model.likelihood.grid = training_grid(posterior)
        # A cell that jumps needs some steps to find its footing.
        if not self.cooled or self.cooling_rounds - self.cooled >= 2:
            move_cells_to_best_times(self.model, self.guide)

    def result(self) -> Trained:
        first, last = self.losses[0].mean(), self.losses[-1].mean()
        if last > first + abs(first):
            raise FloatingPointError
        return Trained(self.guide.posterior(), self.losses.ravel(), float(last), self._has_settled(), self.rate)

    def state(self) -> State:
        """All that the next round depends on."""
        numbers = {"rate": self.rate, "losses": self.losses, "cooled": self.cooled, "grid": self.model.likelihood.grid}
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in self._tensors().items()}
        return arrays | {name: np.array(value) for name, value in numbers.items()}

    @torch.no_grad()
    def restore(self, state: State) -> None:
        self.losses, self.cooled = state["losses"], int(state["cooled"])
        self.model.likelihood.grid = Grid(float(state["grid"][0]), int(state["grid"][1]))
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))
        self.shared_optimiser.steps = self.steps
        for optimiser in self.cell_optimisers:
            optimiser.steps = self.steps // len(self.cell_optimisers)

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {"shared": self.guide.shared, "cells": self.guide.cells, "lineage": self.guide.lineage}
        for number, optimiser in enumerate([self.shared_optimiser, *self.cell_optimisers]):
            tensors |= {f"mean.{number}": optimiser.mean, f"square.{number}": optimiser.square}
        return tensors

    def _has_settled(self) -> bool:
        hot = self.losses[: len(self.losses) - self.cooled]
        return len(hot) >= 6 and bool(hot[-4:-2].mean() - hot[-2:].mean() < SETTLED_GAIN * abs(hot[-2:].mean()))
