"""What a newcomer meets: the package installed outside the checkout, the worked example, and the docs' links."""

import json
import re
import site
import subprocess
import sys
from pathlib import Path

import anndata
import pytest

from fateflow.simulate.counts import simulate_counts

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_docs_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())]
    assert links
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name}: {link}"
        assert not anchor or anchor in anchors(target), f"{page.name}: {link}"


@pytest.mark.slow
def test_a_wheel_and_a_git_url_install_the_same_package_and_it_fits(tmp_path):
    uv = run(ROOT / "scripts/find-uv.sh", cwd=ROOT)
    clone = tmp_path / "clone"
    clone.mkdir()
    run(
        "cp",
        "-R",
        *(ROOT / name for name in ("services", "pyproject.toml", "README.md", "LICENSE", ".gitignore")),
        ".",
        cwd=clone,
    )
    for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]):
        run("git", *command, cwd=clone)
    run(uv, "build", "--wheel", "--out-dir", tmp_path, cwd=clone)
    installed = []
    for name, source in {"wheel": next(tmp_path.glob("*.whl")), "git": f"fateflow @ git+{clone.as_uri()}"}.items():
        run(uv, "venv", "--python", sys.executable, name, cwd=tmp_path)
        run(uv, "pip", "install", "--python", name, "--no-deps", source, cwd=tmp_path)
        packages = next(tmp_path.glob(f"{name}/lib/*/site-packages"))
        # This lends the dependencies. It does not follow the editable install that points to the checkout.
        (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
        files = (path for path in (packages / "fateflow").rglob("*") if path.is_file())
        installed.append({path.relative_to(packages): path.read_bytes() for path in files})
    assert installed[0] == installed[1]
    assert Path("fateflow/report/page.css") in installed[0]

    assert run("git/bin/python", "-c", "import fateflow; print(fateflow.__file__)", cwd=tmp_path).startswith(
        str(tmp_path)
    )
    simulate_counts(300, 120, seed=0).write_h5ad(tmp_path / "counts.h5ad")
    run("git/bin/fateflow", "fit", "counts.h5ad", "--out", "fit", "--max-steps", 100, "--threads", 1, cwd=tmp_path)
    assert json.loads((tmp_path / "fit/summary.json").read_text())["direction"]["verdict"] == "supported"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_example_of_the_first_release_runs_unchanged(data, tmp_path, monkeypatch):
    part = anndata.read_h5ad(data / "velocity/pancreas.h5ad")[::3].copy()
    monkeypatch.setattr("scvelo.datasets.pancreas", lambda: part)
    monkeypatch.setattr("scvelo.settings.autoshow", False)
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "tests/released_example.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["direction"]["verdict"] == "supported"
    assert names["times"]["time"]["Ductal"] < names["times"]["time"]["Beta"]
    assert names["page"].stat().st_size > 100_000
