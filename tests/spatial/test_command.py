"""`fateflow spatial`, as a user runs it."""

import subprocess
import sys
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from benchmarks.spatial import granule_layer, read_slide
from fateflow.io.signatures import load_signatures

ODD_NAME = "=<i>$x$ 'y'"


@pytest.fixture(scope="module")
def mapped(fateflow, experiment, tmp_path_factory):
    """The simulated slide, and an h5ad of another tissue with an empty spot. The first run is killed."""
    folder, slide = tmp_path_factory.mktemp("mapped"), read_slide(experiment / "slide")
    counts = np.random.default_rng(0).permutation(slide.counts.toarray()[::3], axis=1)
    counts[5] = 0
    other = anndata.AnnData(counts, pd.DataFrame(index=slide.barcodes[::3]), obsm={"spatial": slide.points[::3]})
    other.var_names = [f"ENSMUSG{n:011}" for n in range(other.n_vars)]
    other.write_h5ad(folder / "other.h5ad")
    out = folder / "out"
    arguments = ["spatial", experiment / "fit", experiment / "slide", folder / "other.h5ad", "--out", out]
    arguments += ["--name", "own", f"--name={ODD_NAME}", "--threads", "1", "--map-steps", "400"]
    with subprocess.Popen([Path(sys.executable).with_name("fateflow"), *arguments]) as first:
        while first.poll() is None and not [path for path in out.glob(".checkpoints/*") if not path.suffix]:
            time.sleep(0.05)
        first.terminate()
    assert [path.name for path in out.iterdir()] == [".checkpoints"]
    return out, fateflow(*arguments).stderr


def test_a_stopped_run_goes_on_from_its_checkpoint_and_then_removes_it(mapped):
    out, log = mapped
    assert all(text in log for text in ("Going on from the checkpoint", "left", "had not settled"))
    assert not list(out.glob(".*"))


def test_every_spot_is_finite_and_in_its_place(mapped, experiment):
    spots, slide = anndata.read_h5ad(mapped[0] / "spatial.h5ad"), read_slide(experiment / "slide")
    table = pd.read_csv(mapped[0] / "abundance.csv")
    assert list(table) == ["barcode", *(f"module_{module}" for module in range(6))]
    assert table["barcode"].iloc[-1].startswith("'=")
    np.testing.assert_allclose(table.iloc[:, 1:], spots.obsm["abundance"], rtol=1e-5)
    np.testing.assert_array_equal(spots.obsm["spatial"], np.vstack([slide.points, slide.points[::3]]))
    assert list(spots.obs_names[spots.obs["empty"]]) == [f"{ODD_NAME}_{slide.barcodes[15]}"]
    assert np.isfinite(spots.obs.select_dtypes("number")).all(axis=None)
    low, mean, high = (spots.obsm[f"abundance{name}"][~spots.obs["empty"]] for name in ("_q05", "", "_q95"))
    assert ((low > 0) & (low < mean) & (mean < high)).all(axis=None)


def test_only_the_wrong_tissue_is_doubted_in_the_summary_and_the_report(mapped, fateflow, summary_in, tmp_path):
    summary = summary_in(mapped[0])
    found = [(slide["gene_key"], slide["shared_genes"], slide["verdict"]) for slide in summary["slides"]]
    assert found == [("symbols", 80, "explained"), ("ids without versions", 80, "poor")]
    assert summary["spare_modules"] == ["module_6"]
    stamps = [np.asarray(Image.open(mapped[0] / f"slide{n}_abundance.png"))[..., :3] == (184, 67, 10) for n in (1, 2)]
    assert [stamp.all(2).sum() > 1000 for stamp in stamps] == [False, True]
    fateflow("report", mapped[0], "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert (page.count("not to be trusted"), page.count("<img")) == (1, 5)
    assert "&lt;i&gt;$x$" in page
    assert "<i>$x$" not in page


@pytest.mark.slow
def test_the_true_signatures_give_the_true_abundance_and_time(fateflow, experiment, summary_in, tmp_path):
    fateflow("spatial", experiment / "fit", experiment / "slide", "--out", tmp_path, "--threads", 1)
    truth = pd.read_csv(experiment / "slide_truth.csv", index_col=0)
    assert pd.read_csv(tmp_path / "abundance.csv", index_col=0).corrwith(truth).min() >= 0.9
    true_time = truth @ np.arange(6) / truth.sum(axis=1)
    assert pd.read_csv(tmp_path / "spots.csv", index_col=0)["time"].corr(true_time) >= 0.95
    assert summary_in(tmp_path)["training"]["settled"]
    assert summary_in(tmp_path)["slides"][0]["not_told_apart"] == []


@pytest.fixture(scope="module")
def dentate_gyrus(fateflow, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("fit")
    fateflow("fit", data / "velocity/dentate_gyrus_100.h5ad", "--out", out, "--threads", 1)
    return out


@pytest.mark.slow
def test_granule_cells_find_the_granule_layer_and_glia_do_not(fateflow, dentate_gyrus, data, summary_in, tmp_path):
    path = data / "spatial/visium_hippocampus"
    fateflow("spatial", dentate_gyrus, path, "--out", tmp_path, "--exclude-genes", "Prox1", "--threads", 1)
    shares = load_signatures(dentate_gyrus / "signatures.h5ad", "").cluster_shares
    spots, layer = anndata.read_h5ad(tmp_path / "spatial.h5ad"), granule_layer(read_slide(path))
    assert "Prox1" not in spots.var_names
    assert spots.n_vars >= 300
    abundance = spots.obsm["abundance"]
    of_cluster = abundance @ shares.loc[abundance.columns]  # Several modules may share a cluster.
    assert roc_auc_score(layer, of_cluster["Granule mature"]) >= 0.9
    assert shares.loc[shares["Astrocytes"].idxmax(), "Granule mature"] < 0.05  # They have a signature of their own.
    # The layer is dense, so even astrocytes' own markers have more counts in it. Their share is what falls.
    part_of_spot = of_cluster.div(abundance.sum(axis=1), axis=0)
    assert roc_auc_score(layer, part_of_spot["Granule mature"]) >= 0.85
    assert roc_auc_score(layer, part_of_spot["Astrocytes"]) < 0.3
    assert summary_in(tmp_path)["slides"][0]["verdict"] == "partial"  # The fit has no pyramidal cells.


@pytest.mark.slow
def test_a_whole_embryo_maps_but_is_not_dentate_gyrus(fateflow, dentate_gyrus, data, summary_in, tmp_path):
    path = data / "spatial/visium_cytassist_embryo"
    fateflow("spatial", dentate_gyrus, path, "--out", tmp_path, "--map-steps", 200, "--threads", 1)
    abundance = pd.read_csv(tmp_path / "abundance.csv", index_col=0)
    assert len(abundance) == 2898
    assert np.isfinite(abundance).all(axis=None)
    assert summary_in(tmp_path)["slides"][0]["verdict"] == "poor"
