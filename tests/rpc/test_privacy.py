"""What a server with no token shows to other users, and to other callers."""

import json
import os
from contextlib import contextmanager

import pytest

from fateflow.errors import AccessError, InputError
from fateflow.fit import fit
from fateflow.rpc.connection import connect
from fateflow.rpc.credentials import Credentials
from servers import STAND_IN, digest_of

NOBODY = 65534


@pytest.fixture(scope="module")
def server(module_site):
    (store := module_site.folder / "open").mkdir(mode=0o755)
    return module_site.serve("fit", store=store, **STAND_IN)


@contextmanager
def as_another_user():
    if os.geteuid():
        pytest.skip("needs root, to call as another user")
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def test_another_user_gets_only_the_health_check(server, site):
    digest, path = server.put(b"private"), site.script()
    calls = [
        lambda connection: connection.info(),
        lambda connection: connection.missing([digest]),
        lambda connection: list(connection.get(digest)),
        lambda connection: connection.put(digest_of(path.read_bytes()), path),
        lambda connection: connection.withdraw("job"),
    ]

    def make(call):
        with connect(server.address, Credentials()) as connection:
            with as_another_user():
                assert connection.is_serving()  # It opens the socket.
            call(connection)

    for call in calls:
        with pytest.raises(AccessError, match="only the user who started it"):
            make(call)
    assert server.get(digest) == b"private"
    assert not server.store.joinpath(digest).stat().st_mode & 0o077


def test_a_second_caller_learns_nothing_of_the_first(server, site, tmp_path, caplog):
    for user in ("alice", "bob"):
        summary = fit(site.script(f"{user}/counts", say_path=True), tmp_path / f"{user}-out", server=server.address)
        assert list(summary["inputs"]) == ["counts"]
        assert summary["warnings"][-1] == "Read counts as counts."
    assert server.events("result_reused")
    assert "Read counts as counts." in caplog.text
    assert str(tmp_path) not in caplog.text + (tmp_path / "bob-out/summary.json").read_text()


def test_a_program_that_sends_whole_paths_has_them_kept_nowhere(server):
    summary = server.results(server.fit({"own": True}, name="/home/alice/counts"))["summary.json"]
    assert list(json.loads(summary)["inputs"]) == ["counts"]
    assert not [path for path in server.store.glob("records/*") if "alice" in path.read_text()]


def test_a_failure_names_the_callers_file_and_not_the_servers(server, site, tmp_path):
    with pytest.raises(InputError, match=r"^Cannot read counts\.$"):
        fit(site.script(refuse=True), tmp_path / "out", server=server.address)
