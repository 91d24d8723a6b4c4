"""The tutorials and the README's notebook example, run as they are printed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pytest
from matplotlib import pyplot

from fateflow.model.stored import fit_of

ROOT = Path(__file__).parents[1]
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def notebook(data, tmp_path, monkeypatch):
    monkeypatch.setattr("scvelo.datasets.pancreas", lambda: anndata.read_h5ad(data / "velocity/pancreas.h5ad"))
    monkeypatch.setattr("scvelo.settings.autoshow", False)
    monkeypatch.chdir(tmp_path)

    def run(page):
        exec("\n".join(blocks(page, "python")), names := {})
        return names

    yield run
    pyplot.close("all")


def test_the_example_in_the_readme(notebook):
    assert {"Alpha", "Beta"} <= set(notebook("README.md")["adata"].obs["term_states_fwd"].cat.categories)


def test_the_pancreas_in_a_notebook(notebook):
    names = notebook("docs/tutorial-pancreas.md")
    assert (names["direction"]["verdict"], list(names["direction"]["roots"])) == ("supported", ["Ductal"])
    assert names["times"]["time"][["Ductal", "Ngn3 high EP", "Pre-endocrine", "Beta"]].is_monotonic_increasing
    assert names["cycling"]["Ductal"] > 0.5
    assert names["cycling"][["Pre-endocrine", "Alpha", "Beta"]].max() < 0.01
    assert "Hhex" in set(names["drivers"].query("fate == 'Delta'")["gene"][:50])
    assert list(names["placed"].uns["projection"]["missing_fates"]) == ["Beta"]
    np.testing.assert_allclose(names["kernel"].transition_matrix.sum(1), 1, rtol=1e-3)
    assert {"Alpha", "Beta", "Delta"} <= set(names["fates"].names)
    assert len(fit_of(anndata.read_h5ad("pancreas.h5ad")).cells) == names["adata"].n_obs


def test_reads_to_a_report(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), str(ROOT / ".tools/bin"), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-eu", "-c", "\n".join(blocks("docs/tutorial-reads.md", "sh"))],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "FATEFLOW": str(ROOT)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads((tmp_path / "out/fit/summary.json").read_text())["direction"]["verdict"] == "supported"
    assert (tmp_path / "out/report.html").stat().st_size > 100_000
    assert "Fewer genes" in (tmp_path / "again/report.html").read_text(encoding="utf-8")
