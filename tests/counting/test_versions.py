import shutil
import subprocess
from pathlib import Path

import pytest

from fateflow.counting import versions
from fateflow.io import provenance
from fateflow.rpc.command import SERVICES
from sequencing import ROOT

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


@pytest.mark.parametrize("image", ["pipeline", *SERVICES])
def test_an_image_holds_all_that_its_steps_import_and_no_other_step(image):
    package = Path(provenance.__file__).parents[1]
    listed = subprocess.check_output([ROOT / "containers/sources.sh", image], cwd=ROOT, text=True).split()
    steps = [image] if image in SERVICES else ["counting", "prepare", "report", "simulate"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(versions, "PACKAGE", package)
        imported = {path for step in (*steps, "rpc") for path in versions._source_files(package / step)}
    needed = {path.relative_to(package).as_posix() for path in imported}
    needed |= {f"{name.rpartition('/')[0]}/__init__.py" for name in needed if name.endswith(".py") and "/" in name}
    assert needed - set(listed) == set(), "Add the image to these files' line in services/fateflow/parts.txt."
    assert {name.partition("/")[0] for name in listed} & {*SERVICES, "counting", "report"} <= set(steps)
    sources = [path.relative_to(package).as_posix() for path in package.rglob("*.py")]
    assert {name for name in sources if provenance.is_in_image(name, image)} == set(sources) & set(listed)


def test_an_edit_to_a_service_changes_the_tag_of_its_image_alone(tmp_path):
    for name in ("containers", "requirements", "scripts", "services"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)

    def tags():
        images = ("pipeline", *SERVICES)
        return {(image, subprocess.check_output([tmp_path / "scripts/image-tag.sh", image])) for image in images}

    for edited, images in {"flow/fates.py": {"downstream"}, "errors.py": {"pipeline", *SERVICES}}.items():
        before = tags()
        (tmp_path / "services/fateflow" / edited).write_text("EDITED = True\n")
        assert {image for image, _ in tags() - before} == images
