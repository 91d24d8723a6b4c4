"""The analyses as functions on an AnnData, beside scVelo and CellRank."""

import anndata
import cellrank
import matplotlib
import numpy as np
import pandas as pd
import pytest
import scvelo
from matplotlib import pyplot
from scipy import sparse

import fateflow as ff
from analysed import FORMULA, SCRIPT
from fateflow.core.genes import GeneNames
from fateflow.errors import InputError
from fateflow.io.gene_lists import read_gene_list, read_gene_sets
from fateflow.io.motifs import read_jaspar
from fateflow.io.promoters import read_promoters
from fateflow.io.signatures import load_signatures
from fateflow.model.stored import store_fit
from fateflow.posterior.file import load_fit
from fateflow.simulate.counts import simulate_counts


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def once_fitted():
    """With genes that are not fitted, gaps in the labels, an embedding as a table, and neighbours of its own."""
    cells = simulate_counts(200, 60, seed=1)
    cells.obs.loc[cells.obs_names[::5], "clusters"] = np.nan
    cells.obs["terminal_state"] = "mine"
    places = np.column_stack([cells.obs["true_time"], np.random.default_rng(0).normal(size=200)])
    cells.obsm["X_umap"] = places
    cells.obsm["X_table"] = pd.DataFrame(places, cells.obs_names, ["x", "y"]).assign(barcode=cells.obs_names)
    cells.obsp["distances"] = cells.obsp["connectivities"] = sparse.csr_matrix(np.roll(np.eye(200), 1, axis=1))
    cells.uns["neighbors"] = {"params": {"n_neighbors": 2, "method": "umap"}}
    ff.tl.velocity(cells, genes=45, modules=3, threads=1)
    return cells


@pytest.fixture
def cells(once_fitted):
    return once_fitted.copy()


@pytest.mark.filterwarnings("ignore:.*(no CBDir|Absent1|no fate)")
def test_the_functions_give_the_numbers_of_the_command(planted, tmp_path):
    fit, truth, theirs = planted.folder / "fit", planted.folder / "truth", planted.cells()
    ours = anndata.read_h5ad(fit / "velocity.h5ad")
    store_fit(ours, "velocity", load_fit(fit), load_signatures(fit / "signatures.h5ad", "fit"))
    del ours.uns["neighbors"]  # So that they are found again.
    names = GeneNames(ours.var)
    ff.tl.velocity_graph(ours, threads=1)
    ff.tl.transitions(ours, transitions=f"stage2 -> stage3 -> {SCRIPT}, stage3 -> stage2, stage2 -> {FORMULA}")
    ff.tl.fates(ours)
    ff.tl.modules(ours, tfs=read_gene_list(truth / "tfs.txt", names))
    ff.tl.transcription(ours, genes="gene3, Absent1")
    ff.tl.enrichment(ours, read_gene_sets(truth / "gene_sets.gmt"))
    ff.tl.risk_genes(ours, read_gene_list(truth / "risk_genes.txt", names))
    promoters = read_promoters(truth / "genome.fa", truth / "genes.gtf", ours.var)
    ff.tl.binding(ours, read_jaspar(truth / "motifs.jaspar"), promoters)
    ff.tl.age(ours, age_key="age")
    ff.tl.conditions(ours)
    ff.tl.comparison(ours)
    ff.tl.drivers(ours, tfs=read_gene_list(truth / "tfs.txt", names))
    ff.tl.trends(ours, genes="gene3, Absent1")
    ff.tl.phase_curves(ours)
    ours.write_h5ad(tmp_path / "ours.h5ad")
    ours = anndata.read_h5ad(tmp_path / "ours.h5ad")

    for key in ours.obsm.keys() - {"velocity_posterior", "other_genes"}:
        np.testing.assert_allclose(ours.obsm[key], theirs.obsm[key], atol=1e-4, err_msg=key)
    pd.testing.assert_frame_equal(ours.obs, theirs.obs, check_like=True, check_dtype=False, check_categorical=False)
    tables = {name: table for name, table in theirs.uns["downstream"].items() if isinstance(table, pd.DataFrame)}
    assert tables.keys() - ours.uns["downstream"].keys() == {"mofa"}
    for name in tables.keys() - {"mofa"}:
        pd.testing.assert_frame_equal(ours.uns["downstream"][name], tables[name], atol=1e-4, obj=name)


def test_scvelo_and_cellrank_take_the_results_from_a_file_and_what_is_the_users_stays(cells, once_fitted, tmp_path):
    ff.tl.velocity_graph(cells, draws=5)
    with pytest.warns(UserWarning, match="'terminal_state' is now 'terminal_state_input'"):
        ff.tl.fates(cells)
    ff.tl.fates(cells)
    ff.tl.modules(cells)
    ff.tl.enrichment(cells, {"all": cells.var_names})
    assert list(cells.obs.filter(like="terminal_state")) == ["terminal_state_input", "terminal_state"]
    assert (cells.obsp["distances"] != once_fitted.obsp["distances"]).nnz == (cells.X != once_fitted.X).nnz == 0
    assert np.isnan(cells.varm["marker_score"]).all(1).sum() == 15
    assert np.median(cells.obsm["velocity_umap"][:, 0]) > 0.05

    cells.write_h5ad(tmp_path / "cells.h5ad")
    read = anndata.read_h5ad(tmp_path / "cells.h5ad")
    lineage = cellrank.Lineage.from_adata(read, backward=False)
    assert list(lineage.names) == ["stage5"]
    np.testing.assert_allclose(lineage.X, cells.obsm["fate_probabilities"])
    scvelo.pl.velocity_embedding_stream(read, basis="umap", color="sample", show=False)
    np.testing.assert_array_equal(read.obsm["velocity_umap"], cells.obsm["velocity_umap"])
    walk = cellrank.kernels.VelocityKernel(read).compute_transition_matrix(softmax_scale=4, show_progress_bar=False)
    np.testing.assert_allclose(walk.transition_matrix.sum(1), 1, rtol=1e-4)
    ff.tl.velocity_graph(read, draws=5, basis="table")
    np.testing.assert_allclose(read.obsm["velocity_table"], cells.obsm["velocity_umap"], atol=1e-6)


def test_another_key_or_a_copy_leaves_the_first_results(cells):
    assert "velocity_graph" in ff.tl.velocity_graph(cells, draws=2, copy=True).uns
    assert not {"velocity_graph", "downstream"} & set(cells.uns)
    ff.tl.velocity_graph(cells, graph="mean", key_added="mean")
    ff.tl.fates(cells, key="mean")
    assert {"mean_umap", "mean_lineages_fwd"} <= set(cells.obsm)
    assert "velocity_umap" not in cells.obsm
    assert ff.pl.streamlines(cells, key="mean").collections[-1].get_segments()
    with pytest.raises(InputError, match=r"Run ff\.tl\.velocity_graph first"):
        ff.pl.streamlines(cells)


def test_arrows_that_another_tool_left_are_not_drawn(cells):
    ff.tl.velocity_graph(cells, graph="mean")
    cells.obsm["velocity_table"] = -cells.obsm["velocity_umap"]
    np.testing.assert_allclose(*(ff.pl.arrows(cells, basis=basis).collections[-1].U for basis in ("table", "umap")))


@pytest.mark.filterwarnings("ignore:Observation names are not unique", "ignore:The input's column")
def test_cells_that_share_a_name_keep_their_own_results(cells):
    named = cells.copy()
    del cells.obsm["X_table"]
    cells.obs_names = ["twin", "other"] * 100
    for each in (cells, named):
        ff.tl.velocity_graph(each, draws=2)
        ff.tl.fates(each)
        ff.tl.modules(each)
    pd.testing.assert_frame_equal(cells.obs.reset_index(drop=True), named.obs.reset_index(drop=True))


def test_a_new_fit_takes_the_old_analyses_with_it(cells):
    ff.tl.velocity_graph(cells, graph="mean")
    ff.tl.fates(cells, key_added="own")
    ff.tl.velocity(cells, genes=20, modules=2, max_steps=50, threads=1)
    assert not {"velocity_umap", "own_lineages_fwd", "velocity_graph", "own_downstream"} & {*cells.obsm, *cells.uns}
    assert [name for name in cells.obs if "term" in name] == ["terminal_state"]


def test_cells_may_be_dropped_and_sorted_but_fitted_genes_may_not(cells):
    ff.tl.velocity_graph(cells, graph="mean")
    turned = cells[::-1]
    ff.tl.velocity_graph(turned, graph="mean")
    np.testing.assert_allclose(turned.obsm["velocity_umap"][::-1], cells.obsm["velocity_umap"], atol=1e-3)
    ff.tl.velocity_graph(some := cells[::2].copy(), draws=2)
    np.testing.assert_allclose(some.obsp["velocity_transitions"].sum(1), 1, rtol=1e-4)
    with pytest.raises(InputError, match="Fitted genes have been removed"):
        ff.tl.velocity_graph(cells[:, 10:].copy())


def test_the_arrows_come_from_the_velocity_genes_alone(cells):
    poor = np.flatnonzero(cells.var["velocity_genes"])[:3]
    cells.var.loc[cells.var_names[poor], "velocity_genes"] = False
    before = ff.tl.velocity_graph(cells, graph="mean", copy=True).obsm["velocity_umap"]
    cells.layers["velocity"][:, poor] *= -100
    np.testing.assert_array_equal(ff.tl.velocity_graph(cells, graph="mean", copy=True).obsm["velocity_umap"], before)


def test_a_missing_label_is_no_stage(cells):
    cells.obs["clusters"] = cells.obs["clusters"].astype(object).fillna(" ")
    ff.tl.velocity_graph(cells, draws=2)
    ff.tl.transitions(cells)
    ff.tl.fates(cells, key_added="own")
    named = {*cells.uns["own_downstream"]["cluster_fates"]["cluster"], *cells.uns["downstream"]["transitions"]["to"]}
    assert named == {f"stage{number}" for number in range(1, 6)}


@pytest.mark.parametrize("color", [None, "time", "sample", "Gene"])
def test_a_plot_draws_on_the_given_axes_and_changes_no_setting(cells, color):
    ff.tl.velocity_graph(cells, graph="mean")
    _, given = pyplot.subplots()
    before = dict(matplotlib.rcParams)
    color = cells.var_names[cells.var["velocity_genes"]][0] if color == "Gene" else color
    assert ff.pl.streamlines(cells, color=color, density=0.5, ax=given) is given
    assert given.collections[-1].get_segments()
    assert dict(matplotlib.rcParams) == before
    with pytest.raises(InputError, match="`color` takes one name"):
        ff.pl.streamlines(cells, color=[color, "time"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cells: ff.tl.fates(cells), r"Run ff\.tl\.velocity_graph first"),
        (lambda cells: ff.tl.fates(cells, key="other"), "holds no fit under the key 'other'"),
        (lambda cells: ff.tl.fates(cells, end_states="x"), "`end_states`: The AnnData has no cluster 'x'"),
        (lambda cells: ff.tl.velocity_graph(cells, draws=0), "`draws` 0"),
        (lambda cells: ff.tl.velocity_graph(cells, basis="tsne"), r"`basis`: .* no obsm\['X_tsne'\]"),
        (lambda cells: ff.tl.velocity_graph("cells.h5ad"), "takes an AnnData"),
        (lambda cells: ff.tl.enrichment(cells, {"a": ["TP53"]}), "names none of the fitted genes"),
        (lambda cells: ff.tl.conditions(cells), "no 'condition' column"),
        (lambda cells: ff.pl.module_timeline(cells), r"Run ff\.tl\.modules"),
    ],
)
def test_a_wrong_call_says_what_to_do(cells, call, message):
    with pytest.raises(InputError, match=message):
        call(cells)
