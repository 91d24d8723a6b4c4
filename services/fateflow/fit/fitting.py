"""From the lineage to a trained posterior, with a record of how it went."""

import functools
from typing import Any

import torch

from fateflow.fit.direction.lineage import rival_roots
from fateflow.fit.direction.verdict import Evidence
from fateflow.fit.layout import lay_out, unbranched_runs
from fateflow.fit.plan import MOST_MODULES, Survey
from fateflow.fit.problem import Problem
from fateflow.fit.seeds import seed_agreement
from fateflow.io.checkpoint import CheckpointFile
from fateflow.model.calibration import widened
from fateflow.model.start import starting_posterior
from fateflow.model.train import Trained, Training, train
from fateflow.posterior.file import SavedFit
from fateflow.rpc.job import Job

ROOT_TRIAL_STEPS = 200


def fit_model(job: Job, problem: Problem, survey: Survey, evidence: Evidence, device: torch.device) -> SavedFit:
    settings, dataset, warnings = problem.settings, problem.dataset, []
    wanted = survey.modules_wanted(evidence.lineage)
    modules = settings.modules or min(wanted, MOST_MODULES)
    if not settings.modules and wanted > modules:
        warnings.append(
            f"The data suggest {wanted} modules, and the fit has {modules}. Set --modules, or fit fewer clusters."
        )
    if not settings.no_branches and modules < (branches := len(unbranched_runs(evidence.lineage))):
        warnings.append(f"{modules} modules are too few for {branches} branches, so the fates lie one after another.")
    if problem.capture_time is not None and not evidence.has_timed_step:
        warnings.append(f"The capture times ('{settings.time_key}') order no two adjacent clusters, and were not used.")

    def training_from(root: int | None, steps: int | None) -> Training:
        lineage = evidence.rerooted(root).lineage
        layout = lay_out(survey.manifold, evidence.clusters, lineage, modules, not settings.no_branches)
        start = starting_posterior(dataset.counts, layout, settings.priors)
        return Training(dataset.counts, start, settings.priors, device, settings.thread_count, steps)

    def trained(training: Training, seed: int, stage: str, section: str) -> Trained:
        checkpoint = CheckpointFile(job.checkpoint).section(f"{section} on {device.type}")
        return train(training, seed, functools.partial(job.progress, stage), checkpoint)

    def trial_loss(root: int | None) -> float:
        """With one seed for all, so that every seed of the user's starts from the same root."""
        name = evidence.clusters.names[evidence.lineage.roots[0] if root is None else root]
        trial = training_from(root, min(ROOT_TRIAL_STEPS, settings.max_steps or ROOT_TRIAL_STEPS))
        return trained(trial, 0, f"Trying the root {name}", f"root {root}").final_loss

    # torch's own operations here are too small to share, and its idle threads would spin against the fused pass.
    torch.set_num_threads(1)
    # The ELBO is no evidence of a direction, but it is the best guess where the lag leaves the root open.
    rivals = rival_roots(evidence.lineage, evidence.clusters, evidence.contacts, evidence.known)
    root = min([None, *rivals], key=trial_loss) if rivals else None
    training = training_from(root, settings.max_steps)
    seeds = range(settings.seed, settings.seed + settings.seeds)
    stage = "Training" if settings.seeds == 1 else "Training seed {}"
    fits = {seed: trained(training, seed, stage.format(seed), f"seed {seed}") for seed in seeds}
    seed, best = min(fits.items(), key=lambda item: item[1].final_loss)
    if not best.settled:
        warnings.append(f"The loss had not settled after {len(best.loss):,} steps. Raise --max-steps.")
    outcome: dict[str, Any] = {
        "seed": seed,
        "device": device.type,
        "steps": len(best.loss),
        "settled": best.settled,
        "final_loss": best.final_loss,
        "learning_rate": best.learning_rate,
        "seed_agreement": seed_agreement(fits, evidence.rerooted(root), warnings.append) if len(fits) > 1 else None,
        "warnings": warnings,
    }
    record = {
        "settings": settings.model_dump(),
        "counts_sha256": job.inputs["counts"].digest,
        "rerooted_at": root,
        "training": outcome,
    }
    cells, genes = (list(map(str, frame.index)) for frame in (dataset.obs, dataset.var))
    return SavedFit(widened(best.posterior), cells, genes, dataset.batch_names, best.loss, record)
