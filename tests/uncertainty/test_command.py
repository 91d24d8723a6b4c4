"""The command, its files and its report, as a user meets them."""

import itertools
import json
import shutil
import subprocess
import sys

import anndata
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import fateflow as ff
from benchmarks.uncertainty_support import bump, write_planted_fit
from fateflow.io.provenance import file_digest
from fateflow.report import report
from fateflow.settings.uncertainty import UncertaintySettings
from fateflow.uncertainty import uncertainty
from fateflow.uncertainty.service import SERVICE

ODD_NAME = '=$x^{$</script>"'


@pytest.fixture(scope="module")
def results(fateflow, course, tmp_path_factory):
    """A run with everything: a fit, STRING's files, and a cluster whose name is hard to show."""
    folder, data = tmp_path_factory.mktemp("run"), course.copy()
    data.obs["stage"] = data.obs["stage"].replace("s0", ODD_NAME)
    fit = write_planted_fit(data, bump(data.obs["true_time"].to_numpy(), 0.35), folder / "fit")
    (folder / "info.txt").write_text("".join(f"P{gene}\tG{gene}\n" for gene in range(44)))
    links = (f"P{a} P{b} 900\n" for a, b in itertools.permutations(range(0, 44, 3), 2))
    (folder / "links.txt").write_text("protein1 protein2 combined_score\n" + "".join(links))
    options = ["--string-links", "links.txt", "--string-info", "info.txt", "--velocity", "fit", "--threads", 1]
    fateflow("uncertainty", fit, "--data-type", "droplet", "--out", "out", *options, cwd=folder)
    return folder / "out"


def test_files_agree_with_each_other_and_with_the_truth(results, course):
    summary, cells = json.loads((results / "summary.json").read_text()), pd.read_csv(results / "cells.csv")
    assert list(cells.columns[:4]) == ["cell", "cluster", "nll_bits", "pseudotime"]
    assert list(cells["cell"]) == list(course.obs_names)
    assert cells["pseudotime"].corr(pd.Series(course.obs["true_time"].to_numpy())) > 0.95
    means = cells.groupby("cluster")["nll_bits"].mean()
    assert means.index[0] == f"'{ODD_NAME}"
    assert means.tolist() == pytest.approx([cluster["nll_bits"] for cluster in summary["clusters"]], rel=1e-5)
    assert pd.read_csv(results / "landscape.csv").value_counts("measure").to_dict() == {"raw": 900, "controlled": 900}
    assert len(pd.read_csv(results / "gene_lags.csv")) == 45
    middle = next(row for row in summary["network"]["clusters"] if row["cluster"] == "s2")
    assert middle["p_value"] < 0.01
    assert (pd.read_csv(results / "network_edges.csv")["cluster"] == "s2").sum() == middle["edges"]
    assert summary["network"]["unmatched_genes"] == ["g44"]
    assert sorted([*summary["files"], "summary.json"]) == sorted(path.name for path in results.iterdir())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_notebook_gives_the_same_numbers(results):
    cells = anndata.read_h5ad(fit := results.with_name("fit") / "velocity.h5ad")
    links = pd.read_csv(results.with_name("links.txt"), sep=" ")
    info = pd.read_csv(results.with_name("info.txt"), sep="\t", header=None)
    ff.tl.uncertainty(cells, data_type="droplet", string_links=links, string_info=info, threads=1)
    summary, found = json.loads((results / "summary.json").read_text()), json.loads(cells.uns["uncertainty"]["summary"])
    assert found == {key: summary[key] for key in found}
    assert list(cells.obs["uncertainty"]) == pytest.approx(
        list(pd.read_csv(results / "cells.csv")["nll_bits"]), rel=1e-5
    )
    assert summary["velocity_sha256"] == summary["expression_sha256"] == file_digest(fit)


def test_landscape_in_the_report_turns_and_fetches_nothing(results, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH: run scripts/setup-chromium.sh")
    address, requests, errors = report(results, out=tmp_path).as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        canvas = page.locator("canvas").first
        canvas.hover()
        views = [canvas.screenshot()]
        page.mouse.down()
        page.mouse.move(100, 100)
        page.mouse.up()
        views.append(canvas.screenshot())
        canvas.press("ArrowLeft")
        views.append(canvas.screenshot())
        text = page.inner_text("#transcriptional-uncertainty")
    assert len(set(views)) == 3
    assert ([url for url in requests if not url.startswith("data:")], errors) == ([address], [])
    assert f"{ODD_NAME} → s1" in text
    assert "velocity leads\n" in text


def test_second_run_leaves_no_file_of_the_first(results, course, tmp_path):
    out = shutil.copytree(results, tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    fit = write_planted_fit(course, course.obs["true_time"].to_numpy(), tmp_path / "fit", verdict="no_evidence")
    summary = uncertainty(fit, out, velocity=fit.parent, data_type="droplet", threads=1)
    assert {path.name for path in out.iterdir()} == {*summary["files"], "summary.json", "notes.txt"}
    assert not {"lag.png", "profiles.csv", "network.pdf"} & set(summary["files"])
    assert pd.read_csv(out / "cells.csv")["pseudotime"].isna().all()
    assert "The fit gives no direction" in report(out, out=tmp_path).read_text(encoding="utf-8")


def test_table_is_clustered_with_no_more_than_its_data_type(fateflow, ct_table, tmp_path):
    ct_table.to_excel(tmp_path / "plate.xlsx")
    fateflow("uncertainty", "plate.xlsx", "--data-type", "ct", "--out", "out", "--threads", 1, cwd=tmp_path)
    summary, cells = json.loads((tmp_path / "out/summary.json").read_text()), pd.read_csv(tmp_path / "out/cells.csv")
    assert len(summary["clusters"]) == max(summary["clustering"]["eigengap_candidates"])
    assert [other["seed"] for other in summary["clustering"]["other_seeds"]] == [1, 2, 3, 4]
    assert cells["pseudotime"].corr(cells["capture_time"]) > 0.8
    assert "The eigengap offers" in report(tmp_path / "out", out=tmp_path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data-type", "logged"], "plate.csv does not look like --data-type logged"),
        (["--data-type", "ct", "--velocity", "."], "holds no velocity.h5ad"),
        ([], "required: --data-type"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(fateflow, ct_table, tmp_path, options, message):
    ct_table.to_csv(tmp_path / "plate.csv")
    done = fateflow("uncertainty", "plate.csv", "--out", "out", *options, cwd=tmp_path, expect=2)
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_service_needs_no_torch():
    check = "import sys, fateflow.cli, fateflow.rpc.worker, fateflow.uncertainty.job; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.split()
    assert "fateflow.landscape.lag" in loaded
    assert not {"torch", "pyro", "sklearn", "scanpy"} & set(loaded)


def test_proto_has_exactly_the_settings():
    fields = SERVICE.run.input_type.fields_by_name["settings"].message_type.fields_by_name
    assert set(fields) == set(UncertaintySettings.model_fields)
