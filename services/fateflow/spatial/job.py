"""The job of the spatial service. The input is checked before cell2location is imported, which takes many seconds."""

from fateflow.io.signatures import load_signatures
from fateflow.rpc.job import Job
from fateflow.settings.spatial import SpatialSettings
from fateflow.spatial.problem import Problem
from fateflow.spatial.readers import read_slides


def run(job: Job, settings: SpatialSettings) -> None:
    fit = load_signatures(job.inputs["signatures"].path, job.inputs["signatures"].name)
    problem = Problem.checked(fit, list(read_slides(job.repeated_input("slide_files"))), settings, job.warn)

    from fateflow.spatial.run import map_modules

    map_modules(job, problem, settings)
