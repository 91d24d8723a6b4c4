"""Lineages that fork, merge and cycle: their paths, their genes, and where the peak lies."""

import json

import numpy as np
import pandas as pd
import pytest

import fateflow as ff
from benchmarks.uncertainty_support import analysis_of, experiment_of, planted_fit, planted_fork
from fateflow.errors import InputError
from fateflow.landscape.forks import against_fork
from fateflow.landscape.summary import summarise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FORK = "s0-s1 s1-s2 s2-a3 a3-a4 s2-b3 b3-b4"


def steps_table(steps):
    return pd.DataFrame([step.split("-") for step in steps.split()], columns=["from", "to"])


def analysed(data, steps, roots, cycling=(), options=None, **direction):
    if cycling:  # A ring is a stretch that leads back to itself.
        table = pd.DataFrame({"group": 0, "from_node": 0, "to_node": [1, 0] if roots else [0]})
        direction.setdefault("stretches", table.reset_index(names="stretch"))
    data = planted_fit(data, np.ones(data.n_obs), transitions=steps_table(steps), roots=roots, **direction)
    data.obs["cycle_phase"] = np.where(data.obs["stage"].isin(cycling), 1.0, np.nan)
    ff.tl.uncertainty(data, data_type="droplet", progress=False, threads=1, **options or {})
    return data, json.loads(data.uns["uncertainty"]["summary"])


def paths_of(summary):
    return {path["name"]: " ".join(path["clusters"]) for path in summary["paths"]}


@pytest.fixture(scope="module")
def forked():
    return analysed(planted_fork(900, 2.5, seed=0), FORK, ["s0"])


def test_a_lineages_genes_are_those_planted_on_it_alone(forked):
    found = {row["end"]: sorted(row["genes"]) for row in forked[1]["lineages"]}
    assert found == {"a4": ["a0", "a1", "a2"], "b4": ["b0", "b1", "b2"]}


def test_a_marker_is_found_though_it_was_neither_fitted_nor_analysed():
    data = planted_fit(planted_fork(900, 2.5, seed=0), np.ones(900), transitions=steps_table(FORK), roots=["s0"])
    data.layers["velocity"][:, :3] = np.nan
    ff.tl.uncertainty(data, data_type="droplet", progress=False, threads=1)
    found = data.uns["uncertainty"]
    assert set(found["lineage_genes"].query("lineage == 'a4'")["gene"]) - set(found["genes"]["gene"]) == {
        "a0",
        "a1",
        "a2",
    }


def test_a_cluster_has_the_colour_that_the_fit_gives_it(course, course_file, tmp_path):
    fit = planted_fit(course, np.ones(course.n_obs))
    fit.obs["stage"] = pd.Categorical(fit.obs["stage"], ["s4", "s3", "s2", "s1", "s0"])
    fit.uns["stage_colors"] = ["#000004", "#000003", "#000002", "#000001", "#000000"]
    fit.write_h5ad(tmp_path / "velocity.h5ad")
    summary = summarise(
        analysis_of(experiment_of(course_file, data_type="droplet", velocity=tmp_path / "velocity.h5ad"))
    )
    assert {row["name"]: row["colour"] for row in summary["clusters"]} == {f"s{n}": f"#00000{n}" for n in range(5)}


def test_a_path_has_the_colour_of_its_end(forked):
    data = forked[0].copy()
    data.obs["stage"] = data.obs["stage"].astype("category")
    data.uns["stage_colors"] = [f"#0000{name.replace('s', '0')}" for name in data.obs["stage"].cat.categories]
    lines = ff.pl.uncertainty_profiles(data, panel="raw").lines[:2]
    assert {line.get_label()[:5]: line.get_color() for line in lines} == {"to a4": "#0000a4", "to b4": "#0000b4"}


def test_a_genes_uncertainty_peaks_where_it_flares(forked):
    table = forked[0].uns["uncertainty"]["gene_profiles"]
    peaks = table.loc[table.groupby(["path", "gene"], observed=True)["nll_bits"].idxmax()]
    assert set(peaks.loc[peaks["gene"].str.startswith("flare"), "cluster"]) == {"s2"}
    totals = table.groupby(["path", "window"], observed=True)["nll_bits"].sum().groupby("path", observed=True).first()
    whole = forked[0].uns["uncertainty"]["profiles"].query("measure == 'raw'").groupby("path", observed=True)["value"]
    np.testing.assert_allclose(totals, whole.first(), rtol=1e-5)


def test_the_heatmap_shows_the_genes_asked_for_in_the_order_of_their_peaks(forked):
    axes = ff.pl.uncertainty_genes(forked[0], genes=["b0", "flare0"], end="b4")
    assert [label.get_text() for label in axes.texts] == ["flare0", "b0"]
    with pytest.raises(InputError, match="did not keep 'nosuch'"):
        ff.pl.uncertainty_genes(forked[0], genes="nosuch")


@pytest.mark.parametrize(("flare", "side"), [(1.5, "before"), (2.5, "at"), (3.5, "after")])
def test_the_peak_is_placed_against_the_fork(flare, side):
    _, summary = analysed(planted_fork(900, flare, seed=1), FORK, ["s0"])
    assert [(path["fork"]["cluster"], path["fork"]["peak_is"]) for path in summary["paths"]] == [("s2", side)] * 2


def test_two_equal_peaks_lie_on_no_clear_side():
    steps, rng = np.repeat(np.arange(5), 100), np.random.default_rng(0)
    hump = np.concatenate([rng.normal(0, 1, 100), rng.normal(5, 1, 100), rng.normal(0, 1, 50)])
    assert against_fork(np.concatenate([hump, hump[::-1]]), steps, [2], rng)[1]["peak_is"] == "unclear"


def test_starts_that_merge_each_run_forwards():
    data = planted_fork(900, 2.5, seed=0)
    data, summary = analysed(data, "a4-a3 a3-s2 b4-b3 b3-s2 s2-s1 s1-s0", ["a4", "b4"])
    assert paths_of(summary) == {"s0 from a4": "a4 a3 s2 s1 s0", "s0 from b4": "b4 b3 s2 s1 s0"}
    assert data.obs["uncertainty_pseudotime"].corr(data.obs["true_time"]) < -0.9
    assert [path["fork"] for path in summary["paths"]] == [None, None]
    assert ff.pl.uncertainty_lag(data, end="s0 from b4", panel="series").get_title("left") == "To s0 from b4"


@pytest.mark.parametrize("steps", ["s0-s1 s1-s2 s2-s0 s2-s3 s3-s4", "s2-s2 s2-s3 s3-s4 s0-s1"])
def test_a_path_starts_where_cells_leave_a_ring(course, steps):
    _, summary = analysed(course, steps, ["s2"], cycling=["s0", "s1", "s2"])
    assert paths_of(summary) == {"s4": "s2 s3 s4"}
    assert {row["name"] for row in summary["clusters"] if row["pseudotime"] == 0} == {"s0", "s1", "s2"}
    assert set(steps.split()) - {f"{edge['from']}-{edge['to']}" for edge in summary["edges"]} <= {"s2-s2"}


def test_cells_that_only_cycle_have_no_path_unless_a_root_cuts_the_ring(course):
    ring = {"steps": "s2-s3 s3-s4 s4-s0 s0-s1 s1-s2", "roots": [], "cycling": set(course.obs["stage"])}
    data, summary = analysed(course, **ring)
    assert (summary["paths"], summary["lags"], len(summary["edges"])) == ([], [], 5)
    assert summary["skipped"]["paths"].startswith("The cells cycle")
    assert data.obs["uncertainty"].notna().all()
    assert paths_of(analysed(course, **ring, options={"root": "s0"})[1]) == {"s4": "s0 s1 s2 s3 s4"}


def test_a_ring_with_no_exit_is_not_joined_to_another_lineage(course):
    stretches = pd.DataFrame({"stretch": [0, 1], "group": [0, 1], "from_node": [0, 2], "to_node": [1, 2]})
    _, summary = analysed(course, "s0-s1 s1-s2 s2-s0 s3-s4", ["s3"], ["s0", "s1", "s2"], stretches=stretches)
    assert (paths_of(summary), len(summary["edges"])) == ({"s4": "s3 s4"}, 4)
