"""The job of the downstream service. The input is checked before torch is imported, so that a refusal is quick."""

from fateflow.downstream.inputs import open_fit, read_requests
from fateflow.rpc.job import Job
from fateflow.settings.downstream import DownstreamSettings


def run(job: Job, settings: DownstreamSettings) -> None:
    with open_fit(job.inputs["velocity"], settings) as view:
        requests = read_requests(job, view, settings)

        from fateflow.downstream.run import analyse

        analyse(job, view, settings, requests)
