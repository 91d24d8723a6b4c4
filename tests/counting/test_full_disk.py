"""STAR ends with status 0 after a failed write."""

import os
from types import SimpleNamespace

import pytest

from fateflow.counting.programs import run_star
from fateflow.errors import StorageError


def test_a_run_that_leaves_the_disk_full_is_not_trusted(tmp_path, monkeypatch):
    (tmp_path / "STAR").write_text("#!/bin/sh\nexit 0\n")
    (tmp_path / "STAR").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    run_star({}, tmp_path)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(StorageError, match="status 0, on a full disk"):
        run_star({}, tmp_path)
