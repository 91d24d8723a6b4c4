"""Drivers, trends, portraits, named states and cycles, on planted truth."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib import pyplot
from matplotlib.colors import to_hex
from scipy import sparse, stats

import fateflow as ff
from benchmarks.trees import CYCLES, SHAPES, planted
from fateflow.core import cell_sample
from fateflow.core.fit_view import FitView
from fateflow.core.palette import CATEGORICAL, cluster_colours
from fateflow.errors import InputError
from fateflow.flow.lineages import Lineages
from fateflow.genes.association import correlation_interval, correlations
from fateflow.genes.trends import smooth_trends
from fateflow.settings.downstream import DownstreamSettings
from fateflow.tl import _analysis

DRIVERS = {"cd": "Left", "ef": "Right"}  # By the last cluster of the fate.


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    pyplot.close("all")


def with_genes(cells, means):
    """More genes, which have no unspliced counts and so cannot be fitted."""
    more = np.random.default_rng(0).poisson(np.column_stack(list(means.values())))
    layers = {
        name: sparse.hstack([cells.layers[name], part], "csr")
        for name, part in (("spliced", more), ("unspliced", 0 * more))
    }
    return AnnData(layers["spliced"], cells.obs, pd.DataFrame(index=[*cells.var_names, *means]), layers=layers)


@pytest.fixture(scope="module")
def fork():
    """Two genes go on half way along one branch each, and one along both."""
    cells = planted(SHAPES["fork"], genes=120, cells=100)
    late = (cells.obs["true_time"] > 1.5).to_numpy()
    means = {
        gene: 30.0 * late * cells.obs["clusters"].isin(own)
        for gene, own in (("Left", ["bc", "cd"]), ("Right", ["be", "ef"]))
    }
    cells = with_genes(cells, means | {"Both": 30.0 * late})
    ff.tl.velocity(cells, threads=1)
    cells.obsm["X_umap"] = cells.obsm["X_pca"][:, :2]
    ff.tl.velocity_graph(cells, draws=10)
    ff.tl.fates(cells)
    return cells


def time_of(cells, true_time, clusters):
    return cells.obs["time"][
        (abs(cells.obs["true_time"] - true_time) < 0.05) & cells.obs["clusters"].isin(clusters)
    ].median()


def test_planted_drivers_are_found_with_their_onset_though_they_were_not_fitted(fork):
    table = ff.tl.drivers(fork, tfs=["LEFT"], copy=True).uns["downstream"]["drivers"].groupby("fate").head(5)
    for fate, gene in DRIVERS.items():
        (row,) = table[(table["fate"] == fate) & table["gene"].isin(["Left", "Right", "Both"])].itertuples()
        assert (row.gene, row.is_fitted, row.is_factor) == (gene, False, gene == "Left")
        assert 0.5 < row.low < row.score < row.high < 1
        branch = ["bc"] if gene == "Left" else ["be"]
        assert time_of(fork, 1.3, branch) < row.onset < time_of(fork, 1.7, branch)


def test_trends_follow_their_own_branch_and_the_cascade_is_in_order(fork):
    cells = ff.tl.trends(fork, genes="Left", copy=True)
    last = cells.uns["downstream"]["trends"].groupby("lineage").last()
    assert last["high"]["to ef"] < 0.1 < 2.5 < last["low"]["to cd"]
    for _, rows in cells.uns["downstream"]["cascade"].groupby("lineage"):
        assert rows.loc[rows.groupby("gene", sort=False)["mean"].idxmax(), "time"].is_monotonic_increasing
    assert len(ff.pl.cascade(cells).axes[0].texts) == 40


def test_a_subset_that_lacks_a_fate_and_a_driver_is_drawn_or_told_what_to_do(fork):
    cells = fork.copy()
    for analyse in (ff.tl.transitions, ff.tl.drivers):
        analyse(cells)
    tables = cells.uns["downstream"]
    tables["drivers"].loc[0, "gene"] = "silent in the subset"
    part = cells[cells.obs["clusters"] != "ef"].copy()
    panels = [[text.get_text() for text in axes.get_legend().texts] for axes in ff.pl.transitions(part).axes]
    assert panels == [[a, b] for a, b in tables["transitions"][["from", "to"]].to_numpy() if b != "ef"]
    ff.tl.trends(part)
    assert tables["drivers"]["gene"][1] in set(part.uns["downstream"]["trends"]["gene"])
    with pytest.raises(InputError, match="'ef' have since been removed"):
        ff.tl.drivers(part)
    with pytest.raises(InputError, match="as a dict, and was given a list"):
        ff.tl.enrichment(part, list(part.var_names))


def test_a_band_covers_the_true_trend_as_often_as_it_says():
    rng = np.random.default_rng(0)
    time = rng.beta(1, 2, 800) * 10
    found = smooth_trends(time, sparse.csr_matrix(rng.poisson(3 + np.sin(time / 2)[:, None], (800, 300)).astype(float)))
    truth, (low, high) = 3 + np.sin(found.time / 2)[:, None], found.band()
    assert 0.92 < ((low < truth) & (truth < high)).mean() < 0.97


def test_scores_and_their_intervals_are_pearsons():
    rng = np.random.default_rng(0)
    target = rng.uniform(size=60)
    values = np.column_stack([rng.poisson(3 * target), rng.poisson(1, 60), np.full(60, 2)]).astype(float)
    scores = correlations(sparse.csr_matrix(values), target)
    assert scores[2] == 0
    for gene in (0, 1):
        test = stats.pearsonr(values[:, gene], target)
        found = scores[gene], *(end[gene] for end in correlation_interval(scores, 60))
        np.testing.assert_allclose(found, [test.statistic, *test.confidence_interval()])


def test_the_means_of_observed_counts_lie_on_a_portraits_curves(fork):
    cells = ff.tl.phase_curves(fork, copy=True)
    genes = list(cells.var_names[np.argsort(-np.asarray(cells.layers["unspliced"].sum(0)).ravel())[:3]])
    for axes in ff.pl.phase_portraits(cells, genes).axes:
        curves, means = np.vstack([line.get_xydata() for line in axes.lines]), axes.collections[1].get_offsets()
        distances = np.linalg.norm((means[:, None] - curves) / curves.max(0), axis=2).min(1)
        assert len(means) > 10
        assert np.median(distances) < 0.1


def test_the_fits_own_clusters_are_named_by_their_markers(fork):
    cells = fork.copy()
    cells.obs["clusters"] = np.where(fork.obs["true_time"] > 1.5, fork.obs["clusters"].isin(["bc", "cd"]) + 1, 0)
    cells.uns["fit"]["own_clusters"] = True
    ff.tl.fates(cells)
    right, left = sorted(cells.uns["terminal_states"])
    assert (right[:2], left[:2]) == ("1 ", "2 ")
    assert "Right" in right
    assert "Left" in left
    with pytest.warns(UserWarning, match="no fate"):
        ff.tl.fates(cells, end_states="2")
    assert cells.uns["terminal_states"] == [left]


def test_a_cluster_has_the_users_colour_in_every_figure(fork):
    cells = fork.copy()
    cells.obs["clusters"] = pd.Categorical(cells.obs["clusters"], ["unused", *sorted(set(cells.obs["clusters"]))])
    cells.uns["clusters_colors"] = [f"#{number}0a0b0" for number in range(6)]
    for analyse in (ff.tl.fates, ff.tl.trends):
        analyse(cells)
    colour = cluster_colours(cells, "clusters")["cd"]
    assert colour == "#40a0b0"
    assert cells.uns["term_states_fwd_colors"][cells.uns["terminal_states"].index("cd")] == colour
    assert colour in map(to_hex, ff.pl.arrows(cells).collections[0].get_facecolor())
    assert colour in map(to_hex, ff.pl.fates(cells).axes[0].collections[1].get_facecolor())
    without_first = cells[cells.obs["terminal_state"] != cells.uns["terminal_states"][0]].copy()
    (shown,) = set(map(to_hex, ff.pl.fates(without_first).axes[0].collections[1].get_facecolor()))
    assert shown == cells.uns["term_states_fwd_colors"][1]
    assert colour in [line.get_color() for line in ff.pl.trends(cells).axes[0].lines]
    cells.uns["clusters_colors"][1] = "</style>"
    assert list(cluster_colours(cells, "clusters").values()) == list(CATEGORICAL[:5])


def test_speed_is_the_rate_at_which_log_expression_changes(fork):
    cells = fork[fork.obs["lineage"] == fork.obs["lineage"].iloc[-1], fork.var["velocity_genes"]]
    order = np.argsort(cells.obs["time"].to_numpy())[::6]
    changes = (
        np.diff(np.log1p(cells.layers["Ms"][order]), axis=0) / np.diff(cells.obs["time"].to_numpy()[order])[:, None]
    )
    ratio = np.sqrt(np.square(changes).mean(1)) / cells.obs["speed"].to_numpy()[order][1:]
    assert np.median(ratio) == pytest.approx(1, abs=0.25)


def test_a_file_keeps_the_unfitted_genes_of_a_sample_that_holds_the_rare_stretch(fork, monkeypatch):
    monkeypatch.setattr(cell_sample, "SAMPLE_CELLS", 100)
    monkeypatch.setattr(cell_sample, "LEAST_OF_A_STRETCH", 20)
    whole = fork.copy()
    whole.obs["stretch"] = np.where(np.arange(whole.n_obs) < 15, "rare", "common")
    fitted = whole.var["splicing_rate"].notna().to_numpy()
    file = whole[:, fitted].copy()
    parts = cell_sample.other_genes(whole.layers["spliced"], whole.var, np.flatnonzero(~fitted), whole.obs["stretch"])
    file.obsm["other_genes"], file.uns["other_genes"] = parts
    ours, theirs = FitView(file).expression, FitView(whole).expression
    assert len(ours.cells) == 15 + 97
    assert list(ours.genes) == list(theirs.genes)
    assert (ours.counts != theirs.counts).nnz == 0
    turned = FitView(file[::-1].copy()).expression
    assert (turned.counts[::-1] != ours.counts).nnz == 0


def test_a_sketch_gives_every_cell_nearly_the_results_of_the_whole(fork, monkeypatch, tmp_path):
    whole, cells = ff.tl.modules(fork, copy=True), fork.copy()
    for layer in ("Ms", "Mu", "velocity", "velocity_sd"):
        del cells.layers[layer]
    monkeypatch.setattr(_analysis, "MOST_CELLS_IN_A_GRAPH", 100)
    monkeypatch.setattr(cell_sample, "SAMPLE_CELLS", 300)
    monkeypatch.setattr(cell_sample, "LEAST_OF_A_STRETCH", 30)
    for analyse in (ff.tl.velocity_graph, ff.tl.fates, ff.tl.modules, ff.tl.transitions, ff.tl.comparison):
        analyse(cells)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    assert 280 < cells.uns["downstream"]["sketch_cells"] < 350
    np.testing.assert_allclose(cells.obsp["velocity_transitions"].sum(1), 1, rtol=1e-4)
    assert np.abs(cells.obsm["lineages_fwd"] - whole.obsm["lineages_fwd"]).mean() < 0.05
    ours, theirs = (each.obsm["velocity_umap"] for each in (cells, whole))
    assert np.median(np.vecdot(ours, theirs) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)) > 0.95
    np.testing.assert_allclose(cells.obs["module_1_normalised"], whole.obs["module_1_normalised"], atol=0.1)


def test_phase_genes_name_the_phases_in_the_order_of_the_turn_and_only_the_arrows_run_round():
    cells = planted(CYCLES["loop with an exit"], genes=120, cells=80)
    own = {"First": "bc", "Second": "cd"}
    cells = with_genes(
        cells,
        {gene: 1 + 20.0 * (cells.obs["clusters"] == at) for gene, at in own.items()}
        | {"Flat": np.full(cells.n_obs, 5)},
    )
    ff.tl.velocity(cells, threads=1)
    phases = DownstreamSettings(phase_genes=["two=Second; one=First, Nosuch", "none=Flat"]).phases
    with pytest.warns(UserWarning, match="'none' are absent, or do not follow"):
        ff.tl.cycle(cells, phase_genes=phases)
    table = cells.uns["downstream"]["cycle_phases"]
    assert table["phase"].tolist() == ["one", "two"]
    for peak, cluster in zip(table["peak_phase"], own.values(), strict=True):
        assert abs(peak - stats.circmean(cells.obs["cycle_phase"][cells.obs["clusters"] == cluster].dropna())) < 0.4
    ring = next(axes for axes in ff.pl.cycle(cells, basis="pca").axes if axes.name == "polar")
    assert {label.get_text() for label in ring.get_xticklabels()} == {"one", "two", "Exit"}
    ff.tl.velocity_graph(cells, draws=5, basis="pca")
    ff.tl.fates(cells)
    assert cells.uns["terminal_states"] == ["fg"]

    turn = cells.obs["cycle_phase"].dropna().to_numpy()
    on_ring, gains = cells.obs["cycle_phase"].notna().to_numpy(), {}
    for name in ("velocity_transitions", "differentiation_transitions"):
        steps = cells.obsp[name][on_ring][:, on_ring]
        gains[name] = np.angle((steps @ np.exp(1j * turn)) / np.exp(1j * turn))
    assert (gains["velocity_transitions"] > 0).mean() > 0.9
    assert abs(gains["differentiation_transitions"].mean()) < 0.5 * gains["velocity_transitions"].mean()


def test_a_cells_doubt_about_its_branch_reaches_its_fates(fork):
    names = [name.removeprefix("to ") for name in Lineages.of(FitView(fork)).names]
    branches = fork.obsm["branch_probabilities"][:, names.index("cd")]
    chances = fork.obsm["fate_probabilities"][:, fork.uns["terminal_states"].index("cd")]
    in_doubt = (branches > 0.2) & (branches < 0.8) & (fork.obs["true_time"] > 1)
    assert in_doubt.sum() > 3
    assert 0.2 < np.median(chances[in_doubt]) < 0.8
    assert np.abs(chances - branches)[(branches < 0.01) | (branches > 0.99)].mean() < 0.05
