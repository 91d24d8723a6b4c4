import shutil

import pytest

from fateflow.counting import versions


@pytest.mark.parametrize(
    ("edited", "rerun"),
    [
        ("fit/command.py", {"fit"}),
        ("settings/prepare.py", {"prepare"}),
        ("report/page.css", {"report"}),
        ("downstream/plots/flow.py", {"downstream"}),
        ("counting/solo.py", {"count"}),
        ("counting/fastq.py", {"inspect-reads", "count"}),
        ("qc/droplets.py", {"call-cells", "cellbender", "prepare"}),
    ],
)
def test_an_edit_changes_the_version_of_the_steps_that_import_it_and_no_other(tmp_path, monkeypatch, edited, rerun):
    copy = shutil.copytree(versions.PACKAGE, tmp_path / "fateflow", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(versions, "PACKAGE", copy)
    before = {step: versions.step_versions(step) for step in versions.STEPS}
    with (copy / edited).open("a") as file:
        file.write("EDITED = True\n")
    assert {step for step in versions.STEPS if versions.step_versions(step) != before[step]} == rerun


@pytest.mark.parametrize(("reported", "message"), [(None, "STAR is not on PATH"), ("2.7.10a", "Install 2.7.10b")])
def test_a_missing_or_old_star_is_refused(fateflow, tmp_path, reported, message):
    if reported:
        (tmp_path / "STAR").write_text(f"#!/bin/sh\necho {reported}\n")
        (tmp_path / "STAR").chmod(0o755)
    assert message in fateflow("versions", "count", env={"PATH": str(tmp_path)}, expect=2).stderr
