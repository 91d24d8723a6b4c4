"""Cells that go on cycling as they differentiate."""

import numpy as np
import pandas as pd
import pytest

import fateflow as ff
from benchmarks import cuts, trees
from benchmarks.controls import without_lag
from benchmarks.model_scores import mean_arrow


def fork(seed):
    return trees.planted(trees.SHAPES["fork"], seed, cells=200, changing=0.5, dispersion=10)


def phase_agreement(obs):
    return abs(mean_arrow(obs["cycle_phase"] - obs["true_phase"]))


@pytest.mark.parametrize("genes", [50, 250])
def test_time_runs_along_a_line_whose_cells_all_divide(genes):
    cells = trees.planted(["abcd"], cells=200, changing=0.5, dispersion=10)
    cells = trees.dividing(cells, np.ones(cells.n_obs, bool), genes)
    ff.tl.velocity(cells, threads=1, progress=False)
    direction = cells.uns["direction"]
    assert (direction["verdict"], direction["roots"], direction["ends"]) == ("supported", ["ab"], ["cd"])
    assert cells.obs["time"].corr(cells.obs["true_time"], "spearman") > 0.97
    assert cells.obs["cycle_phase"].notna().mean() > 0.95
    assert phase_agreement(cells.obs) > 0.85


def test_a_dividing_trunk_keeps_its_start_and_its_fates_rest(found):
    cells = fork(1)
    cells = found(trees.dividing(cells, cells.obs["true_time"].to_numpy() < 1.5, 120, seed=1))
    obs, direction = cells.obs, cells.uns["direction"]
    assert (direction["verdict"], direction["roots"], sorted(direction["ends"])) == ("supported", ["ab"], ["cd", "ef"])
    assert phase_agreement(obs) > 0.9
    assert obs["cycle_phase"][obs["true_phase"].notna()].notna().mean() > 0.9
    assert obs["cycle_phase"][obs["true_time"] > 2.2].notna().mean() < 0.02


def test_fates_and_paths_reach_ends_that_still_divide():
    cells = fork(0)
    cells = trees.dividing(cells, np.ones(cells.n_obs, bool), 120)
    ff.tl.velocity(cells, threads=1, progress=False)
    ff.tl.velocity_graph(cells, threads=1)
    ff.tl.fates(cells, threads=1)
    ff.tl.uncertainty(cells, data_type="droplet", top_genes=20, threads=1)
    assert sorted(cells.obs["terminal_state"].dropna().unique()) == ["cd", "ef"]
    assert sorted(cells.uns["uncertainty"]["paths"]["name"]) == ["cd", "ef"]


@pytest.mark.parametrize("kept", [600, 500])
def test_two_cell_lines_each_run_round(found, kept):
    cells = trees.planted(["ab", "cd"], cells=3000, dispersion=10)
    cells = cuts.fewer(cells[cells.obs["true_time"] < 0.1], kept, seed=0)
    cells = found(trees.dividing(cells, np.ones(cells.n_obs, bool), 120))
    assert (cells.uns["direction"]["verdict"], cells.uns["direction"]["ends"]) == ("supported", [])
    assert "in 2 separate groups" in cells.uns["direction"]["message"]
    assert cells.obs["cycle_phase"].notna().mean() > 0.95
    assert phase_agreement(cells.obs) > 0.9


def test_a_cell_line_that_also_varies_with_no_lag_only_cycles(found):
    cells = without_lag(trees.planted(["abc"], cells=300, changing=0.5, dispersion=10), 0)
    cells = found(trees.dividing(cells, np.ones(cells.n_obs, bool), 120))
    assert (cells.uns["direction"]["verdict"], cells.uns["direction"]["ends"]) == ("supported", [])
    assert cells.obs["cycle_phase"].notna().mean() > 0.95
    assert phase_agreement(cells.obs) > 0.9


def test_true_steps_between_phases_leave_the_lineage_alone():
    cells = trees.planted(["abcd"], 5, cells=200, changing=0.5, dispersion=10)
    cells = trees.dividing(cells, np.ones(cells.n_obs, bool), 120, seed=5)
    cells.obs["phase"] = pd.cut(cells.obs["true_phase"], 3, labels=["G1", "S", "G2M"])
    ff.tl.velocity(cells, cluster_key="phase", lineage="G1 -> S -> G2M", threads=1, progress=False)
    direction = cells.uns["direction"]
    steps = sorted(direction["transitions"][["from", "to", "verdict"]].agg(" ".join, axis=1))
    assert (direction["verdict"], steps) == ("supported", ["G1 S supported", "G2M G1 supported", "S G2M supported"])
    assert cells.obs["time"].corr(cells.obs["true_time"], "spearman") > 0.97
    ff.tl.uncertainty(cells, data_type="droplet", top_genes=20, threads=1)
    assert cells.obs["uncertainty"].notna().all()


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_ring_does_not_swallow_the_lineage_beside_it(found, seed):
    cells = fork(seed)
    direction = found(trees.dividing(cells, cells.obs["true_time"].to_numpy() < 1.5, 250, seed)).uns["direction"]
    assert (direction["roots"], sorted(direction["ends"])) == (["ab"], ["cd", "ef"])


@pytest.mark.parametrize(("blur", "seed"), [(0, 0), (0.15, 1), (0.3, 0)])
def test_time_points_of_dividing_cells_are_not_laid_over_one_another(blur, seed):
    with pytest.warns(UserWarning, match="confounded"):
        obs = ff.tl.velocity(trees.dividing_in_time_points(120, blur, seed), threads=1, copy=True).obs
    assert obs["time"].corr(obs["true_time"], "spearman") > 0.95
    assert phase_agreement(obs) > 0.8
