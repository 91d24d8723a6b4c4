"""A lineage beside cell types that show no lag, and whose genes have other ratios of the layers."""

import anndata
import numpy as np
import pytest

import fateflow as ff
from benchmarks import model_scores, scoring
from benchmarks.controls import beside_resting_types, without_lag
from fateflow.simulate.counts import simulate_counts

pytestmark = pytest.mark.filterwarnings("ignore:.*(outlier|get no fate|left out)")
TYPES = ["type0", "type1"]


def tissue(spread):
    return beside_resting_types(simulate_counts(600, 200, seed=3), 2, cells=250, seed=0, spread=spread, ratio_sd=0.6)


@pytest.fixture(scope="module", params=[0, 0.8], ids=["at rest", "with a shape"])
def spread(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(spread):
    cells = ff.tl.velocity(tissue(spread), threads=1, subset=True, copy=True)
    assert cells.uns["direction"]["stretches"]["is_resting"].any() == (spread == 0)
    return cells


def test_the_rates_are_those_of_the_lineage_alone(fitted):
    alone = ff.tl.velocity(simulate_counts(600, 200, seed=3), threads=1, subset=True, copy=True)
    np.testing.assert_allclose(scoring.rate_recovery(fitted.var), scoring.rate_recovery(alone.var), atol=0.04)
    own = fitted[fitted.obs["true_time"].notna()]
    assert all(0.8 <= share <= 0.98 for share in (*model_scores.rate_coverage(own), scoring.time_coverage(own.obs)))


def test_a_cell_line_keeps_its_rates_and_period_beside_types_with_a_shape():
    line = simulate_counts(500, 200, seed=5, cycling=1)
    mixed = beside_resting_types(line, 2, cells=250, seed=0, spread=0.8, ratio_sd=0.4)
    alone, beside = (ff.tl.velocity(each, threads=1, subset=True, copy=True) for each in (line, mixed))
    np.testing.assert_allclose(scoring.rate_recovery(beside.var), scoring.rate_recovery(alone.var), atol=0.1)
    assert beside.uns["fit"]["cycle_period"] == pytest.approx(alone.uns["fit"]["cycle_period"], rel=0.25)


def test_a_small_lineage_keeps_its_modules_and_rates_beside_a_large_group():
    small, large = simulate_counts(250, 200, seed=41), without_lag(simulate_counts(1500, 200, seed=51, fates=2), seed=0)
    mixed = anndata.concat([small, large], merge="first", index_unique="-")
    alone, beside = (ff.tl.velocity(each, threads=1, subset=True, copy=True) for each in (small, mixed))
    starts = np.flatnonzero(beside.uns["modules"]["follows"] < 0)
    assert len(beside.uns["modules"]) - starts[-1] == len(alone.uns["modules"])
    np.testing.assert_allclose(scoring.rate_recovery(beside.var), scoring.rate_recovery(alone.var), atol=0.1)


@pytest.mark.parametrize("name", TYPES)
def test_each_type_is_expected_to_have_its_own_unspliced_counts(fitted, name):
    own = fitted[fitted.obs["clusters"] == name]
    expected = own.obs["detection"] @ own.layers["Mu"] * own.var["detection_unspliced"].to_numpy()
    seen = own.layers["unspliced"].sum(0).A1
    assert np.log(seen[seen > 100] / expected[seen > 100]).std() < 0.08


def test_a_phase_curve_passes_through_its_type(fitted):
    cells = fitted.copy()
    ff.tl.phase_curves(cells)
    curves = cells.varm["phase_curves"].reshape(cells.n_vars, -1, 2, cells.uns["downstream"]["curve_times"].shape[1])
    for lineage, obs in cells.obs[cells.obs["clusters"].isin(TYPES)].groupby("lineage", observed=True):
        unspliced, spliced = (cells[obs.index].layers[name].sum(0).A1 for name in ("unspliced", "spliced"))
        deep, (drawn_unspliced, drawn_spliced) = np.minimum(unspliced, spliced) > 50, curves[:, int(lineage)].mean(2).T
        assert np.log((drawn_unspliced / drawn_spliced * spliced)[deep] / unspliced[deep]).std() < 0.2


def test_new_cells_get_the_layers_of_a_saved_fit(fitted, spread, tmp_path):
    fitted.write_h5ad(tmp_path / "fitted.h5ad")
    new = ff.tl.project(tissue(spread)[::2].copy(), anndata.read_h5ad(tmp_path / "fitted.h5ad"), threads=1, copy=True)
    assert (new.obs["reference_cluster"] == new.obs["clusters"])[new.obs["true_time"].isna()].mean() > 0.98
    own = new[new.obs["true_time"].isna(), fitted.var_names]
    ours, theirs = (np.log(each.layers["Mu"].mean(0)) for each in (own, fitted[own.obs_names]))
    assert np.std(ours - theirs) < 0.05


@pytest.mark.parametrize("spread", [0.8], indirect=True, ids=["with a shape"])
def test_a_guessed_velocity_is_the_slope_of_the_spliced_molecules(fitted):
    cells = fitted[fitted.obs["true_time"].isna()]
    slopes = []
    for _, obs in cells.obs.groupby("lineage", observed=True):
        own = cells[obs["time"].sort_values().index]
        change = own.layers["Ms"][-1] - own.layers["Ms"][0]
        slopes.append(np.trapezoid(own.layers["velocity"], own.obs["time"], axis=0) @ change / (change @ change))
    assert np.median(slopes) == pytest.approx(1, abs=0.3)
