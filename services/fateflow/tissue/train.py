"""Stochastic variational inference, until the map has settled.

A large tissue is split into blocks of spots. The first block, a random sample of every slide, also trains the sites
that all spots share. Given those, spots are independent, so each later block trains only its own.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fateflow.core.checkpoint import Checkpoint, State
from fateflow.errors import DivergedError
from fateflow.settings.spatial import SpatialSettings
from fateflow.settings.spelling import option
from fateflow.tissue.guide import LogNormals, describe
from fateflow.tissue.model import ABUNDANCE, BlockModel, Tissue
from fateflow.tissue.optimiser import Adam

logger = logging.getLogger(__name__)

LEARNING_RATES = (0.02, 0.007, 0.002)  # The first try, and the gentler ones after a divergence.
WARM_UP_STEPS = 20
ROUND_STEPS = 100
SETTLED_CHANGE = 0.02  # The share of all abundance that moves between the mean maps of two rounds.
SETTLED_GAIN = 3e-4  # Of the loss, by two rounds on the two before. Between single rounds, noise is as large.
USUAL_ROUNDS = 35  # Only for the estimate of time left.
COOLING = np.split(np.linspace(1, 0.05, 2 * ROUND_STEPS), 2)  # Factors on the rate in the last rounds.


@dataclass(frozen=True)
class Trained:
    abundance: np.ndarray  # (loc and scale, spots, M)
    loss: np.ndarray  # (steps,) of the first block
    change: np.ndarray  # (rounds,) of the first block
    blocks: int
    settled: bool


def train(
    tissue: Tissue,
    settings: SpatialSettings,
    device: torch.device,
    checkpoint: Checkpoint,
    progress: Callable[[int, int], None],
) -> Trained:
    """`progress` is given the steps done and the steps expected."""
    blocks = split_spots(tissue.slide, settings.block_spots, np.random.default_rng(settings.seed))
    if state := checkpoint.load():
        logger.info("Going on from the checkpoint at step %s.", f"{_steps_of(state, len(blocks)):,}")
    for attempt in range(int(state.get("attempt", 0)), len(LEARNING_RATES)):
        try:
            for number in range(int(state.get("block", 0)), len(blocks)):
                model = BlockModel(tissue, blocks[number], device)
                trainer = BlockTrainer(model, number, state, LEARNING_RATES[attempt], settings)
                while not trainer.is_done:
                    state |= trainer.round() | {"attempt": np.array(attempt), "block": np.array(number)}
                    checkpoint.save(state)
                    done = _steps_of(state, len(blocks))
                    progress(done, done + ROUND_STEPS * trainer.rounds_left(len(blocks) - number - 1))
            return _gathered(state, blocks)
        except FloatingPointError:
            logger.info("The loss diverged at the learning rate %g.", LEARNING_RATES[attempt])
            state = {}
    checkpoint.remove()
    raise DivergedError(
        f"The loss diverged {len(LEARNING_RATES)} times, each time with gentler steps. "
        f"Try the default {option('cells_per_spot')} and {option('detection_shape')}, or one slide at a time."
    )


def split_spots(slide: np.ndarray, most: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Random blocks of sorted indices. The slides take turns to fill the first, which is as large as it may be."""
    shuffled = rng.permutation(len(slide))
    turn = pd.Series(shuffled).groupby(slide[shuffled]).cumcount().to_numpy()
    first, rest = np.split(shuffled[np.argsort(turn, kind="stable")], [max(most, slide.max() + 1)])
    later = np.array_split(rest, math.ceil(len(rest) / most)) if len(rest) else []
    return [np.sort(block) for block in (first, *later)]


class BlockTrainer:
    """Trains one block a round at a time. All that it knows is in the state that a round returns."""

    def __init__(self, model: BlockModel, number: int, state: State, rate: float, settings: SpatialSettings) -> None:
        self.model, self.number, self.seed = model, number, settings.seed
        self.most_rounds = settings.map_steps // ROUND_STEPS
        self.shared, self.own = map(LogNormals, model.prior_means())
        guides = {"own": self.own} if number else {"own": self.own, "shared": self.shared}
        self.optimisers = {name: Adam(guide.parameters, rate) for name, guide in guides.items()}
        self.loss, self.change = (state.get(f"{name}.{number}", np.empty(0)) for name in ("loss", "change"))
        self.cooled, self.map = 0, np.zeros(())
        with torch.no_grad():
            if number:
                self.shared.parameters.requires_grad_(False).copy_(torch.as_tensor(state["shared.parameter"]))
            if len(self.loss):
                self.cooled, self.map = int(state["cooled"]), state["map"]
                for name, tensor in self._tensors().items():
                    tensor.copy_(torch.as_tensor(state[name]))
        for optimiser in self.optimisers.values():
            optimiser.steps = len(self.loss)

    @property
    def is_done(self) -> bool:
        return self.cooled == len(COOLING)

    def rounds_left(self, later_blocks: int) -> int:
        """An estimate."""
        usual = min(USUAL_ROUNDS, self.most_rounds)
        own = len(COOLING) - self.cooled if self.cooled else max(usual - len(self.change), len(COOLING))
        return own + later_blocks * usual

    def round(self) -> State:
        """Raises FloatingPointError if the loss diverges."""
        rounds, steps = len(self.change), len(self.loss) + np.arange(1, ROUND_STEPS + 1)
        rate_factors, verdict = np.minimum(1, steps / WARM_UP_STEPS), {}
        if self.cooled or self._has_settled() or rounds >= self.most_rounds - len(COOLING):
            verdict = {} if self.cooled else {f"settled.{self.number}": np.array(self._has_settled())}
            rate_factors, self.cooled = rate_factors * COOLING[self.cooled], self.cooled + 1
        # A stream of its own for each round, so that a checkpoint needs no generator's state.
        seed = np.random.SeedSequence([self.seed, self.number, rounds]).generate_state(1)
        generator = torch.Generator(self.own.parameters.device).manual_seed(int(seed[0]))
        losses, average = [], torch.zeros_like(self.own.parameters)
        for rate_factor in rate_factors.tolist():
            losses.append(self._step(rate_factor, generator))
            average += self.own.parameters.detach() / ROUND_STEPS
        self.loss = np.append(self.loss, torch.stack(losses).cpu().numpy())
        tensors = {name: tensor.detach().cpu().numpy().copy() for name, tensor in self._tensors().items()}
        if not all(np.isfinite(values).all() for values in (self.loss, *tensors.values())):
            raise FloatingPointError
        abundance = self.own.loc_and_scale(average, ABUNDANCE)
        before, self.map = self.map, describe(*abundance)["mean"]
        self.map /= self.map.sum()
        self.change = np.append(self.change, np.abs(self.map - before).sum() / 2)
        record = {"loss": self.loss, "change": self.change, "abundance": abundance}
        record = {f"{name}.{self.number}": values for name, values in record.items()}
        return tensors | record | verdict | {"cooled": np.array(self.cooled), "map": self.map}

    def _step(self, rate_factor: float, generator: torch.Generator) -> Tensor:
        (shared, shared_entropy), (own, own_entropy) = self.shared.draw(generator), self.own.draw(generator)
        loss = -(self.model.log_joint(shared | own) + shared_entropy + own_entropy)
        gradients = torch.autograd.grad(loss, [optimiser.parameter for optimiser in self.optimisers.values()])
        for optimiser, gradient in zip(self.optimisers.values(), gradients, strict=True):
            optimiser.step(gradient, rate_factor)
        return loss.detach()

    def _has_settled(self) -> bool:
        if len(self.change) < 4:
            return False
        before, now = np.median(self.loss[-4 * ROUND_STEPS :].reshape(2, -1), axis=1)
        return bool(self.change[-2:].max() < SETTLED_CHANGE and before - now < SETTLED_GAIN * abs(now))

    def _tensors(self) -> dict[str, Tensor]:
        parts = ("parameter", "mean", "square")
        return {f"{name}.{part}": getattr(adam, part) for name, adam in self.optimisers.items() for part in parts}


def _steps_of(state: State, blocks: int) -> int:
    return sum(len(state.get(f"loss.{number}", ())) for number in range(blocks))


def _gathered(state: State, blocks: list[np.ndarray]) -> Trained:
    numbers = range(len(blocks))
    abundance = np.concatenate([state[f"abundance.{number}"] for number in numbers], axis=1)
    settled = all(state[f"settled.{number}"] for number in numbers)
    return Trained(
        abundance[:, np.concatenate(blocks).argsort()], state["loss.0"], state["change.0"], len(blocks), settled
    )
