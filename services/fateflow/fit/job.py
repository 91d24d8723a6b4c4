"""The job of the fit service. The input is checked before torch is imported, so that a refusal takes no time."""

import logging
import shutil

from fateflow.errors import InputError
from fateflow.fit.read import read_dataset
from fateflow.io.checkpoint import CheckpointFile
from fateflow.model.problem import FitProblem
from fateflow.rpc.job import Input, Job
from fateflow.settings.fit import FitSettings

logger = logging.getLogger(__name__)


def run(job: Job, settings: FitSettings) -> None:
    source, saved = job.inputs["counts"], job.inputs.get("posterior")
    if saved:
        settings = _settings_of(saved, source).model_copy(update={"threads": settings.threads, "device": "cpu"})
    problem = FitProblem.checked(read_dataset(source.path, source.name, settings.batch_key), settings)

    from fateflow.core.devices import choose_device
    from fateflow.fit.write import write_results
    from fateflow.lineage.course import find_course
    from fateflow.model.fitting import fit_model
    from fateflow.model.results import summarise
    from fateflow.posterior.file import POSTERIOR_FILE, load_fit, save_fit

    device, checkpoint, counts = choose_device(settings.device), CheckpointFile(job.checkpoint), problem.dataset.counts
    logger.info("Testing the direction on %s cells and %s genes.", f"{counts.cells:,}", f"{counts.genes:,}")
    course = find_course(problem.dataset, problem.clusters, problem.capture_time, settings)
    if saved:
        fit = load_fit(shutil.copyfile(saved.path, job.folder / POSTERIOR_FILE))
    else:
        layout = course.layout(settings.modules, not settings.no_branches)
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


def _settings_of(saved: Input, source: Input) -> FitSettings:
    from fateflow.posterior.file import load_fit

    record = load_fit(saved.path, name=saved.name).record
    if record["counts_sha256"] != source.digest:
        raise InputError(f"{saved.name} is not a fit of {source.name}. Give the counts that it was trained on.")
    return FitSettings.checked(record["settings"])
