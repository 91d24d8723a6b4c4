"""Training: place the cells given the genes, take a Newton step given the places, and go on until nothing is gained."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from fateflow.core.checkpoint import Checkpoint, State
from fateflow.core.counts import Counts, group_sums
from fateflow.errors import DivergedError
from fateflow.lineage.layout import Layout
from fateflow.model.blocks import split_cells
from fateflow.model.census import Census, take_census
from fateflow.model.coordinates import WARPS
from fateflow.model.estimate import AMBIENT, EFFECT, Estimate
from fateflow.model.hierarchy import Hierarchy
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.newton import Newton, Quadratic
from fateflow.model.one_thread import one_torch_thread
from fateflow.model.places import Places
from fateflow.model.placing import Reference, place_cells
from fateflow.model.posterior import Posterior
from fateflow.model.start import leash_of, place_shares, starting_census, starting_estimate
from fateflow.settings.priors import Priors

logger = logging.getLogger(__name__)

TRAINING_PLACES, FINAL_PLACES = 8, 32  # in each module
STEPS_ON_THE_LAYOUT = 2  # The genes learn the layout's order before any cell may leave it.
SETTLED_GAIN = 3e-5  # The loss has settled when two steps running change it by less than this share.
USUAL_STEPS = 25  # Only for the estimate of time left.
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


@one_torch_thread()
def train(training: Training, seed: int, progress: Callable[[int, int], None], checkpoint: Checkpoint) -> Trained:
    """`progress` is given the steps done and the steps expected."""
    trainer, most = Trainer(training), training.max_steps or MOST_STEPS
    try:
        if state := checkpoint.load():
            trainer.restore(state)
            logger.info("Going on from the checkpoint at step %d.", len(trainer.losses))
        else:
            trainer.start(seed)
        while True:
            census, around = trainer.look()
            if trainer.has_settled or len(trainer.losses) >= most:
                progress(len(trainer.losses), len(trainer.losses))
                return Trained(trainer.posterior(around), np.array(trainer.losses), trainer.has_settled)
            trainer.move(census, around)
            checkpoint.save(trainer.state())
            progress(len(trainer.losses), min(most, max(USUAL_STEPS, len(trainer.losses) + 2)))
    except FloatingPointError:
        checkpoint.remove()
        raise DivergedError("The loss diverged. Undo any change to the priors, or try fewer modules.") from None


class Trainer:
    estimate: Estimate
    count_cv_sd: Tensor

    def __init__(self, training: Training) -> None:
        counts, layout, device = training.counts, training.layout, training.device
        self.training, self.threads = training, training.threads if device.type == "cpu" else 1
        self.tree = ModuleTree(layout.parents, device)
        self.places = Places(self.tree, TRAINING_PLACES)
        empty_droplet = torch.as_tensor(counts.empty_droplet, dtype=torch.float32, device=device)
        sums = np.stack(
            [group_sums(layer, counts.batch, counts.batches) for layer in (counts.unspliced, counts.spliced)], 1
        )
        mean_counts = torch.from_numpy(
            (sums + 1) / (np.bincount(counts.batch, minlength=counts.batches) + 1)[:, None, None]
        )
        self.hierarchy = Hierarchy(training.priors, self.tree, empty_droplet, mean_counts.to(empty_droplet))
        self.newton = Newton(self.places, self.hierarchy, self.threads)
        self.cells = split_cells(counts, np.arange(counts.cells), device, training.threads)
        self.leash = leash_of(layout, self.places)
        self.losses: list[float] = []

    @property
    def has_settled(self) -> bool:
        return len(self.losses) > 2 and bool(np.abs(np.diff(self.losses[-3:])).max() < SETTLED_GAIN * self.losses[-1])

    def start(self, seed: int) -> None:
        census, log_depth = starting_census(self.cells, self.leash.place, self.places, self.hierarchy.batches)
        self.estimate = starting_estimate(census, log_depth, self.places, self.hierarchy, seed)
        for _ in range(STEPS_ON_THE_LAYOUT):
            around = self.newton.quadratic(self.estimate, census)
            self.estimate = self.newton.step(self.estimate, census, around, move_shared=False)

    def look(self) -> tuple[Census, Quadratic]:
        """Place the cells, and bring up to date all that needs no line search."""
        reference = self._reference(self.places)
        census, scores = take_census(reference, self.cells, self.leash, self.threads)
        self.losses.append(-float(scores.log_likelihood))
        estimate, self.count_cv_sd = self.hierarchy.dispersed(self.estimate, scores.slope, scores.bend)
        estimate, census = self.newton.with_best_detection(estimate, census, reference.expression)
        self.estimate = replace(estimate, place_shares=place_shares(census, self.places, self.hierarchy))
        if not (np.isfinite(self.losses[-1]) and self.estimate.is_finite()):
            raise FloatingPointError
        return census, self.newton.quadratic(self.estimate, census)

    def move(self, census: Census, around: Quadratic) -> None:
        estimate = self.newton.step(self.estimate, census, around, move_shared=True)
        self.warp = self.hierarchy.vector.unpack(estimate.shared)["time_warp"].clone()
        for name in WARPS:  # The cells follow them by themselves, when they are next placed.
            self.hierarchy.vector.unpack(estimate.shared)[name].zero_()
        factor, rate_variance = around.shared_factor, around.gene_variance[:, self.tree.modules :]
        estimate = self.hierarchy.learned(estimate, rate_variance, around.batch_variance, factor @ factor.T)
        self.estimate = self.hierarchy.in_best_unit(estimate)

    def posterior(self, around: Quadratic) -> Posterior:
        """On the CPU."""
        counts, shared = self.training.counts, around.shared_factor.float()
        cells = place_cells(self._reference(Places(self.tree, FINAL_PLACES)), counts, self.threads)
        factors = {"shared": shared, "gene": around.gene_factor, "response": around.gene_response @ shared}
        by_batch = around.batch_variance.sqrt().permute(3, 2, 1, 0)
        scale = {
            "batch_effect": by_batch[EFFECT],
            "detected_ambient": by_batch[AMBIENT],
            "count_cv": self.count_cv_sd.T,
        }
        loc = self.estimate.coordinates(self.tree)
        # The posterior of a signature is close to a gamma, whose log has its mode at the log of its mean.
        variance = around.gene_variance + factors["response"].square().sum(2)
        loc["signature"] = loc["signature"] - variance.T[: self.tree.modules] / 2
        loc, scale, factors = (
            {k: v.float().contiguous().cpu() for k, v in part.items()} for part in (loc, scale, factors)
        )
        batch = torch.from_numpy(counts.batch).long()
        return Posterior(
            loc, scale, cells.loc, cells.scale, batch, cells.lineage, ModuleTree(self.tree.parents), factors
        )

    def state(self) -> State:
        """All that the next step depends on."""
        return {name: values.cpu().numpy() for name, values in vars(self.estimate).items()} | {
            "loss": np.array(self.losses)
        }

    def restore(self, state: State) -> None:
        self.estimate = Estimate(*(torch.tensor(state[f.name], device=self.training.device) for f in fields(Estimate)))
        self.losses = state["loss"].tolist()

    def _reference(self, places: Places) -> Reference:
        return Reference.of(self.estimate.sites(self.tree), places, self.training.priors.cell_detection_shape)
