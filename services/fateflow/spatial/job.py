"""The job of the spatial service. The input is checked before cell2location is imported, which takes many seconds."""

from fateflow.io.signatures import load_signatures
from fateflow.io.slides import read_slides
from fateflow.rpc.job import Job
from fateflow.settings.spatial import SpatialSettings
from fateflow.tissue.alignment import Problem


def run(job: Job, settings: SpatialSettings) -> None:
    fit = load_signatures(job.inputs["signatures"].path, job.inputs["signatures"].name)
    problem = Problem.checked(fit, list(read_slides(job.repeated_input("slide_files"))), settings, job.warn)

    from fateflow.tissue.mapping import map_modules

    map_modules(job, problem, settings)
