"""The skeleton, its start and the verdict, on planted shapes and on real cells."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fateflow as ff
from benchmarks import cuts, scoring, trees
from benchmarks.controls import beside_resting_types, resting_gradient, resting_tissue, with_layers_swapped, without_lag
from fateflow.core.counts import LAYERS
from fateflow.core.dataset import checked_dataset
from fateflow.core.progress import Quiet
from fateflow.lineage.lag import summed_z
from fateflow.lineage.problem import FitProblem
from fateflow.settings.fit import FitSettings
from fateflow.simulate.counts import simulate_counts


def steps_of(direction, verdict=None):
    table = direction["transitions"]
    return {(a, b) for a, b, own in table[["from", "to", "verdict"]].to_numpy() if verdict in (None, own)}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("shape", trees.SHAPES)
def test_each_planted_shape_is_found_with_its_starts_and_ends(direction, shape, seed):
    paths = trees.SHAPES[shape]
    found = direction(
        trees.planted(paths, seed, genes=600, cells=100, changing=0.2, dispersion=10, depth=0.5, uneven=0.3)
    )
    table = found["stretches"]
    assert found["verdict"] == "supported"
    assert sorted(table["name"][table["is_end"]]) == sorted({path[-2:] for path in paths})
    assert table["from_node"][table["is_start"]].nunique() == len({path[0] for path in paths})
    assert set(found["roots"]) <= {path[:2] for path in paths}
    assert table["group"].nunique() == 1 + (shape == "two lineages")
    assert not found["cycle"]


def test_an_end_is_not_named_after_its_sisters_strays_at_its_tip(direction):
    cells = trees.planted(trees.SHAPES["fork"], cells=200)
    obs = cells.obs
    obs.loc[(obs["clusters"] == "cd") & (obs["true_time"] > 2.55), "clusters"] = "ef"
    assert sorted(direction(cells)["ends"]) == ["cd", "ef"]


def test_a_short_last_or_first_stage_names_its_tip(direction):
    cells = trees.planted(["abcde", "abcfg"])
    obs = cells.obs
    obs.loc[(obs["clusters"] == "de") & (obs["true_time"] > 3.8), "clusters"] = "mature"
    obs.loc[obs["true_time"] < 0.2, "clusters"] = "stem"
    table = direction(cells)["stretches"]
    assert sorted(table["name"][table["is_end"]]) == ["fg", "mature"]
    assert table["name"][table["is_start"]].item().startswith("stem to")


def test_two_clusters_that_share_a_stage_both_lead_on(direction, line):
    line.obs.loc[(line.obs["clusters"] == "bc") & (np.arange(line.n_obs) % 2 == 0), "clusters"] = "twin"
    assert steps_of(direction(line)) == {("ab", "bc"), ("ab", "twin"), ("bc", "cd"), ("twin", "cd")}


@pytest.mark.parametrize("seed", [1, 3])
def test_a_cluster_that_lies_mostly_before_the_fork_does_not_lead_to_its_sister(direction, seed):
    cells = trees.planted(trees.SHAPES["two forks"], seed, cells=100, changing=0.5, dispersion=5, depth=0.5, uneven=0.8)
    assert steps_of(direction(cells)) == set(scoring.true_transitions(cells))


def test_a_small_stage_beside_a_crowded_start_keeps_its_step_onwards(direction, pancreas):
    assert {("Ductal", "Ngn3 low EP"), ("Ngn3 low EP", "Ngn3 high EP")} <= steps_of(direction(pancreas))


@pytest.mark.parametrize(("shape", "seed"), [("two forks", 14), ("four fates", 7), ("three fates", 13)])
def test_a_fate_that_barely_stands_out_of_the_noise_is_found(direction, shape, seed):
    paths = trees.SHAPES[shape]
    assert sorted(direction(trees.rough(paths, seed))["ends"]) == [path[-2:] for path in paths]


@pytest.mark.parametrize("seed", [3, 4])
def test_noise_does_not_join_two_lineages(direction, seed):
    cells = trees.planted(["abcd", "efgh"], seed, 150, 200, depth=0.15, changing=0.5, dispersion=5, uneven=0.5)
    assert direction(cells)["stretches"]["group"].nunique() == 2


def test_labels_only_name_things(found):
    cells = trees.planted(trees.SHAPES["fork"])
    named, unnamed = found(cells), found(cells, cluster_key="none")
    cells.obs["clusters"] = np.random.default_rng(0).choice(["x", "y", ""], cells.n_obs)
    for other in (unnamed, found(cells)):
        pd.testing.assert_frame_equal(other.obs[["stretch", "direction"]], named.obs[["stretch", "direction"]])
        assert other.uns["direction"]["z"] == named.uns["direction"]["z"]
    assert steps_of(named.uns["direction"]) == set(scoring.true_transitions(cells))
    assert (unnamed.obs["true_time"].groupby(unnamed.obs["fit_clusters"], observed=True).std() < 0.4).all()


def test_swapping_the_layers_turns_the_line_round(direction, line):
    forwards, backwards = direction(line), direction(with_layers_swapped(line))
    assert steps_of(forwards, "supported") == {("ab", "bc"), ("bc", "cd")}
    assert steps_of(backwards, "supported") == {("cd", "bc"), ("bc", "ab")}
    assert backwards["z"] == pytest.approx(forwards["z"], rel=0.01)
    assert (forwards["transitions"]["count_for"] > 4 * forwards["transitions"]["count_against"]).all()
    assert any("nuclei" in caveat for caveat in backwards["caveats"])


def test_a_branch_with_no_lag_is_not_vouched_for_by_the_others(found):
    cells = trees.planted(trees.SHAPES["fork"], genes=400)
    still = cells.obs["clusters"].isin(["be", "ef"]).to_numpy()
    unspliced, total = (sum(cells.layers[name] for name in names).toarray() for names in (LAYERS[:1], LAYERS))
    unspliced[still] = np.random.default_rng(0).binomial(total[still], unspliced[~still].sum(0) / total[~still].sum(0))
    cells.layers.update(unspliced=unspliced, spliced=total - unspliced)
    obs = found(cells).obs
    assert set(obs["direction"][obs["clusters"] == "cd"]) == {"supported"}
    assert set(obs["direction"][obs["clusters"] == "ef"]) == {"no_evidence"}


def test_few_redraws_with_no_lag_seem_to_have_a_direction(direction):
    cells = trees.planted(trees.SHAPES["fork"], cells=60, genes=150)
    found = [direction(without_lag(cells, seed)) for seed in range(20)]
    assert sum(each["verdict"] == "no_evidence" for each in found) >= 19
    quiet = next(each for each in found if each["verdict"] == "no_evidence")
    assert "guess" in quiet["message"]
    assert not steps_of(quiet, "supported")
    assert (quiet["transitions"]["z"] <= quiet["threshold_z"]).all()


@pytest.mark.parametrize(("difference", "groups"), [(0.12, 1), (1, 3)], ids=["touching", "apart"])
def test_resting_cell_types_are_no_evidence(direction, difference, groups):
    found = direction(resting_tissue(0, difference))
    assert (found["verdict"], found["stretches"]["group"].nunique()) == ("no_evidence", groups)


@pytest.mark.parametrize("seed", range(3))
def test_a_gradient_in_the_capture_of_introns_is_no_evidence(direction, seed):
    assert direction(resting_gradient(seed))["verdict"] == "no_evidence"


@pytest.mark.parametrize("seed", [1000, 1005])
def test_a_hormone_that_takes_over_the_counts_hides_little_of_the_lag(direction, seed):
    cells = trees.rough(["abcd"], seed)
    plain, (unspliced, spliced) = direction(cells), (cells.layers[name].toarray() for name in LAYERS)
    spliced[:, 0] = spliced.sum(1) * 3 / (1 + np.exp(6 * (2 - cells.obs["true_time"])))
    unspliced[:, 0] = np.random.default_rng(0).poisson(0.003 * spliced[:, 0])
    cells.layers.update(unspliced=unspliced, spliced=spliced)
    assert direction(cells)["z"] > 0.8 * plain["z"]


@pytest.mark.parametrize("start", ["ab", "cd"])
def test_with_no_lag_the_start_is_guessed_where_cells_divide(direction, line, start):
    cells = without_lag(line, 0)
    here = (cells.obs["clusters"] == start).to_numpy()
    spliced = cells.layers["spliced"].toarray()
    spliced[:, 0] = np.random.default_rng(0).poisson(np.where(here, 3, 0.1))
    cells.layers["spliced"], cells.var_names = spliced, ["Mki67", *cells.var_names[1:]]
    found = direction(cells)
    assert (found["verdict"], found["roots"]) == ("no_evidence", [start])
    assert "a guess, from where the cells divide" in found["message"]


def test_islands_and_nearly_empty_cells_are_on_no_lineage_and_are_not_time_zero(line):
    island = trees.planted(["xy"], seed=5)[:10].copy()
    island.obs_names += "x"
    cells = anndata.concat([line, island])
    thinned = np.isin(np.arange(400), range(200, 215))
    cells = cuts.thinner(cells, np.where(thinned, 0.015, 1)[:, None], 0)
    with pytest.warns(UserWarning, match="25 cells lie on no lineage"):
        ff.tl.velocity(cells, threads=1)
    off = cells.obs["stretch"].isna().to_numpy()
    np.testing.assert_array_equal(off, thinned | (cells.obs["clusters"] == "xy"))
    assert cells.uns["direction"]["roots"] == ["ab"]
    assert cells.obs["time"][off].min() > cells.obs["time"][cells.obs["clusters"] == "ab"].median()


@pytest.mark.filterwarnings("ignore:One cell is an outlier")
@pytest.mark.parametrize("types", [4, 12])
def test_resting_types_beside_a_lineage_stand_still_and_take_none_of_its_modules(types, monkeypatch):
    monkeypatch.setattr("fateflow.lineage.budget.MOST_MODULES", 12)  # So that few types are more than it holds.
    alone = trees.planted(trees.SHAPES["fork"], cells=80, changing=0.5, dispersion=10)
    cells = beside_resting_types(alone, types, cells=40, seed=0)
    for each in (alone, cells):
        ff.tl.velocity(each, threads=1, subset=True)
    is_resting, speed = cells.obs["true_time"].isna(), np.abs(cells.layers["velocity"]).mean(1)
    assert not speed[is_resting & cells.obs["stretch"].notna()].any()
    assert len(cells.uns["modules"]) - types >= len(alone.uns["modules"]) - 1
    assert cells.obs["time"].corr(cells.obs["true_time"], "spearman") > 0.97
    assert set(cells.obs["direction"][is_resting].dropna()) == {"no_evidence"}
    assert cells.obs["time"][is_resting].min() > cells.obs["time"][~is_resting].quantile(0.02)


def test_a_resting_type_is_one_cluster_of_ours_and_neither_a_start_nor_an_end(found):
    cells = beside_resting_types(trees.planted(trees.SHAPES["fork"], cells=80, changing=0.5), 4, cells=40, seed=0)
    named, obs = found(cells).uns["direction"], found(cells, cluster_key="none").obs
    assert (named["roots"], sorted(named["ends"])) == (["ab"], ["cd", "ef"])
    assert sorted(named["stretches"].query("is_resting")["name"]) == [f"type{at}" for at in range(4)]
    assert "the whole lineage. 4 groups of cells lie apart" in named["message"]
    assert obs["fit_clusters"][obs["true_time"].isna()].nunique() == 4


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_faint_second_lineage_is_not_taken_to_rest(direction, seed):
    found = direction(trees.planted(["abcd", "efg"], seed, cells=60, changing=0.3, depth=0.15, dispersion=10))
    assert not found["stretches"]["is_resting"].any()
    assert len({"ef", "fg"} & set(found["ends"])) == 1


def test_forty_other_types_neither_join_the_pancreas_nor_hide_its_fates(found, pancreas):
    cells = found(beside_resting_types(pancreas, 40, cells=60, seed=0, spread=0.35))
    table, is_own = cells.uns["direction"]["stretches"], cells.obs_names.isin(pancreas.obs_names)
    assert table["group"].nunique() == 41
    assert set(table.query("group == 0 and is_end")["name"]) == set(cuts.FATES)
    assert not (cells.obs["direction"][~is_own] == "supported").any()
    assert set(table["name"][table["is_end"]]) == set(cuts.FATES)  # The types are slight beside it.


def test_short_groups_get_few_clusters_of_ours(found):
    fork = trees.planted(trees.SHAPES["fork"], cells=80, changing=0.5)
    obs = found(beside_resting_types(fork, 16, cells=80, seed=0, spread=0.6), cluster_key="none").obs
    assert obs["fit_clusters"].nunique() < 70  # Uncertainty takes at most 100.
    assert obs["fit_clusters"][obs["true_time"].notna()].nunique() >= 3


def test_types_that_differ_within_themselves_take_none_of_a_lineages_modules(monkeypatch):
    monkeypatch.setattr("fateflow.lineage.budget.MOST_MODULES", 12)
    alone = trees.planted(trees.SHAPES["fork"], cells=80, changing=0.5, dispersion=10)
    cells = beside_resting_types(alone, 6, cells=80, seed=0, spread=0.8)
    for each in (alone, cells):
        ff.tl.velocity(each, threads=1)
    assert not cells.uns["direction"]["stretches"]["is_resting"].any()
    of_lineage = np.flatnonzero(cells.uns["modules"]["follows"] < 0)[1]
    assert of_lineage >= len(alone.uns["modules"]) - 1


@pytest.mark.parametrize("genes", [100, 2000])
def test_a_lean_as_small_as_rounding_is_no_evidence(genes):
    assert summed_z(np.full(genes, 1e-4)) < 0.5
    assert summed_z(np.random.default_rng(0).normal(size=(2000, genes))).std() == pytest.approx(1, abs=0.04)


def test_a_large_resting_type_is_one_stretch_however_its_noise_forks(direction):
    cells = beside_resting_types(trees.planted(trees.SHAPES["fork"], cells=80, changing=0.5), 3, cells=300, seed=1)
    assert sorted(direction(cells)["stretches"].query("is_resting")["name"]) == ["type0", "type1", "type2"]


def test_a_root_among_resting_cells_is_said_to_start_nothing():
    cells = beside_resting_types(trees.planted(trees.SHAPES["fork"], cells=80, changing=0.5), 2, cells=40, seed=0)
    with pytest.warns(UserWarning, match="No lineage starts at 'type1'"):
        named = ff.tl.lineage(cells, root="type1", copy=True).uns["direction"]
    assert (named["roots"], sorted(named["ends"]), list(named["oriented_by"])) == (["ab"], ["cd", "ef"], ["counts"])


def test_the_way_out_of_a_ring_is_listed_once(direction):
    table = direction(trees.planted(trees.CYCLES["loop with an exit"], cells=80, changing=0.5))["transitions"]
    assert (table[["from", "to"]].to_numpy().tolist()).count(["ab", "ae"]) == 1


@pytest.mark.parametrize("seed", [0, 8])
def test_brain_cells_among_the_pancreas_are_no_fate_of_it(found, pancreas, data, seed):
    brain = anndata.read_h5ad(data / "velocity/dentate_gyrus_100.h5ad")
    own = pancreas[np.random.default_rng(seed).permutation(pancreas.n_obs)]
    cells = found(anndata.concat([own, brain]))
    joined = cells.uns["direction"]["stretches"].query("group == 0")["stretch"].astype(str)
    assert not cells.obs["stretch"][brain.obs_names].isin(joined).any()
    assert cells.obs["stretch"][own.obs_names].isin(joined).mean() > 0.99


def test_a_stage_with_no_cells_does_not_part_a_lineage(direction, data):
    found = direction(anndata.read_h5ad(data / "lineage/sim_dyngen_tree.h5ad"))
    assert (found["verdict"], found["roots"]) == ("supported", ["sA_sB"])
    assert found["stretches"]["group"].nunique() == 1


@pytest.mark.parametrize("clusters", [["Ngn3 high EP", "Pre-endocrine"], ["Pre-endocrine", "Alpha", "Beta"]], ids=str)
def test_a_stage_that_names_a_twig_keeps_its_steps_onwards(direction, pancreas, clusters):
    found = direction(part := cuts.only(pancreas, clusters))
    assert (found["verdict"], found["roots"]) == ("supported", clusters[:1])
    assert steps_of(found) == set(scoring.true_transitions(part))


def test_islands_hardly_raise_the_z_that_a_lineage_needs():
    def needed(cells):
        dataset = checked_dataset(cells, "The cells", None, Quiet())
        return FitProblem.checked(dataset, FitSettings(), Quiet()).course().lineages[0].evidence.threshold

    alone = trees.planted(["abcd"], genes=100, cells=60, depth=2)
    assert needed(alone) < needed(beside_resting_types(alone, 20, cells=30, seed=0)) < needed(alone) + 0.3


def test_a_void_in_a_line_is_bridged(direction, line):
    found = direction(line[np.r_[0:150, 230:390]])
    assert (found["roots"], found["ends"], len(found["stretches"])) == (["ab"], ["cd"], 1)


@pytest.mark.parametrize("course", [False, True], ids=["dealt at random", "time points"])
def test_samples_make_no_lineages_of_their_own_and_time_points_keep_their_order(course):
    cells = trees.planted(["abcd"], genes=400, cells=200, changing=0.3, depth=0.6)
    rng = np.random.default_rng(0)
    day = np.digitize(cells.obs["true_time"] + rng.normal(0, 0.15, 600), [1, 2])
    cells = cuts.in_samples(cells, day if course else rng.integers(3, size=600), 0.4, seed=0)
    cells.obs["batch"] = cells.obs.pop("sample")
    with pytest.warns(UserWarning, match="confounded") if course else np.errstate():
        ff.tl.velocity(cells, threads=1)
    assert (len(cells.uns["direction"]["stretches"]), cells.uns["direction"]["verdict"]) == (1, "supported")
    assert cells.obs["time"].corr(cells.obs["true_time"], "spearman") > 0.97


@pytest.mark.parametrize(("shape", "seed"), [("line", 18), ("fork", 3), ("fork", 12)])
def test_samples_of_one_shape_are_laid_over_one_another_however_far_apart(direction, shape, seed):
    cells = cuts.two_samples(trees.rough(trees.SHAPES[shape], 9000 + seed), seed, sd=1)
    ends = direction(cells)["stretches"].query("is_end")["name"]
    assert sorted(ends) == [path[-2:] for path in trees.SHAPES[shape]]


def test_samples_that_share_no_cells_are_not_laid_over_one_another(direction):
    apart = trees.planted(trees.SHAPES["two lineages"])
    apart.obs["sample"] = apart.obs["clusters"] < "e"
    assert direction(apart)["stretches"]["group"].nunique() == 2
    stages = trees.planted(["abcd"], genes=400, cells=200, changing=0.3, depth=0.6)
    stages = stages[stages.obs["true_time"] % 1 > 0.75].copy()
    stages.obs["sample"], stages.obs["day"] = stages.obs["clusters"], stages.obs["true_time"] // 1
    assert steps_of(direction(stages, time_key="day")) == {("ab", "bc"), ("bc", "cd")}


@pytest.mark.parametrize(("seed", "samples"), [(0, 2), (1, 2), (5, 3)])
def test_time_points_that_only_touch_stay_in_a_row(direction, seed, samples):
    cells = simulate_counts(400, 100, seed)
    cells.obs["sample"] = pd.cut(cells.obs["true_time"], samples, labels=False)
    found = direction(cells)
    assert (found["roots"], found["ends"], found["cycle"]) == (["stage1"], ["stage5"], [])


def test_samples_that_differ_in_each_genes_unspliced_share_fake_no_lag(direction, line):
    cells, rng = without_lag(line, 1), np.random.default_rng(0)
    cells.obs["sample"] = np.where(cells.obs["clusters"] == "bc", "middle", "ends")
    total = (cells.layers["spliced"] + cells.layers["unspliced"]).toarray()
    rising = total[-130:].sum(0) > total[:130].sum(0)
    share = np.where((cells.obs["sample"] == "middle").to_numpy()[:, None], np.where(rising, 0.45, 0.05), 0.2)
    cells.layers["unspliced"] = sparse.csr_matrix(rng.binomial(total, share))
    cells.layers["spliced"] = sparse.csr_matrix(total) - cells.layers["unspliced"]
    assert direction(cells)["verdict"] == "no_evidence"


def test_the_users_embedding_gives_the_lineage_and_the_neighbours(line):
    """It parts the line in two, which the counts would not."""
    time, rng = line.obs["true_time"].to_numpy(), np.random.default_rng(0)
    places = np.column_stack([time % 1.5, 9 * (time >= 1.5)]) + rng.normal(0, 0.01, (390, 2))
    line.obsm["mine"] = pd.DataFrame(places, line.obs_names, ["x", "y"])
    ff.tl.velocity(line, use_rep="mine", threads=1)
    assert line.uns["direction"]["stretches"]["group"].nunique() == 2
    rows, columns = line.obsp["distances"].nonzero()
    assert ((time[rows] >= 1.5) == (time[columns] >= 1.5)).all()


def test_components_that_keep_the_samples_apart_do_not_give_the_neighbours(line):
    cells = cuts.two_samples(line, 0)
    cells.obsm["X_pca"] = np.column_stack([cells.obs["true_time"], 9 * cells.obs["sample"].cat.codes])
    with pytest.warns(UserWarning, match="keeps the samples apart"):
        ff.tl.velocity(cells, threads=1)
    rows, columns = cells.obsp["distances"].nonzero()
    assert (cells.obs["sample"].to_numpy()[rows] != cells.obs["sample"].to_numpy()[columns]).mean() > 0.3


def test_without_branches_the_fates_lie_one_after_another():
    cells = ff.tl.velocity(trees.planted(trees.SHAPES["fork"], cells=60), no_branches=True, threads=1, copy=True)
    spans = cells.obs.groupby("clusters", observed=True)["time"].quantile([0.1, 0.9]).unstack()
    assert spans.loc[["cd", "ef"], 0.1].max() > spans.loc[["cd", "ef"], 0.9].min()


@pytest.mark.parametrize("cut", ["whole", "1,000 cells", "a quarter of the counts", "two samples"])
def test_the_pancreas_runs_from_its_ducts_to_its_endocrine_fates(direction, pancreas, cut):
    make = {"1,000 cells": lambda: cuts.fewer(pancreas, 1000, 7), "two samples": lambda: cuts.two_samples(pancreas, 7)}
    make |= {"whole": lambda: pancreas, "a quarter of the counts": lambda: cuts.thinner(pancreas, 0.25, 7)}
    found = direction(make[cut]())
    assert (found["verdict"], found["roots"]) == ("supported", ["Ductal"])
    assert {"Alpha", "Beta", "Delta"} <= set(found["ends"]) <= set(cuts.FATES)


@pytest.mark.parametrize("name", ["velocity/kidney_184", "lineage/kidney_3_samples", "lineage/cortex_gaba"])
def test_tissues_at_rest_are_no_evidence(direction, data, name):
    found = direction(anndata.read_h5ad(data / f"{name}.h5ad"))
    assert (found["verdict"], found["cycle"]) == ("no_evidence", [])


@pytest.mark.parametrize(
    "name",
    [
        *(f"velocity/sim_{name}" for name in ("dyngen_bifurcating", "gorin_trifurcating", "sergio_bifurcating")),
        *("velocity/sim_velosim_3_fates", "velocity/sim_sergio_linear", "lineage/sim_dyngen_converging"),
    ],
)
def test_independent_simulations_get_their_true_starts_and_ends(direction, data, name):
    cells = anndata.read_h5ad(data / f"{name}.h5ad")
    sources, targets = map(set, zip(*scoring.true_transitions(cells), strict=True))
    found = direction(cells)
    assert (found["verdict"], found["cycle"]) == ("supported", [])
    assert (set(found["roots"]), set(found["ends"])) == (sources - targets, targets - sources)


def test_a_ball_of_noise_has_no_branches(found):
    rng = np.random.default_rng(0)
    levels = rng.lognormal(-1.5, 2, 2000)
    layers = {name: rng.poisson(levels, (2000, 2000)).astype(np.int32) for name in LAYERS}
    direction = found(anndata.AnnData(layers["spliced"], layers=layers)).uns["direction"]
    assert direction["verdict"] == "no_evidence"
    assert len(direction["stretches"]) == 1


@pytest.mark.parametrize("seed", [102, 103])
def test_fates_that_share_their_genes_with_the_trunk_are_all_kept(direction, seed):
    found = direction(simulate_counts(3000, 500, seed, fates=[4, 3, 2, 1]))
    assert (found["roots"], sorted(found["ends"])) == (["stage1"], ["fate1", "fate2", "fate3", "fate4"])


@pytest.mark.parametrize(("seed", "fates"), [(0, 2), (1, 2), (1, 3), (11, 3), (20, 2)])
def test_sparse_fates_that_curl_back_are_followed_to_their_ends(direction, seed, fates):
    found = direction(simulate_counts(400, 80, seed, fates=fates))
    assert found["stretches"][["is_start", "is_end"]].sum().tolist() == [1, fates]
    assert (found["roots"], len(set(found["ends"]))) == (["stage1"], fates)


def test_an_end_with_no_labels_is_not_named_after_a_few_strays(direction):
    cells = trees.planted(trees.SHAPES["fork"])
    labels = cells.obs["clusters"]
    cells.obs["clusters"] = labels.mask(labels.isin(["be", "ef"]))
    cells.obs.loc[labels.index[labels == "ef"][-3:], "clusters"] = "cd"
    assert sorted(direction(cells)["ends"]) == ["cd", "unlabelled"]


def test_an_island_of_one_cluster_is_no_root(direction, line):
    island = trees.planted(["xy"], seed=5, cells=400)[:40].copy()
    island.obs_names = "island" + island.obs_names
    found = direction(anndata.concat([line, island]))
    assert found["stretches"]["group"].nunique() == 2
    assert found["roots"] == ["ab"]
