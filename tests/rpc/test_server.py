"""A real `fateflow serve fit`, driven over gRPC."""

import hashlib
import os
import signal
import subprocess

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from fateflow.io.provenance import code_version, file_digest
from fateflow.simulate.counts import simulate_counts
from fateflow.v1 import files_pb2, fit_pb2, fit_pb2_grpc, jobs_pb2
from servers import FATEFLOW, earlier_results, eventually, is_gone, status_of


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    path = tmp_path_factory.mktemp("counts") / "counts.h5ad"
    simulate_counts(100, 40, seed=0).write_h5ad(path)
    return path


@pytest.fixture(scope="module")
def server(module_site):
    return module_site.serve("fit")


def test_health_and_info(server):
    for name in ("", "fateflow.v1.FitService"):
        assert (
            health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest(service=name)).status
            == health_pb2.HealthCheckResponse.SERVING
        )
    info = server.jobs.Info(jobs_pb2.InfoRequest())
    assert (info.service, info.version) == ("fit", code_version("fit"))


def test_a_file_larger_than_a_message_travels_by_digest(server):
    content = os.urandom(5 * 2**20 + 1)
    ask = files_pb2.FindMissingRequest(sha256=[hashlib.sha256(content).hexdigest()])
    assert server.files.FindMissing(ask).sha256 == ask.sha256
    digest = server.put(content)
    assert not server.files.FindMissing(ask).sha256
    assert server.get(digest) == content


def test_wrong_files_have_distinct_failures_and_leave_nothing(server):
    before, absent = set(server.store.iterdir()), "0" * 64
    assert status_of(lambda: server.put(b"damaged", absent)) == grpc.StatusCode.DATA_LOSS
    assert status_of(lambda: server.put(b"content", "../name")) == grpc.StatusCode.INVALID_ARGUMENT
    assert status_of(lambda: server.get(absent)) == grpc.StatusCode.NOT_FOUND
    assert set(server.store.iterdir()) == before


def test_wrong_requests_have_distinct_failures(server, counts):
    run = fit_pb2_grpc.FitServiceStub(server.channel).Run
    absent = fit_pb2.FitServiceRunRequest(counts={"sha256": "0" * 64})
    assert status_of(lambda: list(run(absent))) == grpc.StatusCode.NOT_FOUND
    assert status_of(lambda: list(run(fit_pb2.FitServiceRunRequest()))) == grpc.StatusCode.INVALID_ARGUMENT
    assert (
        status_of(lambda: list(server.fit(counts.read_bytes(), threads=1, modules=1)))
        == grpc.StatusCode.INVALID_ARGUMENT
    )
    assert status_of(lambda: server.jobs.Cancel(jobs_pb2.CancelRequest(job_id="none"))) == grpc.StatusCode.NOT_FOUND


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("cancel", grpc.StatusCode.CANCELLED),
        (signal.SIGTERM, grpc.StatusCode.CANCELLED),
        (signal.SIGKILL, grpc.StatusCode.OUT_OF_RANGE),
        (signal.SIGSEGV, grpc.StatusCode.INTERNAL),
    ],
)
def test_a_job_that_ends_early_says_how_and_the_server_lives_on(server, counts, ending, status):
    events = server.fit(counts.read_bytes(), threads=1, seeds=50)
    job_id = next(events).event.job_id
    (worker,) = eventually(server.children)
    if ending == "cancel":
        server.jobs.Cancel(jobs_pb2.CancelRequest(job_id=job_id))
    else:
        worker.send_signal(ending)
    assert status_of(lambda: list(events)) == status
    eventually(lambda: not server.children() and not list(server.store.glob(".job-*")))
    assert server.jobs.Info(jobs_pb2.InfoRequest()).service == "fit"


def test_the_command_is_a_thin_client_of_a_standing_server(server, counts, fateflow, tmp_path):
    fateflow("fit", counts, "--out", tmp_path, "--server", server.address, "--max-steps", 100, "--threads", 1)
    assert {"velocity.h5ad", "posterior.h5", "summary.json"} <= {path.name for path in tmp_path.iterdir()}
    assert all((server.store / file_digest(path)).exists() for path in tmp_path.iterdir())


def test_a_server_of_another_service_is_named(server, counts, fateflow, tmp_path):
    done = fateflow(
        "uncertainty", counts, "--data-type", "droplet", "--out", tmp_path, "--server", server.address, expect=2
    )
    assert "serves 'fit', not 'uncertainty'" in done.stderr


def test_a_server_that_is_not_there_has_its_own_exit_code(counts, fateflow, tmp_path):
    done = fateflow("fit", counts, "--out", tmp_path, "--server", f"unix:{tmp_path}/no", expect=75)
    assert "No service answers" in done.stderr


def test_a_server_never_shares_a_port_or_a_store(server, fateflow):
    arguments = "serve", "fit", "--listen", "127.0.0.1:0", "--store", server.store
    assert "Another server uses" in fateflow(*arguments, expect=2, timeout=60).stderr
    assert "in use" in fateflow("serve", "fit", "--listen", server.address, expect=2, timeout=60).stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_takes_its_job_along_and_spares_earlier_results(site, counts, tmp_path, stop):
    earlier = earlier_results(out := tmp_path / "out", "fit", "cells.csv")
    command = site.start("fit", counts, "--out", out, "--seeds", 50)
    (worker,) = eventually(command.children)
    eventually(lambda: worker.cpu_times().user > 0.2)
    command.process.send_signal(stop)
    command.ends(-stop if stop == signal.SIGKILL else 128 + stop)
    eventually(lambda: is_gone(worker))
    assert {name: (out / name).read_text() for name in earlier} == earlier
    if stop != signal.SIGKILL:
        assert {path.name for path in out.iterdir()} == set(earlier)


def test_a_fit_that_is_killed_while_summarising_keeps_its_posterior(tmp_path):
    simulate_counts(2000, 1500, seed=0).write_h5ad(tmp_path / "counts.h5ad")
    arguments = "fit", tmp_path / "counts.h5ad", "--out", tmp_path / "out", "--max-steps", "2", "--threads", "1"
    with subprocess.Popen([FATEFLOW, *arguments], stderr=subprocess.PIPE, text=True) as command:
        next(line for line in command.stderr if "had not settled" in line)  # Said once the posterior is saved.
        psutil.Process(command.pid).children()[0].kill()
        said = command.stderr.read()
    assert command.returncode == 137
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [".checkpoints", "rescued"]
    assert [path.name for path in (tmp_path / "out" / "rescued").iterdir()] == ["posterior.h5"]
    assert "rescued/posterior.h5" in said
