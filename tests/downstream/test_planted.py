"""The whole service on simulated cells: it finds what was planted, and nothing in the controls."""

import anndata
import numpy as np
import pytest
import scvelo

from analysed import DELAY, FORMULA, SCRIPT
from fateflow.modules.conditions import Measure, compare_conditions
from fateflow.modules.design import Design


@pytest.fixture(scope="module")
def truth(planted):
    return anndata.read_h5ad(planted.folder / "truth/counts.h5ad")


@pytest.fixture(scope="module")
def true_module(planted, truth):
    """For each distinct module, the planted one whose markers are most alike."""
    cells = planted.cells()
    scores = truth[:, cells.var_names].varm["true_marker_score"]
    likeness = np.corrcoef(cells.varm["marker_score"].T, scores.T)[:6, 6:]
    assert likeness.max(1).min() > 0.6
    distinct = planted.table("modules").query("status == 'distinct'")["module"]
    assert likeness.argmax(1)[distinct].tolist() == sorted(set(likeness.argmax(1))), "a repeat went unflagged"
    return {module: likeness[module].argmax() for module in distinct}


def test_each_modules_planted_set_is_found_and_no_shuffled_one(planted, true_module):
    table = planted.table("enrichment")
    best = table.groupby("module")["gene_set"].first().to_dict()
    assert best == {module: f"planted_module_{true}" for module, true in true_module.items()}
    assert not table["gene_set"].str.startswith("shuffled").any()


def test_planted_motifs_are_found_and_decoys_are_not(planted, truth, true_module):
    table = planted.table("binding")
    module_of = table["factor"].map(truth.var["true_factor_of_module"])
    own = module_of == table["module"].map(true_module)
    assert own.sum() >= 5
    assert (table["q_value"][own] < 0.01).all()
    assert (module_of == -1).sum() >= 5
    assert (table["q_value"][module_of == -1] > 0.05).all()


def test_the_risk_genes_point_at_their_module(planted, true_module):
    table = planted.table("risk_genes")
    assert {true_module[module] for module in table["module"][table["q_value"] < 0.01]} == {3}


def test_the_planted_delay_is_found_and_shuffled_conditions_show_none(planted):
    obs = planted.cells().obs
    model_hours = np.polyfit(obs["true_time"], obs["time"], 1)[0]
    (row,) = planted.table("conditions").query("measure == 'time'").itertuples()
    assert (row.condition, row.control, row.samples, row.control_samples) == ("treated", "control", 3, 3)
    assert row.low < -DELAY * model_hours < row.high < 0
    assert row.q_value < 0.01

    for swapped in (["sample1", "sample2"], ["sample3", "sample6"]):
        shuffled = obs["condition"].copy()
        shuffled[obs["sample"].isin(swapped)] = (
            obs["condition"].map({"control": "treated", "treated": "control"}.get).astype(str)
        )
        design = Design("condition", shuffled.array, obs["sample"].array)
        assert (
            compare_conditions([Measure("time", "all", obs["time"].to_numpy())], design).contrasts["p_value"][0] > 0.1
        )


def test_known_transitions_score_forwards_and_not_backwards(planted):
    scores = planted.table("cbdir").set_index(["from", "to"])
    assert scores["cbdir"]["stage2", "stage3"] > 0.3 > -0.3 > scores["cbdir"]["stage3", "stage2"]
    assert scores.loc[("stage2", f"'{FORMULA}")][["cbdir", "boundary_cells"]].fillna(9).tolist() == [9, 0]
    steps = planted.table("transitions").set_index(["from", "to"])
    forward, backward = steps.loc[("stage3", SCRIPT)], steps.loc[("stage3", "stage2")]
    assert forward["confident"]
    assert 0 < forward["duration_q05"] < forward["duration"] < forward["duration_q95"]
    assert backward["confidence"] < 0.01
    assert not backward["confident"]


def test_the_last_stage_is_the_one_fate_and_time_follows_age(planted):
    summary = planted.summary()
    assert summary["terminal_states"] == [FORMULA]
    assert summary["age"][0]["pearson_r"] > 0.85


def test_the_transcription_rate_peaks_while_the_genes_module_is_on(planted):
    rates, cells = planted.table("transcription"), planted.cells()
    assert set(rates["gene"]) == {"Gene3"}
    assert any("Absent1" in warning for warning in planted.summary()["warnings"])
    module = planted.table("modules").iloc[cells[:, "Gene3"].varm["signature"].argmax()]
    peak = rates.loc[rates["rate"].idxmax()]
    assert module["switch_on"] < peak["time"] < module["switch_off"] + 0.5
    steady = cells[:, "Gene3"].varm["signature"] * cells.var["degradation_rate"]["Gene3"]
    assert peak["rate_q05"] < peak["rate"] < peak["rate_q95"]
    assert 0.5 * steady.max() < peak["rate"] < steady.sum()  # Other modules may be on as well.


def test_mofa_and_leiden_see_some_of_what_the_modules_do(planted):
    summary = planted.summary()
    assert np.median([abs(row["pearson_r"]) for row in summary["mofa"]]) > 0.5
    assert max(row["mutual_information"] for row in summary["leiden"]) > 0.5


def test_scvelo_draws_the_same_flow_from_the_file(planted):
    cells = planted.cells()
    ours = cells.obsm["velocity_umap"].copy()
    assert np.isfinite(ours).all()
    assert np.isfinite(cells.obs.select_dtypes("number").drop(columns="cycle_phase")).all(axis=None)
    np.testing.assert_allclose(cells.obsp["velocity_transitions"].sum(1), 1, rtol=1e-4)
    scvelo.tl.velocity_embedding(cells, basis="umap")
    theirs = cells.obsm["velocity_umap"]
    assert np.median(np.vecdot(ours, theirs) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)) > 0.9


def test_the_browsers_file_holds_every_gene_with_its_own_counts(planted, truth):
    file, cells = np.load(planted.folder / "downstream/gene_browser.npz"), planted.cells()
    assert list(file["genes"][: cells.n_vars]) == list(cells.var_names)
    assert len(file["genes"]) == truth.n_vars
    np.testing.assert_array_equal(file["spliced"].T, truth[:, file["genes"]].layers["spliced"].toarray())
    np.testing.assert_array_equal(file["unspliced"].T, cells.layers["unspliced"].toarray())
    assert list(file["cluster_names"][file["cluster"]]) == list(cells.obs["clusters"])
