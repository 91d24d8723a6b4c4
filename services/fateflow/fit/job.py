"""The job of the fit service. The input is checked before torch is imported, so that a refusal takes no time."""

from fateflow.errors import InputError
from fateflow.fit.dataset import read_dataset
from fateflow.fit.problem import Problem
from fateflow.rpc.job import Input, Job
from fateflow.settings.fit import FitSettings


def run(job: Job, settings: FitSettings) -> None:
    source = job.inputs["counts"]
    if saved := job.inputs.get("posterior"):
        settings = _settings_of(saved, source).model_copy(update={"threads": settings.threads, "device": "cpu"})
    problem = Problem.checked(read_dataset(source.path, source.name, settings.batch_key), settings)

    from fateflow.fit.run import run_fit

    run_fit(job, problem)


def _settings_of(saved: Input, source: Input) -> FitSettings:
    from fateflow.posterior.file import load_fit

    record = load_fit(saved.path, name=saved.name).record
    if record["counts_sha256"] != source.digest:
        raise InputError(f"{saved.name} is not a fit of {source.name}. Give the counts that it was trained on.")
    return FitSettings.checked(record["settings"])
