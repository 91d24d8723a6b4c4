"""A facility's run, with real STAR and MultiQC: good libraries among bad ones, and then the resumed runs."""

import html
import json
import shutil

import anndata
import pandas as pd
import pytest

from fateflow.counting.versions import PACKAGE
from sequencing import Run, with_sequences

CONDITION = "5 µM 'x'; $(touch pwned) `touch pwned` \"y\""
TITLE = "Run <7> $(touch pwned)"
GOOD = {"wt": "sample1", "ko.1": "sample2"}
CAUSES = {
    "other_kit": "the whitelist is likely wrong",
    "five_prime": "the strand is likely wrong",
    "swapped": "the mates are likely swapped",
    "crossed": "likely from different lanes",
    "cut": "is truncated",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("launch folder")


@pytest.fixture(scope="module")
def run(folder):
    protocols = ("10XV3", "10X5PV2")
    return Run.simulate(folder / "Tom's run (2)", cells=120, genes=30, depth=2, samples=2, lanes=2, protocol=protocols)


@pytest.fixture(scope="module")
def launch(nextflow, folder, run):
    def copies(name, *paths):
        return [shutil.copy(path, run.folder / f"{name} R{mate}.fastq.gz") for mate, path in enumerate(paths, start=1)]

    (first, second), (_, other_second) = run.lanes("sample1")
    libraries = {
        "other_kit": copies("other_kit", first, second),
        "five_prime": copies("five_prime", *run.lanes("sample2")[0]),
        "swapped": copies("swapped", second, first),
        "crossed": copies("crossed", first, other_second),
        "cut": copies("cut", first, second),
    }
    with_sequences(first, libraries["other_kit"][0], lambda read: read[::-1])
    libraries["cut"][1].write_bytes(second.read_bytes()[:-2000])
    rows = [
        [name, *(path.relative_to(run.folder) for path in lane), "", "gex", group, CONDITION, day]
        for (name, sample), group, day in zip(GOOD.items(), "AB", (1, 2), strict=True)
        for lane in run.lanes(sample)
    ]
    rows += [[name, *lane, "10xv2" * (name == "five_prime"), "", "A", "", 3] for name, lane in libraries.items()]
    rows += [[], ["wt", "absent_R1.fastq.gz", "absent_R2.fastq.gz", "", "ab"]]
    columns = ["Sample", "FASTQ_1", "FASTQ_2", "Protocol", "feature_type", "Group", "condition", "day"]
    pd.DataFrame(rows, columns=columns, dtype=object).to_csv(
        run.folder / "my samples.csv", sep=";", index=False, lineterminator="\r\n", encoding="utf-8-sig"
    )
    files = {"input": "my samples.csv", "fasta": "genome.fa", "gtf": "genes.gtf", "barcode_whitelist": "whitelists"}
    common = [word for name, file in files.items() for word in (f"--{name}", run.folder / file)]
    common += ["--skip_cellbender", "--save_reference", "--multiqc_title", TITLE, "-resume"]
    return lambda *more, stop_after="prepare", **options: nextflow(
        folder, *common, "--stop_after", stop_after, *more, **options
    )


@pytest.fixture(scope="module")
def stopped(launch):
    return launch(fails=True)


@pytest.fixture(scope="module")
def continued(launch, stopped):
    return launch("--skip_failed_samples")


@pytest.mark.parametrize("sample", CAUSES)
def test_a_bad_library_stops_the_run_with_its_name_and_cause(stopped, sample):
    (error,) = [line for line in stopped.output.splitlines() if f"fateflow: error: Sample '{sample}'" in line]
    assert CAUSES[sample] in error
    assert stopped.tasks("FAILED") == {"STOP (1)"}
    assert not any(task.startswith("PREPARE") for task in stopped.executed)


def test_the_other_samples_are_finished_all_the_same(stopped, run):
    assert {path.stem for path in (stopped.out / "counts").iterdir()} == set(GOOD)
    for name, sample in GOOD.items():
        counts, cells = (anndata.read_h5ad(stopped.out / step / f"{name}.h5ad") for step in ("counts", "cells"))
        assert counts.n_obs == run.planted(sample)["droplets"]
        assert len(set(cells.obs_names) ^ set(run.true_cells(sample).obs_names)) <= 0.05 * run.planted(sample)["cells"]
    assert (stopped.out / "reference/star_index/SA").is_file()


def test_other_libraries_are_skipped_with_a_note(stopped):
    assert "my samples.csv, line 12: skipped, since feature_type 'ab' is not gene expression" in stopped.output


def test_multiqc_has_our_sections_and_the_refusals(stopped, run):
    def table(name):
        return pd.read_csv(stopped.out / f"multiqc/multiqc_data/multiqc_{name}.txt", sep="\t", index_col=0)

    assert set(table("star").index) == set(GOOD)
    assert table("fateflow_counting_plot").loc["ko.1", "chemistry"] == "10X5PV2"
    called = {name: anndata.read_h5ad(stopped.out / f"cells/{name}.h5ad").n_obs for name in GOOD}
    assert table("fateflow_cells_plot")["cells"].to_dict() == called
    planted = run.true_cells("sample1").layers["unspliced"].sum()
    assert table("fateflow_unspliced_plot").loc["wt", "unspliced"] == pytest.approx(planted, rel=0.05)
    page = (stopped.out / "multiqc/multiqc_report.html").read_text()
    assert all(cause in page for cause in CAUSES.values())
    assert TITLE not in page
    assert "launch folder" not in page
    assert TITLE in html.unescape(page)


def test_an_option_goes_on_without_them_and_repeats_no_work(continued):
    assert continued.executed == {"PREPARE (A)", "PREPARE (B)"}
    assert f"Going on without {', '.join(sorted(CAUSES))}." in continued.output


def test_columns_reach_each_groups_cells_as_text_or_numbers(continued, folder):
    for group, name, day in (("A", "wt", 1), ("B", "ko.1", 2)):
        obs = anndata.read_h5ad(continued.out / "prepare" / group / "counts.h5ad").obs
        assert obs[["sample", "condition", "day"]].drop_duplicates().to_numpy().tolist() == [[name, CONDITION, day]]
    assert not list(folder.rglob("pwned"))


def test_changed_code_reruns_its_step_alone(launch, continued, folder):
    edited = shutil.copytree(PACKAGE, folder / "edited/fateflow")
    source = edited / "prepare/run.py"
    source.write_text(source.read_text().replace("warnings=", 'warnings=["edited"] or '))
    done = launch("--skip_failed_samples", env={"PYTHONPATH": str(edited.parent)})
    assert done.executed == {"PREPARE (A)", "PREPARE (B)"}
    assert json.loads((done.out / "prepare/A/summary.json").read_text())["warnings"] == ["edited"]

    done = launch("--skip_failed_samples")
    assert done.executed == set()
    assert json.loads((done.out / "prepare/A/summary.json").read_text())["warnings"] != ["edited"]


def test_a_shorter_run_sets_the_later_results_aside(launch, continued):
    (continued.out / "prepare/notes.txt").write_text("mine")
    done = launch("--skip_failed_samples", stop_after="cells")
    assert done.executed <= {"MULTIQC"}
    assert [path.name for path in (done.out / "prepare").iterdir()] == ["notes.txt"]
    (aside,) = (done.out / "superseded").iterdir()
    assert {str(path.relative_to(aside)) for path in aside.glob("*/*")} == {"prepare/A", "prepare/B"}
    assert {path.stem for path in (done.out / "counts").iterdir()} == set(GOOD)
