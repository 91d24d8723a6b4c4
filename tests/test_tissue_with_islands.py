"""A lineage among cell types that rest, as most tissues are, through the analyses that follow a fit."""

import anndata
import numpy as np
import pytest

import fateflow as ff
from benchmarks import trees
from benchmarks.controls import beside_resting_types, resting_tissue

pytestmark = pytest.mark.filterwarnings("ignore:.*(outlier|get no fate|resamples|left out)")


def tissue(paths=trees.SHAPES["fork"]):
    return beside_resting_types(trees.planted(paths, cells=80, changing=0.5), 3, cells=40, seed=0)


def edges_of(cells):
    edges = cells.uns["uncertainty"]["edges"]
    return sorted(edges["from"].astype(str) + " -> " + edges["to"].astype(str))


@pytest.fixture(scope="module")
def fitted():
    cells = tissue()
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


def test_resting_types_have_no_arrows_and_their_own_counts(fitted):
    for name in ("type0", "type1", "type2"):
        own = fitted[fitted.obs["clusters"] == name, fitted.var["velocity_genes"]]
        assert not own.obsm["velocity_pca"].any()
        seen, expected = own.layers["spliced"].sum(0).A1, own.obs["detection"] @ own.layers["Ms"]
        assert np.mean((seen - expected) ** 2 / (expected + 1)) < 1


def test_a_resting_module_is_wholly_on_in_its_cells_and_off_in_all_others(fitted):
    cells = ff.tl.modules(fitted, basis="pca", threads=1, copy=True)
    table = cells.uns["downstream"]["modules"].set_index("peak_cluster")
    levels = cells.obs[f"module_{table.loc['type1', 'module']}_normalised"]
    assert table["switch_on"]["type1"] == table["switch_on"].iloc[0]
    np.testing.assert_allclose(levels, cells.obs["clusters"] == "type1", atol=1e-3)


def test_further_modules_all_go_to_the_lineage():
    cells = ff.tl.velocity(tissue(), modules=20, threads=1, subset=True, copy=True)
    assert len(cells.uns["modules"]) == 20
    assert not cells.layers["velocity"][cells.obs["true_time"].isna()].any()


def test_too_few_modules_for_a_lineage_to_move_get_a_warning():
    with pytest.warns(UserWarning, match="A lineage got only one of the 4 modules"):
        ff.tl.velocity(tissue(trees.SHAPES["line"]), modules=4, threads=1)


def test_conditions_are_not_compared_on_the_time_of_resting_types(fitted):
    cells = ff.tl.modules(fitted, basis="pca", threads=1, copy=True)
    sample = np.arange(cells.n_obs) % 4
    cells.obs["sample"], cells.obs["condition"] = sample.astype(str), np.where(sample < 2, "control", "treated")
    ff.tl.conditions(cells)
    assert set(cells.uns["downstream"]["conditions"].query("measure == 'time'")["of"]) == {"to cd", "to ef"}


def test_where_all_types_rest_none_moves_and_each_is_its_own_fate():
    cells = ff.tl.velocity(resting_tissue(0, 1, cells=300), threads=1, subset=True, copy=True)
    direction = cells.uns["direction"]
    assert (direction["verdict"], len(direction["roots"]), len(cells.uns["modules"])) == ("no_evidence", 0, 3)
    assert not cells.layers["velocity"].any()
    ff.tl.velocity_graph(cells, draws=5, basis="pca", threads=1)
    ff.tl.fates(cells)
    own = cells.obs["clusters"].to_numpy(str)[:, None] == cells.uns["terminal_states"]
    np.testing.assert_allclose(
        cells.obsm["fate_probabilities"], own * cells.obs[["stretch"]].notna().to_numpy(), atol=1e-4
    )
    ff.tl.drivers(cells)
    for fate, gene in cells.uns["downstream"]["drivers"].groupby("fate", observed=True)["gene"].first().items():
        counts, is_own = cells[:, gene].layers["spliced"].toarray(), cells.obs["clusters"] == fate
        assert counts[is_own].mean() > 2 * counts[~is_own].mean()


@pytest.mark.parametrize("with_resting", [True, False])
def test_resting_types_are_neither_a_missing_fate_nor_a_delay_of_new_cells(fitted, with_resting):
    new = tissue()
    new = new[new.obs["true_time"].notna() | with_resting].copy()
    ff.tl.project(new, fitted, threads=1)
    found = new.uns["projection"]
    assert (list(found["missing_fates"]), found["samples"]["pace"].item()) == ([], "same")
    assert sorted(found["fates"]["fate"]) == ["cd", "ef"]


def test_new_cells_on_a_tissue_at_rest_have_no_pace_and_no_fates(tmp_path):
    reference = ff.tl.velocity(resting_tissue(0, 1, cells=300), threads=1, copy=True)
    new = ff.tl.project(resting_tissue(0, 1, cells=300)[:200].copy(), reference, threads=1, copy=True)
    assert (new.uns["projection"]["samples"]["pace"].item(), len(new.uns["projection"]["fates"])) == ("unknown", 0)
    assert (new.obs["reference_cluster"] == new.obs["clusters"]).mean() > 0.95
    new.write_h5ad(tmp_path / "new.h5ad")
    assert not ff.pl.projection(anndata.read_h5ad(tmp_path / "new.h5ad")).axes[1].patches


def test_the_user_can_make_a_resting_type_a_fate(fitted):
    cells = ff.tl.fates(fitted, end_states="type1", copy=True)
    np.testing.assert_allclose(cells.obsm["fate_probabilities"][:, 0], cells.obs["clusters"] == "type1", atol=1e-4)


def test_the_resting_types_alone_still_have_trends(fitted):
    cells = fitted[fitted.obs["true_time"].isna()].copy()
    ff.tl.trends(cells)
    assert set(cells.uns["downstream"]["trends"]["lineage"]) == {f"to type{at}" for at in range(3)}
    assert len(ff.pl.trends(cells).legends[0].texts) == 3


def test_the_map_of_time_greys_the_resting_types(fitted):
    grey, timed = ff.pl.time(fitted, basis="pca").axes[0].collections
    resting = fitted.obsm["X_pca"][fitted.obs["true_time"].isna(), :2]
    np.testing.assert_allclose(np.sort(grey.get_offsets(), axis=0), np.sort(resting, axis=0))
    assert timed.get_array().count() == fitted.n_obs - len(resting)


@pytest.mark.parametrize("root", [None, "ab"])
def test_no_path_of_uncertainty_leads_to_a_resting_type(fitted, root):
    cells = ff.tl.uncertainty(fitted, data_type="droplet", root=root, threads=1, copy=True)
    assert edges_of(cells) == fitted.uns["transitions"]


@pytest.mark.filterwarnings("ignore:The cells cycle")
def test_no_edge_of_uncertainty_leads_from_a_ring_to_a_resting_type():
    cells = ff.tl.velocity(tissue(trees.CYCLES["ring"]), threads=1, copy=True)
    ff.tl.uncertainty(cells, data_type="droplet", threads=1)
    assert edges_of(cells) == ["ab -> bc", "bc -> cd", "cd -> da", "da -> ab"]
