"""Which folders make a report."""

import shutil
from fnmatch import fnmatch

import anndata
import pytest

from fateflow.errors import InputError
from fateflow.fit import project
from fateflow.io.step_files import STEP_FILES
from fateflow.report import report


@pytest.fixture
def copied(planted, tmp_path):
    return shutil.copytree(planted.folder, tmp_path / "run", ignore=shutil.ignore_patterns("*.h5ad", "report.html"))


def test_a_fit_alone_gives_its_verdict_and_says_what_is_missing(copied):
    page = report(copied / "fit", out=copied).read_text()
    assert "The data support a direction." in page
    assert "Run 'fateflow downstream' on the fit." in page


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: shutil.rmtree(run / "fit"), "needs the verdict of its fit"),
        (lambda run: (run / "fit/posterior.h5").write_text("another fit"), "was not made from the fit"),
        (lambda run: shutil.copytree(run / "fit", run / "fit2"), "both hold results of 'fit'"),
        (lambda run: (run / "downstream/time.png").unlink(), "time.png is missing or damaged"),
        (lambda run: (run / "fit/summary.json").write_text('{"step'), "is not a step's summary"),
    ],
)
def test_results_that_do_not_belong_together_give_no_page(copied, damage, message):
    damage(copied)
    with pytest.raises(InputError, match=message):
        report(copied, out=copied)
    assert not (copied / "report.html").exists()


@pytest.mark.parametrize("folder", ["truth", "fit", "downstream"])
def test_each_result_is_known_beforehand_so_that_a_clash_is_refused_before_the_work(planted, folder):
    summary = planted.summary(folder)
    patterns = STEP_FILES[summary["step"]]
    assert summary["files"]
    assert not [name for name in summary["files"] if not any(fnmatch(name, pattern) for pattern in patterns)]


def test_a_projection_is_reported_alone_or_beside_its_reference(planted, tmp_path):
    cells = anndata.read_h5ad(planted.folder / "counts.h5ad")
    cells[cells.obs["true_time"] < cells.obs["true_time"].quantile(0.4), 5:].write_h5ad(tmp_path / "new.h5ad")
    found = project(planted.folder / "fit", tmp_path / "new.h5ad", tmp_path / "new", threads=1)["projection"]
    alone, beside = (report(tmp_path / "new", *more, out=tmp_path).read_text() for more in ([], [planted.folder]))
    for page in (alone, beside):
        assert page.count('class="shares"') == len(found["samples"]) == 6
        assert ">behind<" in page
        assert "<i>Gene1</i>" in page.partition("Missing from the new data")[2]
    assert ("verdict on the reference" in alone, "verdict on the reference" in beside) == (True, False)
