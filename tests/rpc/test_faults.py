"""Faults injected into real runs of the uncertainty service. The oracle is a plain run without them."""

import json
import os
import signal
import subprocess
import threading

import grpc
import numpy as np
import pandas as pd
import psutil
import pytest

from fateflow.io.provenance import file_digest
from fateflow.rpc.store import Store
from fateflow.uncertainty import uncertainty
from fateflow.v1 import files_pb2
from servers import STAND_IN, contents_of, digest_of, earlier_results, eventually, is_gone, status_of

pytestmark = pytest.mark.deploy

SETTINGS = {"data_type": "ct", "clusters": 2, "clustering_runs": 2, "clustering_seeds": 1, "threads": 1}


def write_plate(path, batch):
    rng, hours = np.random.default_rng(0), np.repeat([0, 48], 20)
    ct = 18 + np.outer(hours / 24 - 1, [4, 3, 0, 0, -3, -4]) + rng.normal(0, 1, (40, 6))
    cells = pd.Index([f"{batch}-well{row}" for row in range(40)], name="cell")
    pd.DataFrame(ct.round(2), cells, ["Nanog", "Sox2", "Actb", "T", "Pax6", "Tubb3"]).assign(hours=hours).to_csv(path)
    return path


def tables_in(folder):
    return {path.name: path.read_text() for path in folder.glob("*.csv")}


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    return write_plate(tmp_path_factory.mktemp("plate") / "plate.csv", "batch0")


@pytest.fixture(scope="module")
def expected(plate):
    uncertainty(plate, plate.parent / "out", **SETTINGS)
    tables = tables_in(plate.parent / "out")
    assert "cells.csv" in tables
    return tables


@pytest.fixture
def server(site):
    return site.serve("uncertainty", "--queue", 1)


def send(site, server, plate, out):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    return site.start("uncertainty", plate, *options, "--out", out, "--server", server.address)


def frozen_job(server):
    """The first job's process, held still so that it cannot finish before the fault."""
    server.logs("job_started")
    (worker,) = server.children()
    worker.suspend()
    assert not server.events("job_ended")
    return worker


def assert_sound(server):
    """Nothing is half written or still running, and every file is what its name says."""
    eventually(lambda: not server.unfinished() and not server.children())
    for path in Store(server.store).entries():
        assert path.parent != server.store or file_digest(path) == path.name


def test_a_killed_job_spares_earlier_results_and_runs_again(site, server, plate, expected, tmp_path):
    earlier = earlier_results(out := tmp_path / "out", "uncertainty", "cells.csv")
    client = send(site, server, plate, out)
    frozen_job(server).kill()
    assert "memory" in client.ends(137)
    assert contents_of(out) == earlier
    send(site, server, plate, out).ends()
    assert tables_in(out) == expected
    assert_sound(server)


def test_a_client_sits_out_a_killed_server(site, server, plate, expected, tmp_path):
    client = send(site, server, plate, tmp_path / "out")
    worker = frozen_job(server)
    server.process.kill()
    server.ends(-signal.SIGKILL)
    worker.resume()
    eventually(lambda: is_gone(worker))
    (left,) = server.unfinished()
    assert not list(left.rglob("*.csv"))  # It ended with its server, and did not run on.
    restarted = site.serve("uncertainty", listen=server.address, store=server.store)
    assert "Lost" in client.ends()
    assert tables_in(tmp_path / "out") == expected
    assert not restarted.events("uploaded")
    assert_sound(restarted)


def test_the_results_of_a_killed_client_wait_for_it_through_a_restart(site, server, plate, expected, tmp_path):
    client = send(site, server, plate, tmp_path / "first")
    worker = frozen_job(server)
    client.process.kill()
    client.ends(-signal.SIGKILL)
    worker.resume()
    assert server.logs("job_ended")["status"] == "OK"
    server.process.kill()
    server.ends(-signal.SIGKILL)
    restarted = site.serve("uncertainty", store=server.store)
    send(site, restarted, plate, tmp_path / "second").ends()
    assert tables_in(tmp_path / "second") == expected
    assert not restarted.events("job_started")
    assert_sound(restarted)


@pytest.mark.parametrize("fault", ["the client hangs up", "the server is killed", "it ends early", "a wrong digest"])
def test_a_spoilt_upload_leaves_nothing_and_can_be_sent_again(site, server, fault):
    content, cut = os.urandom(3 * 2**20), threading.Event()
    digest = digest_of(content)

    def pieces():
        yield files_pb2.PutRequest(sha256=digest, chunk=content[: 2**20])
        cut.wait()

    if fault == "a wrong digest":
        assert status_of(lambda: server.put(content[::-1], digest)) == grpc.StatusCode.DATA_LOSS
    else:
        upload = server.files.Put.future(pieces())
        eventually(lambda: any(path.stat().st_size for path in server.store.glob(".*/*")))
        if fault == "the client hangs up":
            upload.cancel()
        elif fault == "the server is killed":
            server.process.kill()
            server.ends(-signal.SIGKILL)
            server = site.serve("uncertainty", store=server.store)
        cut.set()
        if fault == "it ends early":
            assert upload.exception().code() == grpc.StatusCode.DATA_LOSS
    assert_sound(server)
    assert server.files.FindMissing(files_pb2.FindMissingRequest(sha256=[digest])).sha256 == [digest]
    assert server.get(server.put(content)) == content


@pytest.fixture
def small_disk(site, tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mounting = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], capture_output=True, text=True
    )
    if mounting.returncode:
        pytest.skip(f"needs the right to mount a tmpfs: {mounting.stderr.strip()}")
    yield folder
    site.close()
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, leaving):
    (disk / "filler").write_bytes(bytes(psutil.disk_usage(str(disk)).free - leaving))


def test_a_server_survives_a_full_disk(site, small_disk, plate, expected, tmp_path):
    server = site.serve("uncertainty", store=small_disk / "store")
    fill(small_disk, leaving=40_000)  # Enough for the input and the first tables.
    assert status_of(lambda: server.put(os.urandom(2**20))) == grpc.StatusCode.DATA_LOSS
    assert "No space left" in send(site, server, plate, tmp_path / "out").ends(74)
    assert server.events("job_started")
    assert not (tmp_path / "out").exists()
    assert_sound(server)

    (small_disk / "filler").unlink()
    for _ in range(6):  # More than the disk holds, and far less than --max-store-gb.
        server.get(server.put(os.urandom(2**20)))
    send(site, server, plate, tmp_path / "out").ends()
    assert tables_in(tmp_path / "out") == expected
    assert_sound(server)


def test_a_client_with_a_full_disk_spares_earlier_results(site, small_disk):
    server, out = site.serve("fit", **STAND_IN), small_disk / "out"
    earlier = earlier_results(out, "fit", "posterior.h5")
    fill(small_disk, leaving=20_000)
    arguments = "fit", site.script(padding=10**6), "--out", out, "--server", server.address
    assert "No space left" in site.start(*arguments).ends(74)
    assert contents_of(out) == earlier
    (small_disk / "filler").unlink()
    site.start(*arguments).ends()
    assert (out / "posterior.h5").stat().st_size > 10**6
    assert len(server.events("job_started")) == 1


def test_more_clients_than_there_is_room_for_each_get_their_own_result(site, server, expected, tmp_path):
    """Two send each of four plates. The server has room for two jobs, and is held up until all have asked."""
    plates = [write_plate(tmp_path / f"plate{batch}.csv", f"batch{batch}") for batch in range(4)]
    clients = [send(site, server, plates[0], tmp_path / "out0")]
    worker = frozen_job(server)
    clients += [send(site, server, plates[number % 4], tmp_path / f"out{number}") for number in range(1, 8)]
    eventually(lambda: sum("is busy" in client.said for client in clients) == 4)
    worker.resume()
    for number, client in enumerate(clients):
        client.ends()
        out, own = tmp_path / f"out{number}", plates[number % 4]
        assert tables_in(out) == {name: text.replace("batch0", f"batch{number % 4}") for name, text in expected.items()}
        assert json.loads((out / "summary.json").read_text())["inputs"] == {own.name: file_digest(own)}
    assert len(server.events("job_started")) == 4
    assert_sound(server)


def test_a_stopped_server_leaves_no_process_or_socket(site, plate, tmp_path_factory):
    socket = tmp_path_factory.mktemp("s") / "socket"
    server = site.serve("uncertainty", listen=f"unix:{socket}")
    send(site, server, plate, socket.parent / "out")
    worker = frozen_job(server)
    assert socket.exists()
    server.process.terminate()
    server.ends(0)
    assert is_gone(worker)
    assert not socket.exists()
    assert not server.unfinished()
