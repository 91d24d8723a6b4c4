"""Results of different data sets or fits make no page. A file's content stands for its digest here."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from fateflow.errors import InputError
from fateflow.report import report
from fateflow.report.belonging import one_run
from fateflow.report.results import read_results

STORED = Path(__file__).parents[1] / "stored/format_1"
# Each folder's step, what it read, and what it wrote.
RUNS = {
    "prepare": ("prepare", ["raw"], {"counts.h5ad": "clean"}),
    "prepare of other": ("prepare", ["other"], {"counts.h5ad": "other clean"}),
    "prepare of both": ("prepare", ["raw", "other"], {"counts.h5ad": "merged"}),
    "fit": ("fit", ["clean"], {"velocity.h5ad": "velocity", "signatures.h5ad": "signatures", "posterior.h5": "genes"}),
    "refit": (
        "fit",
        ["clean"],
        {"velocity.h5ad": "velocity 2", "signatures.h5ad": "signatures 2", "posterior.h5": "genes 2"},
    ),
    "project": (
        "project",
        ["velocity", "genes", "new"],
        {"velocity.h5ad": "placed", "signatures.h5ad": "signatures"},
    ),
    "uncertainty of new": ("uncertainty", ["new", "placed"], {}),
    "fit of raw": ("fit", ["raw"], {"velocity.h5ad": "velocity 3"}),
    "uncertainty with fit": ("uncertainty", ["clean", "velocity"], {}),
    "uncertainty of clean": ("uncertainty", ["clean"], {}),
    "uncertainty of plate": ("uncertainty", ["plate"], {}),
    "spatial": ("spatial", ["signatures", "slide"], {}),
}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture(params=["summaries alone", "release 0.1.0"])
def check(request, tmp_path):
    for name, (step, read, written) in RUNS.items():
        (folder := tmp_path / name).mkdir()
        summary = {"step": step, "inputs": {each: digest(each) for each in read}}
        summary["fit_verdict"] = "supported" if {"velocity", "placed"} & set(read) else None
        if request.param == "summaries alone":
            summary["outputs"] = {file: digest(text) for file, text in written.items()}
        else:
            for file, text in written.items():
                (folder / file).write_text(text)
        (folder / "summary.json").write_text(json.dumps(summary))
    return lambda names: one_run(read_results([tmp_path / name for name in names]))


@pytest.mark.parametrize(
    ("together", "stranger"),
    [
        (["fit", "prepare"], "prepare of other"),
        (["fit of raw", "prepare"], "prepare of both"),
        (["uncertainty with fit", "fit"], "refit"),
        (["uncertainty of clean", "prepare"], "prepare of other"),
        (["uncertainty of clean", "fit"], "fit of raw"),
        (["prepare", "fit", "spatial", "uncertainty with fit"], "uncertainty of plate"),
        (["spatial", "fit"], "refit"),
        (["spatial", "fit"], "prepare"),
        (["project", "spatial", "fit"], "refit"),
        (["project", "fit", "uncertainty of new"], "uncertainty of plate"),
        (["project", "uncertainty of new"], "uncertainty with fit"),
    ],
)
def test_a_stranger_in_place_of_the_last_is_refused(check, together, stranger):
    check(together)
    with pytest.raises(InputError, match=r"was not made from|Give the fit's folder"):
        check([*together[:-1], stranger])


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "fit")


def test_paths_in_a_stored_summary_stay_out_of_the_page(stored, tmp_path):
    summary = json.loads((stored / "summary.json").read_text())
    summary["inputs"] = {"/home/some one/study/counts.h5ad": "0" * 64}
    summary["warnings"] = ["/home/some one/study/counts.h5ad is odd, as is /scratch/secret/genes.txt."]
    (stored / "summary.json").write_text(json.dumps(summary))
    page = report(stored, out=tmp_path).read_text()
    assert ">counts.h5ad is odd, as is genes.txt." in page
    assert not [word for word in ("some one", "study", "secret", str(tmp_path)) if word in page]


def test_a_page_replaces_only_a_page_of_ours(stored, tmp_path):
    report(stored, out=tmp_path)
    page = report(stored, out=tmp_path, title="Second")
    assert "Second" in page.read_text()
    page.write_text("<!doctype html><title>Nextflow's report</title>")
    with pytest.raises(InputError, match="did not write"):
        report(stored, out=tmp_path)
    assert "Nextflow" in page.read_text()
