"""Whole fits against planted truth and known biology."""

import dataclasses

import anndata
import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks import scoring
from benchmarks.fits import FEW_STEPS, fit_here
from fateflow.simulate.counts import HOURS, draw_counts, draw_kinetics, draw_measurement, simulate_counts


def test_time_rates_and_intervals_match_the_truth():
    cells = fit_here(simulate_counts(1000, 300, seed=7)).cells
    assert cells.obs["time"].corr(cells.obs["true_time"], "spearman") > 0.99
    assert 0.8 <= scoring.time_coverage(cells.obs) <= 0.97
    splicing, degradation = scoring.rate_recovery(cells.var)
    assert splicing > 0.75
    assert degradation > 0.85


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
    return fit_here(data), kinetics, ambient


def test_two_unlike_batches_get_one_time_axis(two_batches):
    fitted, _, ambient = two_batches
    obs = fitted.cells.obs
    assert obs["time"].corr(obs["true_time"], "spearman") > 0.99
    miss = obs["time"] - np.polyval(np.polyfit(obs["true_time"], obs["time"], 5), obs["true_time"])
    assert abs(np.diff(miss.groupby(obs["sample"], observed=True).mean())[0]) < 0.005 * obs["time"].max()
    assert not fitted.summary["batches"]["confounded_with_time"]
    sites = fitted.posterior.centre().sites
    assert float(sites["batch_detection"][0] / sites["batch_detection"][1]) == pytest.approx(3, rel=0.1)
    kept = [int(name.removeprefix("Gene")) - 1 for name in fitted.cells.var_names]
    assert np.corrcoef(sites["ambient"][0, 1], ambient[0, 1, kept])[0, 1] > 0.6


def test_a_second_boost_has_a_positive_velocity_throughout_its_rise(two_batches):
    fitted, truth, _ = two_batches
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
        assert scores.mean() > 0.51
    assert fits[0].cells.obs["time"].corr(fits[1].cells.obs["time"], "spearman") >= 0.95


def test_pancreas_rooted_in_beta_cells_is_a_conflict(data):
    counts = anndata.read_h5ad(data / "velocity" / "pancreas.h5ad")
    assert fit_here(counts, root="Beta", max_steps=FEW_STEPS).direction["verdict"] == "conflict"
