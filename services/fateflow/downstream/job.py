"""The job of the downstream service. The input is checked before torch is imported, so that a refusal is quick."""

from fateflow.downstream.inputs.study import read_study
from fateflow.rpc.job import Job
from fateflow.settings.downstream import DownstreamSettings


def run(job: Job, settings: DownstreamSettings) -> None:
    study = read_study(job, settings)

    from fateflow.downstream.run import analyse

    analyse(job, study)
