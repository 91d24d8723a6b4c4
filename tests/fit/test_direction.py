"""The verdict, the roots and the transitions on planted shapes."""

import itertools

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks.controls import resting_tissue, with_layers_swapped, without_lag
from benchmarks.fits import FEW_STEPS, fit_here
from fateflow.lineage.direction import pair_order
from fateflow.lineage.direction.contacts import Clusters, Contacts
from fateflow.lineage.direction.lag import Lag
from fateflow.lineage.direction.lineage import Knowledge, find_lineage
from fateflow.lineage.direction.verdict import Evidence, judge
from fateflow.simulate.counts import simulate_counts


def planted(paths, seed=0, genes=250, cells=130):
    """Cells on their way between states, by an integration that shares nothing with the model.

    A path is a string of states. Transcription slides from each to the next, and the cells of that step form the
    cluster named after the two.
    """
    rng = np.random.default_rng(seed)
    level = {state: rng.gamma(1, 4, genes) + 0.1 for state in sorted(set("".join(paths)))}
    beta, gamma, steps = rng.uniform(1, 2, genes), rng.uniform(0.4, 0.8, genes), {}
    for path in paths:
        u, s = level[path[0]] / beta, level[path[0]] / gamma
        for a, b in itertools.pairwise(path):
            course = []
            for way in np.linspace(0, 1, cells):
                u, s = (
                    u + 5 / cells * (level[a] + way * (level[b] - level[a]) - beta * u),
                    s + 5 / cells * (beta * u - gamma * s),
                )
                course.append([u, s])
            steps[a + b] = course
    counts = rng.poisson(0.3 * np.concatenate(list(steps.values()))).astype(np.int32)
    obs = pd.DataFrame({"clusters": np.repeat(list(steps), cells)}, index=[f"cell{c}" for c in range(len(counts))])
    layers = {"unspliced": sparse.csr_matrix(counts[:, 0]), "spliced": sparse.csr_matrix(counts[:, 1])}
    return anndata.AnnData(layers["spliced"], obs=obs, layers=layers)


def quick(data, **options):
    return fit_here(data, max_steps=FEW_STEPS, **options)


def steps_of(direction, verdict="supported"):
    return {(row["from"], row["to"]) for row in direction["transitions"] if row["verdict"] == verdict}


@pytest.fixture(scope="module")
def line():
    return planted(["abcd"])


@pytest.fixture(scope="module")
def forwards(line):
    return quick(line).direction


def test_a_line_is_supported_with_its_genes_named(forwards):
    assert (forwards["verdict"], forwards["roots"], forwards["oriented_by"]) == ("supported", ["ab"], ["counts"])
    assert steps_of(forwards) == {("ab", "bc"), ("bc", "cd")}
    assert forwards["supported_share_of_cells"] == 1
    for row in forwards["transitions"]:
        assert row["count_for"] > 5 * row["count_against"]
        assert len(row["genes_for"]) == 10


def test_swapping_the_layers_reverses_each_score(line, forwards):
    swapped = quick(with_layers_swapped(line)).direction
    reversed_scores = {(row["to"], row["from"]): row["z"] for row in swapped["transitions"]}
    assert reversed_scores == pytest.approx(
        {(row["from"], row["to"]): row["z"] for row in forwards["transitions"]}, rel=0.01
    )
    assert any("nuclei" in caveat for caveat in swapped["caveats"])


def test_no_lag_is_no_evidence_even_with_a_root(line):
    fitted = quick(without_lag(line, 0), root="cd")
    assert (fitted.direction["verdict"], fitted.direction["oriented_by"]) == ("no_evidence", ["root"])
    assert steps_of(fitted.direction, "no_evidence") == {("cd", "bc"), ("bc", "ab")}
    assert fitted.cells.uns["direction"]["verdict"] == "no_evidence"


@pytest.mark.parametrize("difference", [0.12, 1], ids=["touching", "apart"])
def test_resting_cell_types_are_no_evidence(difference):
    direction = quick(resting_tissue(0, difference)).direction
    assert direction["verdict"] == "no_evidence"
    assert bool(direction["transitions"]) == (difference < 1)


def test_a_root_against_the_counts_is_a_conflict(line):
    direction = quick(line, root="cd").direction
    assert (direction["verdict"], direction["roots"]) == ("conflict", ["cd"])
    assert "against the root" in direction["message"]


@pytest.mark.parametrize(("days", "verdict"), [((2, 9, 10), "supported"), ((10, 9, 2), "conflict")])
def test_capture_times_orient_the_fit_and_are_checked(line, days, verdict):
    data = line.copy()
    data.obs["time"] = np.repeat([f"day {day}" for day in days], 130)
    fitted = quick(data, time_key="time")
    assert (fitted.direction["verdict"], fitted.direction["oriented_by"]) == (verdict, ["time_key"])
    assert ("against the capture times" in fitted.direction["message"]) == (verdict == "conflict")
    assert np.corrcoef(fitted.cells.obs["time"], np.repeat(days, 130))[0, 1] > 0.6
    assert fitted.cells.obs[fitted.cells.uns["fit"]["time_key"]].tolist() == data.obs["time"].tolist()


def test_a_fork_gives_each_fate_a_lineage_of_its_own():
    fitted = quick(planted(["abcd", "abef"]))
    assert steps_of(fitted.direction) == {("ab", "bc"), ("bc", "cd"), ("ab", "be"), ("be", "ef")}
    lineages = pd.crosstab(fitted.cells.obs["clusters"], fitted.cells.obs["lineage"], normalize="index")
    assert lineages.loc["cd"].idxmax() != lineages.loc["ef"].idxmax()
    assert lineages.loc[["cd", "ef"]].max(axis=1).min() > 0.95


def test_without_branches_the_fates_lie_one_after_another():
    fitted = quick(planted(["abcd", "abef"]), no_branches=True)
    assert fitted.summary["lineages"] == 1
    spans = fitted.cells.obs.groupby("clusters", observed=True)["time"].quantile([0.1, 0.9]).unstack()
    assert spans.loc[["cd", "ef"], 0.1].max() > spans.loc[["cd", "ef"], 0.9].min()


def judged(scores, roots=(), days=None, places=None):
    """The direction of clusters A, B, ... that touch with these scores, if the fit follows its start.

    Unless given `places`, the clusters are all equally far apart.
    """
    names = sorted(set("".join(scores)))
    clusters, lags = Clusters(names, np.repeat(np.arange(len(names)), 20)), {}
    for (a, b), z in scores.items():
        lags[names.index(a), names.index(b)] = lag = Lag(z, np.zeros(1))
        lags[names.index(b), names.index(a)] = lag.reversed()
    contacts = Contacts(dict.fromkeys(lags, 100.0), lags, threshold=3.3)
    known = Knowledge(tuple(map(names.index, roots)), None if days is None else np.repeat(days, 20))
    points = np.array(places or np.eye(len(names)))[clusters.label]
    lineage = find_lineage(None, points, clusters, contacts, known)
    return judge(
        Evidence(clusters, contacts, lineage, known), np.argsort(lineage.order)[clusters.label], np.array(["g"])
    )


@pytest.mark.parametrize("days", [None, (1, 1, 2)])
def test_two_origins_of_one_fate_are_both_roots(days):
    direction = judged({"AC": 7, "BC": 7}, days=days)
    assert (direction["verdict"], sorted(direction["roots"])) == ("supported", ["A", "B"])


@pytest.mark.parametrize(("z", "root"), [(5, "B"), (0.5, "A")])
def test_a_root_in_the_middle_needs_evidence_on_both_sides(z, root):
    assert judged({"BA": z, "BC": 5, "CD": 1})["roots"] == [root]


def test_a_wrong_root_is_a_conflict_even_if_the_tree_can_avoid_the_evidence():
    direction = judged({"AB": 7, "AC": 1.5, "BC": 0.5}, roots="B")
    assert direction["message"] == "The counts run from A to B (z = 7.0), against the root that was given."
    assert direction["verdict"] == "conflict"


def test_evidence_between_sister_fates_is_neither_a_transition_nor_a_conflict():
    direction = judged({"AB": 8, "AC": 8, "CB": 4})
    assert (direction["verdict"], direction["other_contacts"]) == ("supported", [{"from": "C", "to": "B", "z": 4}])


@pytest.mark.parametrize(("z", "days", "parent"), [(5, None, "B"), (2, None, "A"), (5, (1, 3, 2), "A")])
def test_a_stage_on_the_way_is_not_skipped_if_the_counts_lead_out_of_it(z, days, parent):
    direction = judged({"AB": 2, "BC": z, "AC": 8}, days=days, places=[(0, 0), (1, 0.3), (3, 0)])
    assert [row["from"] for row in direction["transitions"] if row["to"] == "C"] == [parent]


@pytest.mark.parametrize(
    ("z", "days", "place", "parent"),
    [(2, None, (1, 2), "A"), (2, None, (3, 1), "B"), (5, None, (1, 2), "B"), (2, (1, 2, 2, 3), (1, 2), "B")],
)
def test_a_fate_grows_out_of_its_sister_only_with_evidence_or_straight_on(z, days, place, parent):
    direction = judged({"AB": 8, "AC": 8, "BD": z, "AD": 1}, days=days, places=[(0, 0), (2, 0), (0, -2), place])
    assert [row["from"] for row in direction["transitions"] if row["to"] == "D"] == [parent]


def test_capture_times_that_order_nothing_get_no_credit():
    direction = judged({"AB": 1}, days=(1, 1))
    assert direction["oriented_by"] == ["counts"]
    assert "Do not read a direction" in direction["message"]


@pytest.mark.parametrize(("days", "verdict"), [((1, 2), "no_evidence"), ((2, 1), "conflict")])
def test_capture_times_are_checked_across_a_gap(line, days, verdict):
    data = line[np.r_[0:130, 240:390]].copy()
    data.obs["clusters"], data.obs["day"] = np.repeat(["early", "late"], [130, 150]), np.repeat(days, [130, 150])
    direction = quick(data, time_key="day").direction
    assert (direction["verdict"], direction["transitions"]) == (verdict, [])
    assert [(gap["from"], gap["to"]) for gap in direction["gaps"]] == [("early", "late")]


@pytest.mark.parametrize("misled", [False, True], ids=["bent path", "weak score that points backwards"])
def test_the_true_root_is_found_where_the_first_step_is_hard(misled, monkeypatch):
    if misled:
        monkeypatch.setattr(pair_order, "LEAST_SEPARATION", 2)  # The straight line gives this step a z of -1.6.
    fitted = fit_here(simulate_counts(400, 150, seed=0), max_steps=200)
    assert (fitted.direction["transitions"][0]["z"] < 0) == misled
    assert fitted.direction["roots"] == ["stage1"]
    assert fitted.cells.obs["time"].corr(fitted.cells.obs["true_time"], "spearman") > 0.98


def test_separate_groups_and_small_islands_each_get_a_root():
    data = planted(["abc", "def", "xyz"])
    direction = quick(data[np.r_[: 4 * 130 + 8, -8:0]]).direction
    assert steps_of(direction) == {("ab", "bc"), ("de", "ef")}
    assert len(direction["transitions"]) == 2
    assert sorted(direction["roots"]) == ["ab", "de", "xy", "yz"]


def test_a_cycle_is_named():
    direction = quick(planted(["abcdabcda"])).direction
    assert (direction["verdict"], sorted(direction["cycle"])) == ("conflict", ["ab", "bc", "cd", "da"])
    assert "one time axis cannot hold" in direction["message"]


def test_our_own_clusters_serve_when_there_are_none(line):
    data = line.copy()
    del data.obs["clusters"]
    fitted = quick(data)
    assert fitted.direction["verdict"] == "supported"
    assert np.corrcoef(fitted.cells.obs["time"], np.arange(data.n_obs))[0, 1] > 0.9
    assert set(fitted.direction["unspliced_share"]["by_cluster"]) == set(fitted.cells.obs["clusters"])


def test_samples_that_differ_in_each_genes_unspliced_share_fake_no_lag(line):
    data, rng = without_lag(line, 1), np.random.default_rng(0)
    data.obs["sample"] = np.where(data.obs["clusters"] == "bc", "middle", "ends")
    total = (data.layers["spliced"] + data.layers["unspliced"]).toarray()
    rising = total[-130:].sum(0) > total[:130].sum(0)
    share = np.where((data.obs["sample"] == "middle").to_numpy()[:, None], np.where(rising, 0.45, 0.05), 0.2)
    data.layers["unspliced"] = sparse.csr_matrix(rng.binomial(total, share))
    data.layers["spliced"] = sparse.csr_matrix(total) - data.layers["unspliced"]
    assert quick(data).direction["verdict"] == "no_evidence"


@pytest.mark.parametrize("name", ["kidney_184", "pancreas"])
def test_real_controls_are_no_evidence(data, name):
    counts = anndata.read_h5ad(data / "velocity" / f"{name}.h5ad")
    direction = quick(without_lag(counts, 0) if name == "pancreas" else counts).direction
    assert direction["verdict"] == "no_evidence"
    assert direction["transitions"]
    assert any("thin" in caveat for caveat in direction["caveats"]) == (name == "kidney_184")
