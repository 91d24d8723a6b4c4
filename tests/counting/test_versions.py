import shutil

import pytest

from fateflow.counting import versions

EDITS = {
    "fit/command.py": {"fit"},
    "settings/prepare.py": {"prepare"},
    "report/**/page.css": {"report"},
    "pl/_flow.py": {"downstream"},
    "flow/fates.py": {"downstream"},
    "landscape/surface.py": {"uncertainty"},
    "counting/solo.py": {"count"},
    "counting/fastq.py": {"inspect-reads", "count"},
    "counting/reference.py": {"index"},
    "qc/droplets.py": {"call-cells", "cellbender", "prepare"},
    "tl/_velocity.py": set(),
}


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    package = tmp_path_factory.mktemp("copy") / "fateflow"
    shutil.copytree(versions.PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(versions, "PACKAGE", package)
        yield package


def changed_by_editing(path):
    before = {step: versions.step_versions(step, served=True) for step in versions.STEPS}
    with path.open("a") as file:
        file.write("EDITED = True\n")
    return {step for step in versions.STEPS if versions.step_versions(step, served=True) != before[step]}


@pytest.mark.parametrize("edited", EDITS)
def test_an_edit_changes_the_version_of_the_steps_that_import_it_and_no_other(copy, edited):
    (path,) = copy.glob(edited)
    assert changed_by_editing(path) == EDITS[edited]


def test_templates_and_lazy_names_are_followed(copy):
    (copy / "report/new.html").touch()
    (copy / "report/new.py").write_text("from fateflow.tl import velocity\n")
    try:
        assert (
            changed_by_editing(copy / "report/new.html") == changed_by_editing(copy / "tl/_velocity.py") == {"report"}
        )
    finally:
        (copy / "report/new.py").unlink()


@pytest.mark.parametrize(("reported", "message"), [(None, "STAR is not on PATH"), ("2.7.10a", "Install 2.7.10b")])
def test_a_missing_or_old_star_is_refused(fateflow, tmp_path, reported, message):
    if reported:
        (tmp_path / "STAR").write_text(f"#!/bin/sh\necho {reported}\n")
        (tmp_path / "STAR").chmod(0o755)
    assert message in fateflow("versions", "count", env={"PATH": str(tmp_path)}, expect=2).stderr
