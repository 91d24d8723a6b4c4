"""Published biology on the pancreas, and a tissue at rest."""

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from analysed import Analysed
from benchmarks import scoring
from fateflow.pl.canvas import STAMPS


@pytest.fixture(scope="module")
def pancreas(fateflow, data, tmp_path_factory):
    folder, genes = tmp_path_factory.mktemp("pancreas"), data / "genes"
    fateflow("fit", data / "velocity/pancreas.h5ad", "--out", folder / "fit", "--threads", 1)
    options = ["--tfs", genes / "mouse_tfs.txt", "--gene-sets", genes / "hallmark_v7.0.gmt", "--threads", 1]
    options += ["--transitions", "Ngn3 high EP -> Pre-endocrine -> Ngn3 high EP, Alpha -> Beta"]
    fateflow("downstream", folder / "fit", "--out", folder / "downstream", *options)
    return Analysed(folder)


@pytest.mark.slow
def test_distinct_modules_have_the_published_factors_in_order(pancreas):
    modules = pancreas.summary()["modules"]

    def first_with(*factors, on=""):
        found = [row for row in modules if set(factors) & set(row["factors"]) and on in row["peak_cluster"]]
        return min(found, key=lambda row: row["switch_on"])

    duct, progenitor = first_with("Sox9", "Hes1"), first_with("Neurog3")
    alpha, beta = first_with("Arx", "Etv1", on="Alpha"), first_with("Pdx1", "Mlxipl", on="Beta")
    assert duct["switch_on"] < progenitor["switch_on"] < min(alpha["switch_on"], beta["switch_on"])
    assert len({row["module"] for row in (duct, progenitor, alpha, beta)}) == 4


@pytest.mark.slow
def test_alpha_and_beta_are_terminal_and_the_progenitors_are_not(pancreas):
    assert {"Alpha", "Beta"} <= set(pancreas.summary()["terminal_states"]) <= {"Alpha", "Beta", "Delta", "Epsilon"}


@pytest.mark.slow
def test_the_known_factors_are_among_each_fates_top_drivers(pancreas):
    top = pancreas.table("drivers").groupby("fate").head(50)
    for fate, known in {"Alpha": {"Arx", "Etv1"}, "Beta": {"Pdx1", "Nkx6-1"}, "Delta": {"Hhex"}}.items():
        assert known & set(top["gene"][(top["fate"] == fate) & top["is_factor"]])


@pytest.mark.slow
def test_the_step_to_pre_endocrine_is_confident_and_its_reverse_is_not(pancreas):
    steps = pancreas.table("transitions").set_index(["from", "to"])
    assert steps["confidence"]["Ngn3 high EP", "Pre-endocrine"] > 0.9
    assert steps["confidence"]["Pre-endocrine", "Ngn3 high EP"] < 0.01
    assert not steps["same_lineage"]["Alpha", "Beta"]


@pytest.mark.slow
def test_the_drawn_arrows_score_as_scvelos_do_from_the_fits_velocity(pancreas):
    cells, key = pancreas.cells(), ("Ngn3 high EP", "Pre-endocrine")
    used = cells[:, cells.var["velocity_genes"]]
    theirs = scoring.cbdir(cells, *(np.array(used.layers[name]) for name in ("velocity", "Ms")), [key])[0]
    assert pancreas.table("cbdir").set_index(["from", "to"])["cbdir"][key] == pytest.approx(theirs, abs=0.005)


@pytest.mark.slow
def test_the_phase_named_g2m_is_where_the_authors_score_peaks(pancreas):
    obs, phases = pancreas.cells().obs.dropna(subset="cycle_phase"), pancreas.table("cycle_phases").set_index("phase")
    highest = stats.circmean(obs.nlargest(len(obs) // 10, "G2M_score")["cycle_phase"])
    assert np.cos(phases["peak_phase"]["G2/M"] - highest) > 0.8


def test_at_rest_every_figure_with_a_direction_says_that_there_is_no_evidence(fateflow, data, tmp_path):
    options = ["--out", tmp_path / "fit", "--threads", 1, "--modules", 2, "--genes", 150, "--max-steps", 100]
    fateflow("fit", data / "velocity/kidney_184.h5ad", *options)
    fateflow("downstream", "fit", "--out", "downstream", "--graph", "mean", "--threads", 1, cwd=tmp_path)
    fateflow("report", tmp_path, "--out", tmp_path)
    run = Analysed(tmp_path)
    assert run.summary()["verdict"] == "no_evidence"
    assert not any(row["confident"] for row in run.summary()["transitions"])
    stamps = {path.stem: Image.open(path).info.get("Warning") for path in (tmp_path / "downstream").glob("*.png")}
    assert {name for name, stamp in stamps.items() if stamp != STAMPS["no_evidence"]} == {
        "loss",
        "technical_terms",
        "speed",
    }
    assert {"streamlines", "arrows", "time", "fates", "module_timeline"} <= stamps.keys()
    page = (tmp_path / "report.html").read_text()
    assert page.index("The data do not tell which way time runs.") < page.index("<img")
    assert "No file of gene sets was given (--gene-sets)." in page
