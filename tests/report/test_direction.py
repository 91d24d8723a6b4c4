"""The page is as sure of the direction as the verdict, and no surer."""

import json
import re
import shutil
from pathlib import Path

import pytest

from fateflow.report import report


@pytest.fixture
def text_of(planted, tmp_path):
    def text_of(summary=None, **direction):
        summary = summary or planted.summary("fit")
        (tmp_path / "summary.json").write_text(json.dumps(summary | {"direction": summary["direction"] | direction}))
        return " ".join(re.sub("<[^>]*>", " ", report(tmp_path, out=tmp_path).read_text()).split())

    return text_of


def test_each_stretch_has_its_own_verdict(text_of, planted):
    first = planted.summary("fit")["direction"]["stretches"][0] | {"is_start": False, "is_end": True, "cells": 1200}
    rows = [
        first | {"name": "Alpha", "z": 5, "verdict": "supported"},
        first | {"name": "Beta", "z": -1, "verdict": "no_evidence"},
    ]
    text = text_of(stretches=rows, outliers=29)
    assert "Alpha to an end 1,200 5.0 supported Beta to an end 1,200 \N{MINUS SIGN}1.0 no evidence" in text
    assert "Outliers 29" in text
    assert "skeleton" in text
    assert "Fisher scoring" in text


def test_a_guess_is_called_one(text_of):
    assert "guess" not in text_of()
    text = text_of(verdict="no_evidence", guessed_from="dividing_cells", roots=["Stem"], ends=["Neuron"])
    assert (
        "The fit guesses that the process starts in Stem, and ends in Neuron. The counts do not confirm that." in text
    )
    assert text.count("oriented by a guess, from where the cells divide") == 2
    assert "The data support" not in text


def test_cells_that_only_cycle_get_no_start(text_of):
    text = text_of(roots=[], ends=[], cycle=["S", "M"], cycling_cells=720)
    assert "The cells only cycle" in text
    assert "process starts" not in text


def test_a_fit_of_the_first_release_keeps_its_own_methods(text_of):
    text = text_of(json.loads((Path(__file__).parents[1] / "stored/format_1/summary.json").read_text()))
    assert "between neighbouring cells" in text
    assert not re.search("skeleton|Fisher|stretch", text)


def test_a_step_round_the_ring_is_not_judged_by_time(planted, tmp_path):
    for step in ("fit", "downstream"):
        shutil.copytree(planted.folder / step, tmp_path / step, ignore=shutil.ignore_patterns("*.h5ad", "*.pdf"))
    summary = planted.summary("fit")
    step = next(row for row in planted.summary()["transitions"] if row["evidence"] == "supported")
    summary["direction"]["cycle"] = [step["from"], step["to"]]
    (tmp_path / "fit/summary.json").write_text(json.dumps(summary))
    assert report(tmp_path, out=tmp_path).read_text().count(">round the cycle<") == 1
