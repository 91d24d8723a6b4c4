"""A lineage among cell types that rest, as most tissues are, through the analyses that follow a fit."""

import numpy as np
import pytest

import fateflow as ff
from benchmarks import trees
from benchmarks.controls import beside_resting_types

pytestmark = pytest.mark.filterwarnings("ignore:.*(outlier|get no fate|resamples|left out)")


@pytest.fixture(scope="module")
def fitted():
    cells = beside_resting_types(trees.planted(trees.SHAPES["fork"], cells=80, changing=0.5), 3, cells=40, seed=0)
    ff.tl.velocity(cells, threads=1)
    ff.tl.velocity_graph(cells, draws=5, basis="pca", threads=1)
    return cells


def test_resting_types_are_no_fates_and_have_no_drivers_or_trends(fitted):
    cells = fitted.copy()
    with pytest.warns(UserWarning, match="cells get no fate.* They are in 'type"):
        ff.tl.fates(cells)
    ff.tl.drivers(cells)
    ff.tl.trends(cells)
    tables = cells.uns["downstream"]
    assert sorted(cells.uns["terminal_states"]) == sorted(set(tables["drivers"]["fate"])) == ["cd", "ef"]
    assert set(tables["trends"]["lineage"]) == {"to cd", "to ef"}
    np.testing.assert_allclose(cells.obsm["fate_probabilities"].sum(1), cells.obs["true_time"].notna(), atol=1e-4)
    assert {text.get_text() for text in ff.pl.trends(cells).legends[0].texts} == {"to cd", "to ef"}


def test_the_user_can_make_a_resting_type_a_fate(fitted):
    cells = ff.tl.fates(fitted, end_states="type1", copy=True)
    np.testing.assert_allclose(cells.obsm["fate_probabilities"][:, 0], cells.obs["clusters"] == "type1", atol=1e-4)


def test_the_resting_types_alone_still_have_trends(fitted):
    cells = fitted[fitted.obs["true_time"].isna()].copy()
    ff.tl.trends(cells)
    assert set(cells.uns["downstream"]["trends"]["lineage"]) == {f"to type{at}" for at in range(3)}


def test_the_map_of_time_greys_the_resting_types(fitted):
    grey, timed = ff.pl.time(fitted, basis="pca").axes[0].collections
    resting = fitted.obsm["X_pca"][fitted.obs["true_time"].isna(), :2]
    np.testing.assert_allclose(np.sort(grey.get_offsets(), axis=0), np.sort(resting, axis=0))
    assert timed.get_array().count() == fitted.n_obs - len(resting)


def test_no_path_of_uncertainty_leads_to_a_resting_type(fitted):
    cells = fitted.copy()
    ff.tl.uncertainty(cells, data_type="droplet", threads=1)
    edges = cells.uns["uncertainty"]["edges"]
    assert sorted(edges["from"].astype(str) + " -> " + edges["to"].astype(str)) == cells.uns["transitions"]
