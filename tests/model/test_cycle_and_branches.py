"""The cycle and the doubt at forks, against planted truth."""

import dataclasses

import anndata
import numpy as np
import pytest
import torch
from pyro import poutine
from scipy.integrate import solve_ivp

from benchmarks import model_scores, scoring
from benchmarks.fits import fit_here
from fateflow.core.checkpoint import Checkpoint
from fateflow.io.checkpoint import CheckpointFile
from fateflow.model.cycle import PHASES, CycleSums
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.model import VelocityModel
from fateflow.model.places import Places
from fateflow.model.train import train
from fateflow.settings.priors import Priors
from fateflow.simulate.counts import draw_kinetics, simulate_counts
from fateflow.simulate.cycle import PERIOD, PlantedCycle


def test_the_planted_cycle_solves_the_kinetics_round_the_ring_and_after_it():
    kinetics, hours = draw_kinetics(3, np.random.default_rng(0)), np.linspace(0, 2 * PERIOD, 9)
    phase = np.where(hours < PERIOD, 2 * np.pi * hours / PERIOD, np.nan)
    cycle = PlantedCycle(phase, (hours - PERIOD).clip(0), np.array([3.0, 8, 1]), np.array([0.0, 2, 5]))
    beta, gamma, planted = (
        kinetics.splicing.numpy(),
        kinetics.degradation.numpy(),
        np.hstack(cycle.of_cells(kinetics, slice(None))),
    )

    def slopes(time, state):
        made = (time < PERIOD) * gamma * cycle.molecules * (1 + np.cos(2 * np.pi * time / PERIOD - cycle.peak))
        return np.r_[made - beta * state[:3], beta * state[:3] - gamma * state[3:]]

    np.testing.assert_allclose(
        solve_ivp(slopes, hours[[0, -1]], planted[0], t_eval=hours, rtol=1e-9, atol=1e-9).y.T, planted, atol=1e-5
    )


@pytest.fixture(scope="module", params=[1.0, 0.4], ids=["cell line", "progenitors"])
def cycling(request):
    return fit_here(simulate_counts(600, 150, seed=1, cycling=request.param)).cells, request.param


def test_phases_and_peaks_are_the_planted_ones(cycling):
    cells, _ = cycling
    obs, var, cycles = cells.obs, cells.var, cells.obs["true_phase"].notna()
    assert obs["cycle_phase"][cycles].notna().mean() > 0.95
    assert obs["cycle_phase"][obs["true_time"] > 12].isna().all()
    ring = cells.uns["direction"]["stretches"].iloc[-1]
    on_ring = (obs["cycle_phase"].notna() & obs["stretch"].notna()).to_numpy()
    np.testing.assert_array_equal(obs["stretch"] == str(ring["stretch"]), on_ring)
    assert ring["cells"] == on_ring.sum()
    assert obs["cycle_phase"].dropna().between(0, 2 * np.pi).all()
    offset = model_scores.mean_arrow(obs["cycle_phase"] - obs["true_phase"])
    assert abs(offset) > 0.9
    assert (model_scores.mean_arrow(var["cycle_peak_phase"] - var["true_peak_phase"]) / offset).real > 0.85
    planted = var["true_peak_phase"].notna()
    assert var["cycle_amplitude"][planted].median() > 2 * var["cycle_amplitude"][~planted].median()


def test_the_velocity_is_its_two_parts_and_turns_forwards(cycling):
    cells, share = cycling
    turning, onward = cells.layers["velocity_cycle"], cells.layers["velocity_differentiation"]
    np.testing.assert_allclose(turning + onward, cells.layers["velocity"], atol=1e-5)
    assert not turning[cells.obs["cycle_phase"].isna()].any()
    ring = cells[cells.obs["true_phase"].notna(), cells.var["true_peak_phase"].notna()]
    rising = np.sin(ring.var["true_peak_phase"].to_numpy() - ring.obs["true_phase"].to_numpy()[:, None])
    assert ((ring.layers["velocity"] * rising).sum(1) > 0).mean() > 0.97
    if share == 1:
        assert np.linalg.norm(onward) < 0.1 * np.linalg.norm(turning)
    else:
        assert cells.obs["time"].corr(cells.obs["true_time"]) > 0.97


def test_cells_spread_alike_keep_their_phases_and_places_but_not_the_link_between_them():
    cells = torch.zeros(2, PHASES + 1, 2)  # No cell of the second sample cycles.
    cells[0, 0, 0], cells[0, 1, 1], cells[:, PHASES, 1] = 12, 4, 5
    expected = cells.clone()
    expected[0, :2] = torch.tensor([[9.0, 3], [3, 1]])
    torch.testing.assert_close(CycleSums(torch.zeros(0), cells).spread_alike(), expected)


def test_a_cycle_survives_a_checkpoint(training_from, tmp_path):
    data = simulate_counts(150, 40, seed=1, cycling=0.4)
    training = training_from(data, [-1, 0, 1])
    layout = dataclasses.replace(training.layout, phase=data.obs["true_phase"].to_numpy())
    fits = [
        train(dataclasses.replace(training, layout=layout, max_steps=steps), 0, lambda *_: None, kept).posterior
        for steps, kept in (
            (2, CheckpointFile(tmp_path / "job")),
            (3, CheckpointFile(tmp_path / "job")),
            (3, Checkpoint()),
        )
    ]
    assert torch.equal(fits[1].loc["cycle_harmonics"], fits[2].loc["cycle_harmonics"])


def test_the_pyro_model_draws_counts_that_swing_with_the_phase():
    given = torch.zeros(300, dtype=torch.long), torch.ones(1, 2, 5), torch.full((1, 2, 1), torch.nan)
    model = VelocityModel(Priors(gene_level=100), Places(ModuleTree.chain(1), 6), *given, has_cycle=True)
    harmonics = torch.zeros(7, 2, 5).index_fill(0, torch.tensor([1]), 2)
    fixed = poutine.condition(model, {"cycle_harmonics": harmonics, "cell_cycles": torch.ones(300)})
    with poutine.seed(rng_seed=0):
        nodes = poutine.trace(fixed).get_trace().nodes
    assert np.corrcoef(nodes["counts"]["value"].sum((1, 2)).log1p(), nodes["cell_phase"]["value"].cos())[0, 1] > 0.8


@pytest.fixture(scope="module")
def forked():
    """With enough counts for the lineage to find the fork."""
    return fit_here(simulate_counts(1000, 200, seed=2, fates=[2, 1]))


def test_branch_probabilities_are_calibrated_and_without_a_cycle_there_is_no_phase(forked):
    cells = forked.cells
    np.testing.assert_allclose(cells.obsm["branch_probabilities"].sum(1), 1, atol=1e-5)
    assert model_scores.calibration_error(cells) < 0.06
    assert (cells.obsm["branch_probabilities"][cells.obs["true_time"] > 18].max(1) > 0.99).mean() > 0.95
    assert cells.obs["cycle_phase"].isna().all()
    assert "velocity_cycle" not in cells.layers


def test_draws_take_each_branch_as_often_as_it_is_likely(forked):
    drawn = torch.stack([draw.lineage for draw in forked.posterior.draws(200)])
    share, chance = (drawn == 0).float().mean(0).numpy(), forked.cells.obsm["branch_probabilities"][:, 0]
    assert ((chance > 0.1) & (chance < 0.9)).any()
    np.testing.assert_allclose(share, chance, atol=0.15)


@pytest.mark.slow
def test_the_pancreas_cycles_among_ductal_cells_and_their_time_does_not_follow(data):
    cells = fit_here(anndata.read_h5ad(data / "velocity" / "pancreas.h5ad")).cells
    obs, ductal = cells.obs, cells[cells.obs["clusters"] == "Ductal"]
    cycles = obs["cycle_phase"].notna().groupby(obs["clusters"], observed=True).mean()
    assert cycles["Ductal"] > 0.5
    assert cycles[["Pre-endocrine", "Alpha", "Beta", "Delta", "Epsilon"]].max() < 0.02
    lead, following = model_scores.pancreas_cycle(obs)
    assert 0 < lead < np.pi / 2
    assert following < 0.26  # It is 0.29 if what changes with the phase may pass for time.
    # An hour. Dividing cells double their RNA in a day or so, and do not fill up from nothing. Those that leave shrink.
    assert -0.15 < ductal.layers["velocity"].sum() / ductal.layers["Ms"].sum() < 0.05


@pytest.mark.parametrize("seed", [2, 11])
def test_a_cell_between_two_branches_is_not_given_to_one_with_certainty(seed):
    cells = simulate_counts(1000, 200, seed=seed, fates=[1, 1])
    late = [
        np.flatnonzero((cells.obs["true_time"] > 18) & (cells.obs["true_fate"] == fate))[:20]
        for fate in np.unique(cells.obs["true_fate"])
    ]
    for name in ("spliced", "unspliced"):
        counts = cells.layers[name].toarray()
        counts[late[0]] = np.random.default_rng(0).binomial(counts[late[0]] + counts[late[1]], 0.5)
        cells.layers[name] = counts
    found = fit_here(cells).cells
    sureness = found.obsm["branch_probabilities"].max(1)
    assert np.median(sureness[late[0]]) < 0.9
    assert sureness[late[1]].min() > 0.99


def test_cells_that_scatter_far_off_the_tree_get_intervals_that_allow_for_it(data):
    """The way of each VeloSim gene is a random walk. Counting noise alone would hold under three quarters."""
    obs = fit_here(anndata.read_h5ad(data / "velocity" / "sim_velosim_3_fates.h5ad")).cells.obs
    assert scoring.time_coverage(obs) > 0.75
