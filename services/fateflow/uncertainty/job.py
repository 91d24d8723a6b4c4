"""The job of the uncertainty service: the steps, in order."""

import logging
from typing import Any

from fateflow.landscape.analysis import analyse
from fateflow.landscape.experiment import read_problem
from fateflow.landscape.structure import find_structure
from fateflow.landscape.summary import cautions, summarise
from fateflow.landscape.tables import write_tables
from fateflow.pl._uncertainty import draw_figures
from fateflow.rpc.job import Job
from fateflow.settings.uncertainty import UncertaintySettings

logger = logging.getLogger(__name__)

LIBRARIES = ("numba", "numpy", "scipy")


def run(job: Job, settings: UncertaintySettings) -> None:
    problem = read_problem(job.inputs, settings, job.warn)
    analysis = analyse(problem, find_structure(problem, job.progress, job.warn), job.progress)
    results = summarise(analysis)
    for caution in cautions(results):
        job.warn(caution)
    write_tables(analysis, job.folder)
    draw_figures(analysis, job.folder)
    job.summarise("uncertainty", settings, LIBRARIES, results)
    _log_findings(results)


def _log_findings(results: dict[str, Any]) -> None:
    for path in results["paths"]:
        raw, controlled = ("a hill" if each["hill"] else "no hill" for each in (path, path["controlled"]))
        logger.info("%s: %s; controlled for expression level, %s.", " > ".join(path["clusters"]), raw, controlled)
    for lag in results["lags"]:
        verdicts = lag["verdict"], lag["controlled"]["verdict"]
        logger.info("Lag on the way to %s: %s; controlled, %s.", lag["clusters"][-1], *verdicts)
