"""Fates and transitions on skeletons whose walk is known."""

import warnings

import cellrank
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib import pyplot
from matplotlib.colors import to_rgba
from scipy import sparse, special

import fateflow as ff
from fateflow.core.fit_view import FitView
from fateflow.errors import InputError
from fateflow.flow import fates
from fateflow.flow.lineages import Lineages
from fateflow.flow.skeleton import Skeleton
from fateflow.flow.transitions import transition_table
from fateflow.pl.colours import INK
from fateflow.pl.streams import FADED

LEFT = "left, early"
# The name, group, first node and last node of each stretch.
FORK = [("stem", 0, 0, 1), (LEFT, 0, 1, 2), ("right", 0, 1, 3)]
APART = [*FORK, ("other start", 1, 4, 5), ("other end", 1, 5, 6)]
MERGE = [("one", 0, 0, 2), ("two", 0, 1, 2), ("both", 0, 2, 3)]


def planted_cells(stretches, length=40, outliers=0, strays=0.0, unsupported=(), first=0.7):
    """Rows of cells along which a walk drifts forwards. At a fork it takes the `first` branch so often.

    `strays` is the weight of a link from each cell to a random one of another group, or to an outlier.
    """
    table = pd.DataFrame(stretches, columns=["name", "group", "from_node", "to_node"])
    table["is_start"], table["is_end"] = ~table.from_node.isin(table.to_node), ~table.to_node.isin(table.from_node)
    table["stretch"], table["verdict"] = (
        10 + table.index,
        np.where(table.name.isin(unsupported), "no_evidence", "supported"),
    )
    stretch, place = np.divmod(np.arange(len(table) * length), length)
    stretch, place = np.r_[stretch, [-1] * outliers].astype(int), np.r_[place, [3 * length] * outliers]
    group, rng = np.append(table.group, -1)[stretch], np.random.default_rng(0)
    walk = sparse.lil_matrix((len(stretch),) * 2, dtype=np.float32)
    for cell in range(len(table) * length):
        walk[cell, cell - (place[cell] > 0)] += 0.3
        following = table.index[table.from_node == table.to_node[stretch[cell]]] if place[cell] == length - 1 else ()
        for branch, share in zip(following, [first, 1 - first] if len(following) > 1 else [1], strict=False):
            walk[cell, branch * length] = 0.7 * share
        if not len(following):
            walk[cell, cell + (place[cell] < length - 1)] += 0.7
    for cell in range(len(stretch)) if strays else ():
        walk[cell, rng.choice(np.flatnonzero(group != group[cell]))] += strays
    time = np.append(~table.is_start, 0)[stretch] + place / length
    obs = {
        "time": time,
        "clusters": pd.Categorical.from_codes(stretch, table.name),
        "stretch": pd.Categorical.from_codes(stretch, table.stretch.astype(str)),
    }
    points = np.column_stack([time, stretch + rng.uniform(0, 1e-3, len(time))])
    drawn = {"velocity_params": {"embeddings": ["umap"]}}
    return AnnData(
        obs=pd.DataFrame(obs).rename(index=str),
        obsm={"X_pca": points, "X_umap": points, "velocity_umap": np.tile([1.0, 0], (len(time), 1))},
        obsp={"velocity_transitions": walk.tocsr()},
        uns={"fit": {"cluster_key": "clusters"}, "direction": {"verdict": "supported", "stretches": table}} | drawn,
    )


def chances(cells):
    return pd.DataFrame(cells.obsm["fate_probabilities"], cells.obs["clusters"], cells.uns["terminal_states"])


def of_the_walk(cells):
    skeleton, obs = Skeleton.of(FitView(cells)), cells.obs
    walk, terminal = cells.obsp["velocity_transitions"], obs["terminal_state"].array
    return fates.walks_chances(walk, terminal, skeleton, obs["time"].to_numpy(), cells.obsm["X_pca"])


@pytest.mark.parametrize(("length", "pools"), [(12, 2000), (300, 100)])
@pytest.mark.parametrize("ends", [(), [LEFT, "right"]])
def test_a_walk_splits_at_the_fork_and_ends_in_the_branches(length, pools, ends, monkeypatch):
    monkeypatch.setattr(fates, "MOST_POOLS", pools)
    ff.tl.fates(cells := planted_cells(FORK, length), end_states=ends)
    assert cells.uns["terminal_states"] == [LEFT, "right"]
    np.testing.assert_allclose(of_the_walk(cells)[:, 0], np.repeat([0.7, 1, 0], length), atol=0.01)
    assert (np.arange(3 * length)[cells.obs["terminal_state"].notna()] % length >= 0.75 * length).all()


def test_the_chances_are_cellranks_on_a_tangled_walk_but_for_a_weight():
    cells = planted_cells([("stem", 0, 0, 1), ("a", 0, 1, 2), ("b", 0, 1, 3)])
    walk = cells.obsp["velocity_transitions"] + 0.1 * sparse.random(120, 120, 0.05, random_state=0)
    cells.obsp["velocity_transitions"] = walk = sparse.csr_matrix(walk / walk.sum(1))
    ff.tl.fates(cells)
    estimator = cellrank.estimators.GPCCA(cellrank.kernels.PrecomputedKernel(walk, adata=AnnData(np.zeros((120, 1)))))
    estimator.set_terminal_states(cells.obs["term_states_fwd"])
    estimator.compute_fate_probabilities(solver="direct", use_petsc=False, show_progress_bar=False)
    ours = cellrank.Lineage.from_adata(cells, backward=False)
    assert np.ptp(ours["a"].X[:40]) > 0.05
    theirs = estimator.fate_probabilities[["a", "b"]].X
    np.testing.assert_allclose(of_the_walk(cells), theirs, atol=1e-3)
    assert np.ptp(special.logit(ours["a"].X[:40, 0]) - special.logit(theirs[:40, 0])) < 0.01
    np.testing.assert_allclose(ours[["a", "b"]].X[40:], theirs[40:], atol=1e-3)


@pytest.mark.parametrize("first", [0.7, 1e-4, 0])
def test_the_trunk_splits_as_the_cells_on_the_ends_do_however_thin_the_way_there(first):
    cells = planted_cells(FORK, first=first)[:100].copy()
    ff.tl.fates(cells)
    np.testing.assert_allclose(chances(cells)[LEFT][:80], np.repeat([2 / 3, 1], 40), atol=0.05)
    assert chances(cells)["right"][85:].min() > 0.98


def test_the_weight_of_a_thin_way_draws_no_cells_from_its_sister():
    cells = planted_cells(FORK, first=1e-3)
    walk = cells.obsp["velocity_transitions"].tolil()
    walk[100, 60] = 0.02
    cells.obsp["velocity_transitions"] = walk.tocsr()
    ff.tl.fates(cells)
    assert chances(cells).loc["stem", LEFT].mean() == pytest.approx(0.5, abs=0.01)
    assert 0.01 < chances(cells).loc["right", LEFT].max() < 0.1


def test_a_state_on_the_way_to_another_leaves_other_forks_weighted():
    cells = planted_cells(APART)
    cells.obs["clusters"] = np.repeat(["stem", LEFT, "right", "first", "middle", "last"], [40, 40, 40, 40, 20, 20])
    ff.tl.fates(cells, end_states=[LEFT, "right", "middle", "last"])
    np.testing.assert_allclose(chances(cells).loc["stem"].mean(), [0.5, 0.5, 0, 0], atol=0.01)
    np.testing.assert_allclose(chances(cells).loc["first", "middle"], 1, atol=0.01)


def test_each_of_two_forks_splits_as_its_own_fates_do():
    cells = planted_cells([*FORK, ("near", 0, 3, 4), ("far", 0, 3, 5)], first=0.9)
    ff.tl.fates(cells)
    np.testing.assert_allclose(chances(cells).loc["stem"].mean(), 1 / 3, atol=0.03)
    np.testing.assert_allclose(chances(cells).loc["right"].mean(), [0, 0.5, 0.5], atol=0.03)


def test_a_fate_with_no_fork_before_it_keeps_its_cells():
    cells = planted_cells([*FORK, ("other way", 0, 0, 9)])
    walk = cells.obsp["velocity_transitions"].tolil()
    walk[0, 120] = walk[120, 0] = 0.01
    cells.obsp["velocity_transitions"] = walk.tocsr()
    ff.tl.fates(cells)
    assert chances(cells).loc["other way", "other way"].min() > 0.95


def test_stray_links_give_no_fate_in_another_lineage_and_outliers_get_none():
    with warnings.catch_warnings(action="error"):
        ff.tl.fates(cells := planted_cells(APART, outliers=5, strays=0.5))
    found = chances(cells)
    assert list(found) == [LEFT, "right", "other end"]
    np.testing.assert_allclose(of_the_walk(cells)[:40], np.tile([0.7, 0.3, 0], (40, 1)), atol=1e-3)
    np.testing.assert_allclose(found.loc["stem"], np.tile([0.5, 0.5, 0], (40, 1)), atol=1e-3)
    np.testing.assert_allclose(found.loc[["other start", "other end"]], np.tile([0, 0, 1], (80, 1)), atol=1e-6)
    assert not found[-5:].any(axis=None)
    assert cells.obs["terminal_state"][-5:].isna().all()


def test_cells_that_lead_to_no_named_end_get_no_fate_and_a_warning():
    with pytest.warns(UserWarning, match="120 cells get no fate.*'other start'"):
        ff.tl.fates(cells := planted_cells(APART, strays=0.5), end_states=LEFT)
    means = chances(cells)[LEFT].groupby("clusters", observed=True).mean()
    np.testing.assert_allclose(means, [1, 1, 0, 0, 0], atol=1e-6)


def test_cells_past_a_named_end_do_not_walk_back_to_it():
    cells = planted_cells([("all", 0, 0, 1)], 90)
    cells.obs["clusters"] = np.repeat(["early", "middle", "late"], 30)
    with pytest.warns(UserWarning, match="30 cells get no fate"):
        ff.tl.fates(cells, end_states="middle")
    np.testing.assert_allclose(chances(cells)["middle"], np.repeat([1, 1, 0], 30), atol=1e-6)


def test_a_start_is_never_a_fate_even_where_the_walk_is_stuck_in_it():
    cells = planted_cells(MERGE)
    walk = cells.obsp["velocity_transitions"].tolil()
    walk[39, 80] = 0
    cells.obsp["velocity_transitions"] = walk.tocsr()
    ff.tl.fates(cells)
    assert cells.uns["terminal_states"] == ["both"]
    np.testing.assert_allclose(chances(cells), 1, atol=1e-5)
    with pytest.raises(InputError, match="`end_states`: the fit starts in 'two'"):
        ff.tl.fates(cells, end_states="two")


def test_ends_with_one_label_stay_apart_and_ends_with_none_take_their_stretchs_name():
    cells = planted_cells([*FORK, ("third", 0, 1, 9)])
    cells.obs["clusters"] = np.repeat(["stem", "same", "same", ""], 40)
    ff.tl.fates(cells)
    assert cells.uns["terminal_states"] == ["same (1)", "same (2)", "third"]


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize(("kept", "states"), [([0, 1], 1), (range(3, 40, 4), 2)])
def test_a_branch_that_was_taken_out_is_no_fate_but_a_thinned_one_is(kept, states, renamed):
    cells = planted_cells(FORK)
    cells.uns["direction"]["stretches"]["cells"] = 40
    cells.obs.loc[["80", "81"], "clusters"] = LEFT  # Near the fork, the sisters mingle.
    if renamed:
        cells.obs["clusters"] = cells.obs["clusters"].cat.rename_categories(str.upper)
    cells = cells[np.r_[:80, 80 + np.array(kept)]].copy()
    with warnings.catch_warnings(record=True, action="always") as caught:
        ff.tl.fates(cells)
    assert any("'right' were taken out" in str(each.message) for each in caught) == (states == 1)
    assert [name.lower() for name in cells.uns["terminal_states"]] == [LEFT, "right"][:states]
    assert np.allclose(cells.obsm["fate_probabilities"].sum(1), 1, atol=1e-4)


def test_a_ring_has_no_fates():
    with pytest.raises(InputError, match="a cycle with no exit"):
        ff.tl.fates(planted_cells([("cycle", 0, 0, 0)]))


def test_novel_cells_of_a_projection_have_no_fate():
    cells = planted_cells(FORK)
    cells.obs["is_novel"] = np.arange(120) < 5
    assert chances(ff.tl.fates(cells, copy=True)).any(axis=1).all()  # The column may be left from an earlier one.
    cells.uns["projection"] = {}
    ff.tl.fates(cells)
    np.testing.assert_allclose(chances(cells).sum(axis=1), ~cells.obs["is_novel"], atol=1e-5)
    cells.obs["is_novel"] = True
    with pytest.raises(InputError, match="No cell lies on an end"):
        ff.tl.fates(cells)


def test_a_fate_has_the_name_that_the_verdict_gives_its_end():
    cells = planted_cells(FORK)
    cells.obs["clusters"] = (
        cells.obs["clusters"].cat.add_categories("other").mask(np.isin(range(120), range(112, 117)), "other")
    )
    assert ff.tl.fates(cells, copy=True).uns["terminal_states"] == [LEFT, "right"]
    cells.obs["clusters"] = cells.obs["clusters"].cat.rename_categories({LEFT: "renamed"})
    assert ff.tl.fates(cells, copy=True).uns["terminal_states"] == ["renamed", "right"]


def test_commitment_counts_only_the_fates_of_a_cells_own_lineage():
    ff.tl.fates(cells := planted_cells(APART, outliers=2, strays=0.1))
    expected = np.r_[np.repeat([0, 1, 1, 1, 1], 40), np.nan, np.nan]
    np.testing.assert_allclose(cells.obs["commitment"], expected, atol=2e-3)


def test_a_fit_with_no_skeleton_gets_one_from_its_modules():
    """Modules 0 to 1 to 2 and 3; 4 follows 0 and has no cells; 5 is a lineage of its own."""
    modules = pd.DataFrame({"follows": [-1, 0, 1, 1, 0, -1], "switch_on": [0.0, 1, 2, 2, 1, 0]})
    obs = pd.DataFrame({"time": [0.5, 1.5, 2.5, 2.5, 0.5], "lineage": list("01013")}, list("abcde"))
    obs["clusters"], steps = (
        obs.index,
        pd.DataFrame({"to": list("bcd"), "verdict": ["supported"] * 2 + ["no_evidence"]}),
    )
    direction = {"verdict": "supported", "transitions": steps}
    uns = {"fit": {"cluster_key": "clusters"}, "direction": direction, "modules": modules}
    skeleton = Skeleton.of(FitView(AnnData(obs=obs, uns=uns)))
    assert skeleton.stretch.tolist() == [0, 0, 1, 2, 3]
    assert skeleton.group.tolist() == [0, 0, 0, 0, 1]
    assert skeleton.stretches["is_end"].tolist() == [False, True, True, True]
    assert skeleton.reaches[0].tolist() == [True, True, True, False]
    assert skeleton.supported.tolist() == [True, True, True, False, False]


def test_arrows_and_fates_of_unsupported_stretches_are_marked():
    cells = planted_cells(FORK, outliers=3, unsupported=["right"])
    quiver = ff.pl.arrows(cells).collections[-1]
    is_pale = (quiver.get_facecolor() == to_rgba(FADED)).all(1)
    assert is_pale.sum() == 43
    assert set(np.rint(quiver.Y[is_pale])) == {2, -1}

    lines = ff.pl.streamlines(cells[:-3].copy()).collections[-1]
    height, colours = np.array([each[0, 1] for each in lines.get_segments()]), lines.to_rgba(lines.get_array())
    for rows, colour in ((height > 1.8, FADED), (height < 1.2, INK)):
        assert rows.any()
        assert np.allclose(colours[rows], to_rgba(colour), atol=0.01)

    ff.tl.fates(cells)
    assert ["guess" in axes.get_title("left") for axes in ff.pl.fates(cells).axes[1:3]] == [False, True]
    cells.uns["direction"]["verdict"] = "no_evidence"
    assert not Skeleton.of(FitView(cells)).supported.any()
    pyplot.close("all")


@pytest.mark.parametrize(
    ("verdict", "confident"),
    [("supported", [True, False, False]), ("no_evidence", [False] * 3), ("conflict", [False] * 3)],
)
def test_sister_fates_get_no_time_difference_and_only_a_supported_step_is_confident(verdict, confident):
    stage, place = np.divmod(np.arange(150), 50)
    time = (stage > 0) + place / 50 * np.where(stage == 2, 3, 1)
    lineages = Lineages(["left", "right"], np.array([[1, 1, 0], [1, 0, 1]], bool), stage)
    clusters = pd.Categorical.from_codes(stage, ["stem", LEFT, "right"])
    times = time + np.random.default_rng(0).normal(0, 0.01, (20, len(time)))
    fitted = pd.DataFrame({"from": "stem", "to": [LEFT, "right"], "verdict": ["supported", "no_evidence"]})
    table = transition_table(fitted, [(LEFT, "right")], clusters, times, lineages, verdict)
    np.testing.assert_allclose(table["duration"], [1, 2, np.nan], atol=0.03)
    assert table["same_lineage"].tolist() == [True, True, False]
    assert table["confident"].tolist() == confident
