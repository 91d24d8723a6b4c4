"""Cycles, found from the cells."""

import anndata
import numpy as np
import pytest

from benchmarks import cuts, trees
from benchmarks.controls import with_layers_swapped, without_lag
from fateflow.simulate.counts import simulate_counts

ROUND = [("ab", "bc"), ("bc", "cd"), ("cd", "da"), ("da", "ab")]


def agreement(obs, turning=1):
    return abs(np.exp(1j * (obs["cycle_phase"] - turning * obs["true_time"] * np.pi / 2)).mean(skipna=False))


def supported_steps(direction):
    table = direction["transitions"].query("verdict == 'supported'")
    return sorted(table[["from", "to"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(("genes", "changing"), [(50, 1), (400, 0.3), (4000, 0.05)])
def test_a_ring_alone_is_supported_and_has_no_end(found, genes, changing):
    cells = trees.planted(trees.CYCLES["ring"], genes=genes, cells=55, changing=changing, depth=0.5, dispersion=10)
    cells = found(cells)
    direction = cells.uns["direction"]
    assert (direction["verdict"], direction["ends"], supported_steps(direction)) == ("supported", [], ROUND)
    # Among 4,000 noisy genes, 3% of these cells lie over 1.5 radii from the ring. They are outliers, with no phase.
    has_phase = cells.obs["cycle_phase"].between(0, 2 * np.pi)
    assert has_phase.equals(cells.obs["stretch"].notna())
    assert has_phase.mean() > (0.98 if genes < 1000 else 0.95)
    assert agreement(cells.obs.dropna()) > 0.9


def test_the_lag_says_which_way_a_ring_turns(found):
    cells = trees.planted(trees.CYCLES["ring"], cells=60)
    assert agreement(found(with_layers_swapped(cells)).obs, turning=-1) > 0.9
    still = found(without_lag(cells, 0))
    assert (still.uns["direction"]["verdict"], still.obs["cycle_phase"].notna().sum()) == ("no_evidence", 0)


def test_a_loop_with_an_exit(found):
    cells = found(trees.planted(trees.CYCLES["loop with an exit"], dispersion=10))
    obs, direction = cells.obs, cells.uns["direction"]
    assert (direction["verdict"], direction["ends"]) == ("supported", ["fg"])
    assert set(ROUND) | {("ef", "fg")} <= set(supported_steps(direction))
    assert agreement(obs[obs["clusters"].isin(["ab", "bc", "cd", "da"])]) > 0.9
    assert obs["cycle_phase"][obs["clusters"].isin(["ef", "fg"])].isna().all()


@pytest.mark.parametrize("seed", range(3))
def test_a_ring_that_does_not_close_is_a_line(found, seed):
    cells = trees.planted(trees.CYCLES["ring"], seed)
    cells = found(cells[cells.obs["clusters"] != "da"])
    assert cells.obs["cycle_phase"].isna().all()
    assert (cells.uns["direction"]["roots"], cells.uns["direction"]["ends"]) == (["ab"], ["cd"])


@pytest.mark.parametrize("seed", range(6))
def test_paths_that_wind_through_few_genes_are_no_cycle(found, seed):
    """From some side, each of these looks closed."""
    for cells in (simulate_counts(400, 50, seed), simulate_counts(1000, 100, seed, fates=[2, 1], depth=0.5)):
        assert found(cells).obs["cycle_phase"].isna().all()


def test_two_branches_that_meet_again_are_no_cycle(found):
    assert found(trees.planted(["abcde", "abfde"], dispersion=10)).obs["cycle_phase"].isna().all()


@pytest.mark.parametrize("order", [None, 4, 17, 19, 22])
def test_an_independent_simulation_of_a_cycle(direction, data, order):
    """A part of it is thin, and in these orders of the cells the landmarks lie far apart there."""
    cells = anndata.read_h5ad(data / "lineage/sim_dyngen_cycle.h5ad")
    found = direction(cells[np.random.default_rng(order).permutation(cells.n_obs)].copy() if order else cells)
    assert supported_steps(found) == [("s1_s2", "s2_s3"), ("s2_s3", "s3_s1"), ("s3_s1", "s1_s2")]


def test_the_ducts_of_the_pancreas_cycle_with_s_before_g2m(found, pancreas):
    cells = pancreas.copy()
    cells.var_names = [f"gene{number}" for number in range(cells.n_vars)]  # No gene is known by its name.
    obs = found(cells).obs
    share = obs["cycle_phase"].notna().groupby(obs["clusters"], observed=True).mean()
    assert share["Ductal"] > 0.7
    assert share.drop(["Ductal", "Ngn3 low EP", "Ngn3 high EP"]).max() < 0.01
    obs = obs.dropna(subset="cycle_phase")
    s, g2m = ((obs[score] - obs[score].mean()) @ np.exp(1j * obs["cycle_phase"]) for score in ("S_score", "G2M_score"))
    assert 0 < np.angle(g2m / s) < np.pi / 2


def test_a_ring_is_found_where_no_cluster_mostly_cycles(found):
    cells = simulate_counts(800, 150, seed=1, cycling=0.3)
    cells.obs["clusters"] = np.resize(["odd", "even"], cells.n_obs)
    cells = found(cells)
    assert cells.uns["direction"]["cycle"] == []
    assert cells.obs["cycle_phase"][cells.obs["true_phase"].notna()].notna().mean() > 0.9


@pytest.mark.parametrize("first", [1, 2])
def test_fates_that_meet_again_in_the_pancreas_are_no_cycle(found, pancreas, first):
    """Seen from one side, the ways through Alpha and Epsilon close, and the lag runs round them with z over 6."""
    cells = found(cuts.only(pancreas, cuts.TRUNK[first:] + cuts.FATES))
    assert cells.obs["cycle_phase"].isna().all()
    assert cells.uns["direction"]["roots"] == [cuts.TRUNK[first]]


def test_the_noise_of_a_ring_makes_no_fate(found, pancreas):
    """With no way from the ducts to Beta, their own small differences are all that the skeleton has to follow."""
    stretches = found(cuts.only(pancreas, ["Ductal", "Beta"])).uns["direction"]["stretches"]
    assert stretches["name"].iloc[-1] == "cycle"
    assert stretches["cells"][stretches["is_end"]].min() >= 8
