"""The job of the fit service. The input is checked before torch is imported, so that a refusal takes no time."""

import logging
import shutil

from fateflow.core.dataset import Dataset
from fateflow.errors import InputError
from fateflow.fit.read import read_dataset
from fateflow.io.checkpoint import CheckpointFile
from fateflow.lineage.layout import lay_out
from fateflow.lineage.problem import FitProblem
from fateflow.rpc.job import Input, Job
from fateflow.settings.fit import FitSettings
from fateflow.settings.spelling import flag

logger = logging.getLogger(__name__)


def run(job: Job, settings: FitSettings) -> None:
    source, saved = job.inputs["counts"], job.inputs.get("posterior")
    dataset = None
    if saved:
        settings, dataset = _as_trained(saved, source, settings, job)
    dataset = dataset or read_dataset(source.path, source.name, settings.batch_key, job)
    problem = FitProblem.checked(dataset, settings, job)

    from fateflow.core.devices import choose_device
    from fateflow.fit.write import write_results
    from fateflow.model.fitting import fit_model
    from fateflow.model.results import summarise
    from fateflow.posterior.file import POSTERIOR_FILE, load_fit, save_fit

    device, checkpoint, counts = choose_device(settings.device), CheckpointFile(job.checkpoint), problem.dataset.counts
    logger.info("Testing the direction on %s cells and %s genes.", f"{counts.cells:,}", f"{counts.genes:,}")
    course = problem.course()
    if saved:
        fit = load_fit(shutil.copyfile(saved.path, job.folder / POSTERIOR_FILE))
    else:
        layout = lay_out(course.lineages, course.points, settings.modules, not settings.no_branches, job)
        fit = fit_model(problem, layout, course.steps, device, job, checkpoint)
        fit.record["counts_sha256"] = source.digest
        save_fit(fit, job.folder / POSTERIOR_FILE)
    job.publish()
    results = summarise(problem, course, fit, job)
    write_results(job, problem, fit, results)
    checkpoint.remove()
    for row in results.direction["transitions"]:
        logger.info("  %s -> %s: z = %.1f, %s", row["from"], row["to"], row["z"], row["verdict"])
    logger.info("Direction: %s. %s", results.direction["verdict"], results.direction["message"])


def _as_trained(saved: Input, source: Input, given: FitSettings, job: Job) -> tuple[FitSettings, Dataset]:
    """The settings, cells and samples of a saved fit."""
    from fateflow.posterior.file import load_fit

    fit = load_fit(saved.path, name=saved.name)
    if fit.record["counts_sha256"] != source.digest:
        raise InputError(f"{saved.name} is not a fit of {source.name}. Give the counts that it was trained on.")
    settings = FitSettings.checked(fit.record["settings"] | {"threads": given.threads, "device": "cpu"})
    changed = [name for name, value in given if value not in (getattr(settings, name), getattr(FitSettings(), name))]
    if ignored := [flag(name) for name in changed if name != "device"]:
        job.warn(f"A saved posterior keeps its own settings, so {', '.join(ignored)} had no effect.")
    batch_key = settings.batch_key or ("none" if fit.batches == ["all"] else None)
    dataset = read_dataset(source.path, source.name, batch_key, job, keep_empty=True)
    return settings, dataset if len(dataset.obs) == len(fit.cells) else dataset.of_cells(~dataset.is_empty)
