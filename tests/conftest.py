import os
import subprocess
import sys
from pathlib import Path

import pytest

from analysed import made_once, planted_run
from fateflow.core.startup import collect_garbage_rarely

collect_garbage_rarely()


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, read in place."""
    folder = os.environ.get("FATEFLOW_DATA")
    if not folder:
        pytest.skip("needs real data: set FATEFLOW_DATA (see docs/contributing.md)")
    assert Path(folder).is_dir(), f"FATEFLOW_DATA={folder} is not a folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def fateflow():
    """Run the installed command, as a user does."""

    def run(*arguments, expect=0, **options):
        command = [Path(sys.executable).with_name("fateflow"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == expect, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def planted(tmp_path_factory, worker_id, fateflow):
    """Simulated cells, fitted, analysed and reported."""
    return made_once(tmp_path_factory, worker_id, planted_run, fateflow)
