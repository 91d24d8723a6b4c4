"""Whole fits against planted truth and known biology."""

import dataclasses

import anndata
import numpy as np
import pandas as pd
import pytest
import torch

import fateflow as ff
from benchmarks import model_scores, scoring, trees
from benchmarks.fits import FEW_STEPS, fit_here
from fateflow.simulate.counts import HOURS, draw_counts, draw_kinetics, draw_measurement, simulate_counts


def test_time_rates_and_intervals_match_the_truth():
    cells, *others = (fit_here(simulate_counts(1000, 300, seed=seed)).cells for seed in (7, 8, 9))
    assert cells.obs["time"].corr(cells.obs["true_time"], "spearman") > 0.99
    # One fit's intervals err together, so their coverage is a mean over data sets.
    assert 0.85 <= np.mean([scoring.time_coverage(each.obs) for each in (cells, *others)]) <= 0.97
    splicing, degradation = scoring.rate_recovery(cells.var)
    assert min(splicing, degradation) > 0.85
    assert all(0.8 <= share <= 0.98 for share in model_scores.rate_coverage(cells))
    assert cells.var["fits_well"].all()


def test_each_gene_has_its_own_intron_capture():
    rng = np.random.default_rng(1)
    measurement = draw_measurement(600, 150, 1, 2, rng)
    measurement.gene_detection[0] = rng.lognormal(0, 1, 150)
    data = draw_counts(draw_kinetics(150, rng), rng.uniform(1, HOURS, 600), measurement, rng)
    data.var["capture"] = measurement.gene_detection[0]
    var = fit_here(data).cells.var
    assert np.log(var["detection_unspliced"]).corr(np.log(var["capture"])) > 0.9
    assert scoring.rate_recovery(var)[1] > 0.8


def test_cells_that_differ_in_their_share_of_introns_keep_their_arrows():
    rng, clean = np.random.default_rng(0), trees.planted(["abcd"], cells=200, depth=1)
    uneven, kept = clean.copy(), np.minimum(1, rng.lognormal(-0.7, 0.35, clean.n_obs))
    uneven.layers["unspliced"] = rng.binomial(clean.layers["unspliced"].toarray(), kept[:, None])
    plain, cells = (fit_here(each).cells for each in (clean, uneven))
    assert np.corrcoef(cells.obs["intron_factor"], kept)[0, 1] > 0.9
    assert plain.obs["intron_factor"].std() < 0.03
    arrows = [
        each.layers["velocity"] / np.linalg.norm(each.layers["velocity"], axis=1)[:, None] for each in (plain, cells)
    ]
    assert np.vecdot(*arrows).mean() > 0.9
    # The factor is in `Mu`, so that the counts follow it as documented.
    expected = cells.obs["detection"] * (cells.layers["Mu"] @ cells.var["detection_unspliced"].to_numpy())
    assert np.log(np.ravel(cells.layers["unspliced"].sum(1)) / expected).std() < 0.1


def test_a_sharp_late_gene_is_fitted_and_one_that_follows_no_module_is_marked():
    rng = np.random.default_rng(2)
    kinetics, time = draw_kinetics(100, rng), rng.uniform(1, HOURS, 600)
    kinetics.signature[:, 0] = torch.tensor([0, 0, 0, 0, 0, 2000])
    data = draw_counts(kinetics, time, draw_measurement(600, 100, 1, 2, rng), rng)
    data.obs["clusters"] = pd.cut(time, 6, labels=list("abcdef"))
    spliced, unspliced = (data.layers[name].toarray() for name in ("spliced", "unspliced"))
    unspliced[:, 1], spliced[:, 1] = rng.poisson(0.3 + 8 * (time > 18)), rng.poisson(0.3 + 8 * (time < 8))
    data.layers["spliced"], data.layers["unspliced"] = spliced, unspliced
    cells = fit_here(data).cells
    assert cells.var_names[~cells.var["fits_well"]].tolist() == ["Gene2"]
    assert cells.var["velocity_genes"].equals(cells.var["fits_well"])
    assert not model_scores.missed_genes(cells)["Gene1"]


def with_gene_effects(data, rng):
    """Each sample catches each gene at a rate of its own."""
    sample = data.obs["sample"].cat.codes.to_numpy()
    kept = np.minimum(1, rng.lognormal(-0.5, 0.4, (sample.max() + 1, data.n_vars)))[sample]
    for name in ("spliced", "unspliced"):
        data.layers[name] = rng.binomial(data.layers[name].toarray(), kept)
    return data


@pytest.mark.parametrize("effects", [False, True])
def test_a_time_course_keeps_its_time_and_gets_only_the_effects_that_it_has(effects):
    rng, data = np.random.default_rng(0), simulate_counts(700, 150, seed=3, depth=2)
    data.obs["sample"] = pd.qcut(data.obs["true_time"] + rng.normal(0, 1.5, 700), 3, labels=["a", "b", "c"])
    fitted = fit_here(with_gene_effects(data, rng) if effects else data)
    assert fitted.cells.obs["time"].corr(fitted.cells.obs["true_time"]) > 0.99
    spread = float(fitted.posterior.centre().sites["batch_effect"][:, 1].log().std())
    assert 0.2 < spread < 0.45 if effects else spread < 0.04


def test_gene_effects_of_samples_do_not_become_time():
    data = with_gene_effects(simulate_counts(600, 150, seed=5, batches=2, depth=2), np.random.default_rng(0))
    obs = fit_here(data).cells.obs
    miss = obs["time"] - np.polyval(np.polyfit(obs["true_time"], obs["time"], 5), obs["true_time"])
    assert abs(np.diff(miss.groupby(obs["sample"], observed=True).mean())[0]) < 0.005 * obs["time"].max()


@pytest.fixture(scope="module")
def two_batches():
    """One batch is three times as deep, and each has its own ambient RNA. Gene 0 gets a second boost."""
    rng, cells, genes = np.random.default_rng(3), 800, 200
    kinetics = draw_kinetics(genes, rng)
    kinetics.signature[:, 0] = torch.tensor([0, 0, 8, 8, 45, 45])
    kinetics.degradation[0] = 0.3
    kinetics.switch_off[:-1] = kinetics.switch_on[1:]
    measurement = draw_measurement(cells, genes, 2, 1, rng)
    ambient = rng.gamma(0.5, 0.6, (2, 2, genes)) * np.array([[0.2], [1]]) + 1e-3
    detection = measurement.cell_detection * np.array([1.5, 0.5])[measurement.batch]
    measurement = dataclasses.replace(measurement, ambient=ambient, cell_detection=detection)
    data = draw_counts(kinetics, rng.uniform(1, HOURS, cells), measurement, rng)
    return fit_here(data), kinetics


def test_two_unlike_batches_get_one_time_axis(two_batches):
    fitted, _ = two_batches
    obs = fitted.cells.obs
    assert obs["time"].corr(obs["true_time"], "spearman") > 0.99
    miss = obs["time"] - np.polyval(np.polyfit(obs["true_time"], obs["time"], 5), obs["true_time"])
    assert abs(np.diff(miss.groupby(obs["sample"], observed=True).mean())[0]) < 0.005 * obs["time"].max()
    assert not fitted.summary["batches"]["confounded_with_time"]
    sites = fitted.posterior.centre().sites
    assert float(sites["batch_detection"][0] / sites["batch_detection"][1]) == pytest.approx(3, rel=0.1)


def test_a_second_boost_has_a_positive_velocity_throughout_its_rise(two_batches):
    fitted, truth = two_batches
    rise = fitted.cells.obs["true_time"].between(float(truth.switch_on[2]) + 1, float(truth.switch_on[5]) + 2)
    gene = fitted.cells[rise, "Gene1"]
    assert (gene.layers["velocity"] > 0).mean() > 0.98


def test_a_batch_that_is_confounded_with_time_is_flagged():
    data = simulate_counts(300, 80, seed=0)
    data.obs["sample"] = pd.cut(data.obs["true_time"], 2, labels=["early", "late"])
    summary = fit_here(data, max_steps=FEW_STEPS).summary
    assert summary["batches"]["confounded_with_time"]
    assert any("confounded with time" in warning for warning in summary["warnings"])


def test_several_seeds_report_their_agreement_and_the_best_is_kept():
    training = fit_here(simulate_counts(200, 60, seed=0), max_steps=FEW_STEPS, seeds=3, seed=5).summary["training"]
    agreement = training["seed_agreement"]
    assert agreement["seeds"] == [5, 6, 7]
    assert 0.95 < agreement["least_time_spearman"] < 1
    assert training["seed"] == 5 + np.argmin(agreement["final_loss"])
    assert {row["seeds_forwards"] for row in agreement["transitions"]} == {3}


@pytest.mark.slow
def test_independent_simulations_run_forwards(data):
    forwards = []
    for path in sorted((data / "velocity").glob("sim_*.h5ad")):
        counts = anndata.read_h5ad(path)
        fitted, known = fit_here(counts), scoring.true_transitions(counts)
        forwards += list(scoring.time_aucs(fitted.cells.obs, known) > 0.5)
        supported = {
            (row["to"], row["from"]) for row in fitted.direction["transitions"] if row["verdict"] == "supported"
        }
        assert not supported & set(known), path.name
    assert len(forwards) == 19
    assert np.mean(forwards) >= 0.9


@pytest.mark.slow
def test_pancreas_is_supported_accurate_and_steady(data):
    counts = anndata.read_h5ad(data / "velocity" / "pancreas.h5ad")
    fits = [fit_here(counts, seed=seed) for seed in (1, 2)]
    for cells, summary, _ in fits:
        assert (summary["direction"]["verdict"], summary["training"]["settled"]) == ("supported", True)
        assert scoring.time_aucs(cells.obs, scoring.PANCREAS_PATH).mean() >= 0.9
        scores = scoring.cbdir(counts, cells.layers["velocity"], cells.layers["Ms"], scoring.PANCREAS_PUBLISHED)
        assert scores.mean() > 0.53
        missed = model_scores.missed_genes(cells)
        assert missed.mean() <= 0.01
        assert not missed[model_scores.PANCREAS_MARKERS].any()
    assert fits[0].cells.obs["time"].corr(fits[1].cells.obs["time"], "spearman") >= 0.95


@pytest.mark.parametrize("order", [3, 9])
def test_the_hormones_reach_their_best_fit_in_other_orders_of_the_cells(data, order):
    """In these, Ghrl has far to go when the loss of all genes has settled."""
    counts = anndata.read_h5ad(data / "velocity" / "pancreas.h5ad")
    cells = fit_here(counts[np.random.default_rng(order).permutation(counts.n_obs)].copy()).cells
    assert not model_scores.missed_genes(cells)[model_scores.PANCREAS_MARKERS].any()


def test_the_doubt_of_a_cells_time_does_not_blur_its_expression(data):
    """The forebrain's first module lies before all its cells, and holds ten times their TK1."""
    cells = fit_here(anndata.read_h5ad(data / "lineage" / "forebrain.h5ad")).cells
    assert model_scores.missed_genes(cells).mean() <= 0.01
    counts = model_scores.seen_and_expected(cells, "unspliced").loc[["TK1", "ETV5", "ABHD3", "EVA1C", "MOXD1"]]
    # Blurred, it is 0.61. Orders of the cells give 0.71 to 0.83.
    assert (counts["seen"] / counts["expected"]).mean() > 0.67


def test_the_arrows_of_a_smooth_course_do_not_stall_before_each_switch(data):
    """Arrows drawn from the true times score 0.41, and those of a fit with sharp, sure switches 0.23."""
    counts = anndata.read_h5ad(data / "velocity" / "sim_velosim_3_fates.h5ad")
    layers = fit_here(counts).cells.layers
    assert scoring.cbdir(counts, layers["velocity"], layers["Ms"], scoring.true_transitions(counts)).mean() > 0.32


def test_the_pancreas_has_one_lineage_whatever_the_threads(data):
    counts = anndata.read_h5ad(data / "velocity" / "pancreas.h5ad")
    one, two = (ff.tl.lineage(counts, threads=threads, copy=True).obs for threads in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_pancreas_rooted_in_beta_cells_is_a_conflict(data):
    counts = anndata.read_h5ad(data / "velocity" / "pancreas.h5ad")
    assert fit_here(counts, root="Beta", max_steps=FEW_STEPS).direction["verdict"] == "conflict"
