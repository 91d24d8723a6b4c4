"""The pipeline from end to end, on real data and on the built-in simulated reads."""

import json

import anndata
import pytest

from scripts.score_demo import abundance_correlation, ring_agreement, time_correlation
from sequencing import ROOT, Run, summary_of

LAYERS = ("spliced", "unspliced", "ambiguous")


def test_real_reads_give_the_known_totals_and_are_too_thin_to_fit(nextflow, data, tmp_path):
    reads = data / "reads"
    rows = [f"neurons,{path},{str(path).replace('_R1_', '_R2_')}" for path in sorted(reads.glob("*_R1_*"))]
    (tmp_path / "samples.csv").write_text("\n".join(["sample,fastq_1,fastq_2", *rows]))
    common = ["--input", "samples.csv", "--fasta", reads / "genome.fa.gz", "--gtf", reads / "genes.gtf.gz"]
    common += ["--barcode_whitelist", reads / "whitelist.txt", "--skip_multiqc", "-resume"]

    done = nextflow(tmp_path, *common, "--stop_after", "counts")
    counts = anndata.read_h5ad(done.out / "counts/neurons.h5ad")
    assert [counts.layers[layer].sum() for layer in LAYERS] == [516, 24_387, 3]
    assert counts.X.sum() == 24_819
    assert not (done.out / "cells").exists()

    done = nextflow(tmp_path, *common, fails=True)
    assert "fateflow: error: Sample 'neurons': too few genes to fit" in done.output
    assert done.executed == {"CELLBENDER (neurons)", "STOP (1)"}


@pytest.mark.slow
def test_real_counts_go_to_a_fit(nextflow, data, tmp_path):
    done = nextflow(tmp_path, "--counts", data / "velocity/pancreas.h5ad", "--outdir", "out")
    obs = anndata.read_h5ad(done.out / "fit/velocity.h5ad").obs
    time = obs.groupby("clusters", observed=True)["time"].median()
    assert time["Ductal"] < time["Ngn3 high EP"] < time["Pre-endocrine"] < time[["Alpha", "Beta"]].min()
    uncertainty, page = summary_of(done.out / "uncertainty"), (done.out / "report.html").read_text(encoding="utf-8")
    assert (uncertainty["root"], uncertainty["ordered_by"]) == ("Ductal", "fit")
    assert {"Alpha", "Beta"} <= {lag["clusters"][-1] for lag in uncertainty["lags"]}
    assert "data-landscape=" in page
    assert "Genes: velocity leads" in page
    assert str(tmp_path) not in page
    assert str(data) not in page


@pytest.mark.slow
@pytest.mark.parametrize(("sample", "protocol"), [("sample1", "10XV3"), ("sample2", "10X5PV2")])
def test_the_test_profile_recovers_the_planted_cells_and_molecules(demo, sample, protocol):
    run = Run(demo / "simulated")
    assert (len(run.lanes(sample)), run.planted(sample)["protocol"]) == (2, protocol)
    assert protocol in summary_of(demo / "starsolo" / sample)["chemistries"]
    counts, cells = (anndata.read_h5ad(demo / step / f"{sample}.h5ad") for step in ("counts", "cells"))
    truth = run.true_cells(sample)
    assert cells.uns["cell_calling"]["method"] == "CellBender"
    assert truth.obs_names.isin(cells.obs_names).mean() >= 0.95
    assert cells.obs_names.isin(truth.obs_names).mean() >= 0.95
    assert cells.X.sum() < counts[cells.obs_names].X.sum()
    for layer in LAYERS:
        assert counts.layers[layer].sum() == pytest.approx(run.planted(sample)["molecules"][layer], rel=0.05)
        assert (cells.layers[layer] != counts[cells.obs_names].layers[layer]).nnz == 0


@pytest.mark.slow
def test_the_test_profile_fits_all_samples_on_the_true_time(demo):
    fitted = anndata.read_h5ad(demo / "fit/velocity.h5ad")
    assert set(fitted.obs["condition"]) == {"control", "treated"}
    assert time_correlation(demo) >= 0.9


@pytest.mark.slow
def test_the_test_profile_finds_the_ring_of_dividing_cells(demo):
    cycling, found, agreement = ring_agreement(demo)
    assert found >= 0.9 * cycling > 200
    assert agreement >= 0.9
    assert "<h3>The cycle</h3>" in (demo / "report.html").read_text()


@pytest.mark.slow
def test_the_test_profile_reports_what_was_planted(demo):
    found = summary_of(demo / "downstream")
    assert {row["gene_set"].split("_")[0] for row in found["enrichment"]} == {"planted"}
    assert min(row["q_value"] for row in found["binding"] if row["models"]) < 0.001
    assert found["conditions"][0]["high"] < 0
    page = (demo / "report.html").read_text()
    # The first module has ended before the dividing cells, which are the earliest.
    assert all(f"planted_module_{module}" in page for module in range(1, 6))
    assert all(text in page for text in ("Promoter binding", "<h2>Conditions", "Ambient, spliced"))


@pytest.mark.slow
def test_the_test_profile_maps_the_simulated_slide(demo):
    assert abundance_correlation(demo) >= 0.9
    assert "Pattern explained" in (demo / "report.html").read_text()


@pytest.mark.slow
def test_a_sample_is_placed_on_the_fit_of_an_earlier_run(nextflow, demo, tmp_path):
    done = nextflow(tmp_path, "--counts", demo / "cells/sample1.h5ad", "--reference_fit", demo / "fit")
    assert {task.split()[0] for task in done.executed} == {"PREPARE", "PROJECT", "DOWNSTREAM", "UNCERTAINTY", "REPORT"}
    placed, fitted = (anndata.read_h5ad(each / "velocity.h5ad").obs for each in (done.out / "project", demo / "fit"))
    fitted = fitted[fitted["sample"] == "sample1"]
    placed, fitted = (obs["time"].set_axis(obs.index.str.extract("([ACGT]{16})")[0]) for obs in (placed, fitted))
    assert placed.corr(fitted, method="spearman") >= 0.95
    assert "New cells" in (done.out / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_prebuilt_index_gives_the_same_counts_under_the_strict_parser(nextflow, demo, tmp_path):
    simulated = demo / "simulated"
    index = max(ROOT.glob("work/*/*/star_index"), key=lambda path: path.stat().st_mtime)
    parameters = {
        "input": str(simulated / "samplesheet.csv"),
        "star_index": str(index),
        "barcode_whitelist": str(simulated / "whitelists/*.txt"),
        "skip_cellbender": True,
        "stop_after": "prepare",
    }
    (tmp_path / "params.json").write_text(json.dumps(parameters))
    done = nextflow(tmp_path, "-params-file", "params.json", strict=True)
    assert not any(task.startswith("STAR_INDEX") for task in done.executed)
    again, first = (anndata.read_h5ad(out / "counts/sample2.h5ad") for out in (done.out, demo))
    assert all((again.layers[layer] != first.layers[layer]).nnz == 0 for layer in LAYERS)
    assert set(anndata.read_h5ad(done.out / "prepare/counts.h5ad").obs["sample"]) == {f"sample{n}" for n in range(1, 5)}
