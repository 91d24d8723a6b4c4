import os
import shlex
import shutil

import pytest

from fateflow.counting.chemistry import CHEMISTRIES
from fateflow.counting.reference import build_index
from fateflow.counting.settings import IndexSettings
from sequencing import Run


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """One sample of each chemistry, with two lanes."""
    protocols = tuple(CHEMISTRIES)
    folder = tmp_path_factory.mktemp("run, with $HOME 'in' it")
    return Run.simulate(
        folder, cells=30 * len(protocols), genes=20, samples=len(protocols), lanes=2, protocol=protocols
    )


@pytest.fixture(scope="session")
def sample_of():
    return {name: f"sample{number}" for number, name in enumerate(CHEMISTRIES, start=1)}


@pytest.fixture(scope="session")
def index(run):
    build_index(run.folder / "genome.fa", run.folder / "genes.gtf", run.folder / "index", IndexSettings(threads=1))
    return run.folder / "index"


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """Put a shell script in front of a program. `real` runs the program with the script's arguments."""

    def wrap(name, script):
        folder = tmp_path / "wrappers"
        folder.mkdir()
        real = f'arguments=("$@"); real() {{ {shlex.quote(shutil.which(name))} "${{arguments[@]}}"; }}'
        (folder / name).write_text(f"#!/bin/bash\n{real}\n{script}\n")
        (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    return wrap
