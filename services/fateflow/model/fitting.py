"""From the modules' layout to a trained posterior, with a record of how it went."""

import functools
from typing import Any

import torch

from fateflow.core.checkpoint import Checkpoint
from fateflow.core.devices import on_device
from fateflow.core.progress import Listener
from fateflow.lineage.layout import Layout
from fateflow.lineage.problem import FitProblem
from fateflow.lineage.steps import Step
from fateflow.model.saved import SavedFit
from fateflow.model.seeds import seed_agreement
from fateflow.model.train import Trained, Training, train
from fateflow.settings.spelling import option


def fit_model(
    problem: FitProblem, layout: Layout, steps: list[Step], listener: Listener, checkpoint: Checkpoint
) -> SavedFit:
    """`steps` are the transitions on which several seeds are compared."""
    work = functools.partial(_fit_on, problem, layout, steps, listener, checkpoint)
    return on_device(problem.settings.device, work, listener.warn)


def _fit_on(
    problem: FitProblem,
    layout: Layout,
    steps: list[Step],
    listener: Listener,
    checkpoint: Checkpoint,
    device: torch.device,
) -> SavedFit:
    settings, dataset, warnings = problem.settings, problem.dataset, []
    training = Training(dataset.counts, layout, settings.priors, device, settings.thread_count, settings.max_steps)

    def trained(seed: int) -> Trained:
        stage = "Training" if settings.seeds == 1 else f"Training seed {seed}"
        own = checkpoint.section(f"seed {seed} on {device.type}")
        return train(training, seed, functools.partial(listener.progress, stage), own)

    fits = {seed: trained(seed) for seed in range(settings.seed, settings.seed + settings.seeds)}
    seed, best = min(fits.items(), key=lambda item: item[1].final_loss)
    if not best.settled:
        warnings.append(f"The loss had not settled after {len(best.loss):,} steps. Raise {option('max_steps')}.")
    outcome: dict[str, Any] = {
        "seed": seed,
        "device": device.type,
        "steps": len(best.loss),
        "settled": best.settled,
        "final_loss": best.final_loss,
        "seed_agreement": seed_agreement(fits, steps, warnings.append) if len(fits) > 1 else None,
        "warnings": warnings,
    }
    cells, genes = (list(map(str, frame.index)) for frame in (dataset.obs, dataset.var))
    record = {"settings": settings.model_dump(), "training": outcome}
    return SavedFit(best.posterior, cells, genes, dataset.batch_names, best.loss, record)
