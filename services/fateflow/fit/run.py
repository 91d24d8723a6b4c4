"""The steps of a fit, in order."""

import logging
import shutil

from fateflow.core.devices import choose_device
from fateflow.fit.direction.lineage import Knowledge
from fateflow.fit.fitting import fit_model
from fateflow.fit.labels import find_roots
from fateflow.fit.plan import Survey
from fateflow.fit.problem import Problem
from fateflow.fit.results import write_results
from fateflow.io.checkpoint import CheckpointFile
from fateflow.posterior.file import POSTERIOR_FILE, load_fit, save_fit
from fateflow.rpc.job import Job

logger = logging.getLogger(__name__)


def run_fit(job: Job, problem: Problem) -> None:
    settings, dataset, counts = problem.settings, problem.dataset, problem.dataset.counts
    device = choose_device(settings.device)
    survey = Survey.of(counts, settings.thread_count)
    clusters = survey.clusters(problem.clusters)
    known = Knowledge(find_roots(settings.root, clusters.names, dataset.name), problem.capture_time)
    logger.info("Testing the direction on %s cells and %s genes.", f"{counts.cells:,}", f"{counts.genes:,}")
    evidence = survey.evidence(counts, clusters, known)

    if saved := job.inputs.get("posterior"):
        fit = load_fit(shutil.copyfile(saved.path, job.folder / POSTERIOR_FILE))
    else:
        fit = fit_model(job, problem, survey, evidence, device)
        save_fit(fit, job.folder / POSTERIOR_FILE)
    job.publish()
    for warning in fit.record["training"]["warnings"]:
        job.warn(warning)
    write_results(job, problem, survey, evidence.rerooted(fit.record.get("rerooted_at")), fit)
    CheckpointFile(job.checkpoint).remove()
