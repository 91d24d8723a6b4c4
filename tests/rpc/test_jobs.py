"""The life of a job on a standing server, with a stand-in for the numerics."""

import json
import re
import signal
import sys
from pathlib import Path

import grpc
import pytest

from fateflow.errors import BusyError, FateflowError, InputError, UnavailableError, VersionError
from fateflow.fit import fit
from fateflow.fit.service import SERVICE
from fateflow.rpc import call
from fateflow.rpc.command import SERVICES
from fateflow.rpc.order import Order
from fateflow.rpc.status import STATUSES
from fateflow.settings.base import available_cores
from fateflow.v1 import jobs_pb2
from servers import STAND_IN, eventually, is_gone, status_of


@pytest.fixture(scope="module")
def server(module_site):
    return module_site.serve("fit", "--queue", 1, **STAND_IN)


@pytest.fixture
def gate(tmp_path):
    """The stand-in waits half way until this file exists."""
    yield (path := tmp_path / "gate")
    path.touch()


def until_half_way(stream):
    job_id = next(stream).event.job_id
    next(response for response in stream if response.event.notice.text == "Half way.")
    return job_id


def summary_of(server, stream):
    return json.loads(server.results(stream)["summary.json"])


def job_id(name="counts.h5ad", digest="0" * 64, **settings):
    return Order.checked(
        SERVICE, SERVICE.request_type(counts={"name": name, "sha256": digest}, settings=settings), None
    ).job_id


def test_a_jobs_id_follows_what_can_change_its_results_and_nothing_else(monkeypatch):
    assert job_id() == job_id(name="/another/folder/counts.h5ad") == job_id(seed=0, threads=available_cores())
    others = [{"seed": 1}, {"device": "cpu"}, {"threads": 999}, {"modules": 3}, {"digest": "1" * 64}, {"name": "a.gz"}]
    ids = {job_id(), *(job_id(**change) for change in others)}
    monkeypatch.setattr("fateflow.rpc.order.code_version", lambda: "another")
    assert len(ids | {job_id()}) == len(others) + 2


def test_a_job_outlives_its_caller_and_runs_once(server, gate):
    script = {"gate": str(gate)}
    own = until_half_way(first := server.fit(script))
    first.cancel()
    second = server.fit(script, name="elsewhere/counts")
    assert next(second).event.job_id == own
    gate.touch()
    results = server.results(second)
    assert set(results) == {"posterior.h5", "velocity.h5ad", "summary.json"}
    assert server.results(server.fit(script)) == results
    for name in ("job_started", "job_attached", "result_reused", "job_output"):
        assert [event["job"] for event in server.events(name)].count(own) == 1, name
    assert not (server.store / "checkpoints" / own).exists()


def test_a_full_queue_is_busy_and_a_cancelled_job_resumes(server, site, gate, tmp_path, monkeypatch):
    monkeypatch.setattr(call, "BUSY_SECONDS", 0)
    running = until_half_way(first := server.fit({"gate": str(gate)}))
    waiting = server.fit({"gate": str(gate)}, seed=1)
    waiting_id = next(waiting).event.job_id
    assert "Jobs ahead: 1" in next(waiting).event.notice.text
    assert status_of(lambda: list(server.fit({}, seed=2))) == grpc.StatusCode.RESOURCE_EXHAUSTED
    with pytest.raises(BusyError, match="busy"):
        fit(site.script(), tmp_path / "out", server=server.address)
    for own, stream in ((waiting_id, waiting), (running, first)):
        server.jobs.Cancel(jobs_pb2.CancelRequest(job_id=own))
        assert status_of(lambda stream=stream: list(stream)) == grpc.StatusCode.CANCELLED
    assert waiting_id not in [event["job"] for event in server.events("job_started")]
    gate.touch()
    assert summary_of(server, server.fit({"gate": str(gate)}))["resumed"]


def test_a_client_waits_until_a_full_queue_has_drained(server, site, gate, tmp_path):
    streams = [server.fit({"gate": str(gate)}, seed=seed) for seed in (0, 1)]
    for stream in streams:
        next(stream)
    client = site.start("fit", site.script(late=True), "--out", tmp_path / "out", "--server", server.address)
    client.says("is busy")
    gate.touch()
    client.ends()
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["script"] == {"late": True}


@pytest.mark.parametrize("both", [False, True])
def test_an_interrupted_client_stops_its_job_unless_another_waits(server, site, gate, tmp_path, both):
    arguments = "fit", site.script(gate=str(gate)), "--server", server.address, "--out"
    first, second = [site.start(*arguments, tmp_path / name) for name in "ab"]
    first.says("Half way.")
    second.says("Half way.")
    (worker,) = server.children()
    first.process.send_signal(signal.SIGINT)
    if both:
        second.process.terminate()
        second.ends(143)
        eventually(lambda: is_gone(worker))
    first.ends(130)
    if not both:
        gate.touch()
        second.ends(0)


def test_each_gpu_runs_one_job_with_its_share_of_the_cores(site, gate):
    server = site.serve("fit", CUDA_VISIBLE_DEVICES="3,5", **STAND_IN)
    streams = [server.fit({"gate": str(gate)}, seed=seed, threads=1000) for seed in (0, 1)]
    for stream in streams:
        until_half_way(stream)
    third = server.fit({}, seed=2)
    next(third)
    assert "Jobs ahead: 2" in next(third).event.notice.text
    gate.touch()
    summaries, share = [summary_of(server, stream) for stream in streams], max(1, available_cores() // 2)
    assert {each["environment"]["CUDA_VISIBLE_DEVICES"] for each in summaries} == {"3", "5"}
    assert {(each["threads"], each["environment"]["OMP_NUM_THREADS"]) for each in summaries} == {(share, str(share))}


def test_a_server_stops_gracefully_and_its_client_resumes_the_job_on_the_next(site, gate, tmp_path):
    server = site.serve("fit", **STAND_IN)
    client = site.start("fit", site.script(gate=str(gate)), "--out", tmp_path / "out", "--server", server.address)
    client.says("Half way.")
    (worker,) = server.children()
    server.process.terminate()
    server.ends(0)
    assert is_gone(worker)
    assert server.events("stopped")
    assert not server.unfinished()
    gate.touch()
    site.serve("fit", listen=server.address, store=server.store, **STAND_IN)
    assert client.ends().count("Half way.") == 1
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["resumed"]


def test_a_client_gives_up_on_a_server_that_stays_away(site, gate, tmp_path, monkeypatch):
    server = site.serve("fit", **STAND_IN)
    monkeypatch.setattr(call, "RECONNECT_SECONDS", 0.1)
    monkeypatch.setattr(call.Call, "_say", lambda *_: server.process.kill())
    with pytest.raises(UnavailableError):
        fit(site.script(gate=str(gate)), tmp_path / "out", server=server.address)


def test_a_killed_task_goes_on_in_another_folder_and_leaves_no_socket(site, gate, tmp_path):
    def attempt(name):
        arguments = site.script(f"{name}/counts", gate=str(gate)), "--out", tmp_path / name / "out"
        return site.start("fit", *arguments, "--checkpoints", tmp_path / "kept", **STAND_IN)

    first = attempt("first").says("Half way.")
    (worker,) = first.children()
    sockets = {each.laddr for each in worker.parent().net_connections("unix")} - {""}
    first.process.kill()
    eventually(lambda: is_gone(worker))
    assert sockets
    assert not [name for name in sockets if Path(name).parent.exists()]
    gate.touch()
    attempt("second").ends()
    assert json.loads((tmp_path / "second" / "out" / "summary.json").read_text())["resumed"]
    assert not list((tmp_path / "kept").iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checkpoints": "kept", "server": "unix:none"}, "does not go with --server"),
        ({"checkpoints": "s3://bucket/kept"}, "Mount the bucket"),
        ({"checkpoints": "counts/kept"}, "Choose another --checkpoints"),
    ],
)
def test_a_place_that_cannot_keep_checkpoints_is_refused(site, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        fit(site.script(), "out", **options)


def test_another_version_is_refused_before_any_upload(server, site, tmp_path, monkeypatch):
    monkeypatch.setattr(call, "code_version", lambda _: "0.0.1+other")
    uploads = server.events("uploaded")
    with pytest.raises(VersionError, match=r"runs fateflow \d.*this is 0\.0\.1\+other"):
        fit(site.script(new=True), tmp_path / "out", server=server.address)
    assert server.events("uploaded") == uploads


@pytest.mark.parametrize("name", ["../escaped", "{folder}/escaped", "..", ""])
def test_a_client_takes_only_plain_names_for_results(server, site, tmp_path, monkeypatch, name):
    events = [jobs_pb2.JobEvent(result={"name": name.format(folder=tmp_path), "sha256": server.put(b"content")})]
    monkeypatch.setattr("fateflow.rpc.connection.Connection.run", lambda *_: events)
    with pytest.raises(FateflowError, match="no plain file name"):
        fit(site.script(), tmp_path / "out", server=server.address)
    assert not list(tmp_path.rglob("escaped"))


def test_the_docs_give_each_failure_its_status_and_exit_code():
    docs = (Path(__file__).parents[2] / "docs" / "services.md").read_text()
    assert set(STATUSES) == {FateflowError, *FateflowError.__subclasses__()}
    assert len(set(STATUSES.values())) == len(STATUSES)
    for kind, status in STATUSES.items():
        assert re.search(rf"^\| {kind.exit_code}\b[^|]*\| `{status.name}` \|", docs, re.MULTILINE), kind


def test_a_thin_client_needs_no_extra(site):
    extras = ["torch", "pyro", "numba", "sklearn", "matplotlib", "PIL", "igraph", "networkx", "openpyxl", "markupsafe"]
    modules = ["cli", "rpc.client", "io.signatures", "io.slide_files", *(f"{name}.service" for name in SERVICES)]
    code = f"import sys; sys.modules.update(dict.fromkeys({extras})); import fateflow.{', fateflow.'.join(modules)}"
    code += "; fateflow.cli.build_parser()"
    site.start("-c", code, program=[sys.executable]).ends()
