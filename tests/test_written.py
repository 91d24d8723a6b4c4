"""What fateflow wrote to an AnnData is replaced by a later call, and what the user wrote is never lost."""

import re

import anndata
import numpy as np
import pandas as pd
import pytest

import fateflow as ff
from fateflow.core.fit_view import FitView
from fateflow.core.progress import Quiet
from fateflow.core.written import WRITTEN, Written
from fateflow.errors import InputError
from fateflow.fit import fit
from fateflow.simulate.counts import simulate_counts


def columns(shift=0):
    numbers = np.arange(500) + shift
    score = np.where(numbers % 7, numbers / 3, np.nan).astype(np.float32)
    return pd.DataFrame({"score": score, "kind": pd.Categorical(np.where(numbers == 123, "rare", "usual"))})


@pytest.fixture
def cells():
    cells = anndata.AnnData(obs=pd.DataFrame(index=[f"cell{number}" for number in range(500)]))
    Written(cells, "step").put_columns("obs", columns(), Quiet())
    return cells


@pytest.fixture(scope="module")
def counts():
    return simulate_counts(200, 60, seed=1)


def everything(place):
    return True


def keys(cells):
    return {part: set(getattr(cells, part)) for part in ("obs", "var", "layers", "obsm", "varm", "obsp", "uns")}


@pytest.mark.parametrize("seed", range(3))
def test_our_columns_are_known_after_a_subset_and_a_file(cells, tmp_path, seed):
    cells[np.random.default_rng(seed).permutation(500)[:200]].write_h5ad(tmp_path / "cells.h5ad")
    read = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert Written(read, "step").put_columns("obs", columns(5)[:200], Quiet()) == {}
    Written(read, "step").remove(lambda place: place != ("obs", "kind"))
    assert list(read.obs) == ["kind"]


def test_the_record_may_come_back_from_r_as_a_list_of_one(cells):
    cells.uns[WRITTEN] = np.array([cells.uns[WRITTEN]], object)
    assert Written(cells, "step").holds("obs", "score")


def test_a_column_that_the_user_has_since_changed_is_theirs(cells):
    cells.obs["score"] = 1.0
    cells.obs["kind"] = cells.obs["kind"].cat.rename_categories({"rare": "Epsilon"})
    cells.uns["kind_colors"], theirs = ["red", "blue"], cells.obs.copy()
    Written(cells, "step").remove(everything)
    Written(cells, "step").put_columns("obs", columns(), Quiet())
    pd.testing.assert_frame_equal(cells.obs[["score_input", "kind_input"]], theirs.add_suffix("_input"))
    assert (cells.uns["kind_input_colors"], "kind_colors" in cells.uns) == (["red", "blue"], False)


@pytest.mark.parametrize(("name", "value"), [("kind", "rare"), ("score", 0.5)])
def test_an_edit_to_one_cell_makes_a_column_the_users(cells, tmp_path, name, value):
    cells.obs.loc["cell204", name] = value
    cells[::-1].write_h5ad(tmp_path / "cells.h5ad")
    read = anndata.read_h5ad(tmp_path / "cells.h5ad")
    Written(read, "step").remove(everything)
    assert (list(read.obs), read.obs.loc["cell204", name]) == ([name], value)


def test_removing_spares_other_owners_and_the_parent_of_a_view(cells):
    Written(cells, "other").put("obsm", {"points": np.zeros((500, 2))})
    part = cells[:300]
    Written(part, "step").remove(everything)
    assert (list(part.obs), list(part.obsm), list(cells.obs)) == ([], ["points"], ["score", "kind"])
    assert Written(cells, "step").places(everything) == [("obs", "score"), ("obs", "kind")]


def test_a_second_fit_leaves_nothing_of_the_first_or_of_its_analyses(counts):
    counts = counts.copy()
    del counts.obs["clusters"]
    fresh = ff.tl.velocity(counts, threads=1, copy=True)
    cells = ff.tl.project(counts, fresh, threads=1, copy=True)
    cells.obsm["X_umap"] = fresh.obsm["X_umap"] = fresh.obsm["X_pca"][:, :2]
    ff.tl.velocity_graph(cells, draws=5, threads=1)
    ff.tl.modules(cells, threads=1, key_added="other")
    ff.tl.uncertainty(cells, data_type="droplet", top_genes=20, threads=1)
    for _ in range(2):
        ff.tl.velocity(cells, threads=1)
        assert keys(cells) == keys(fresh)
        assert cells.uns["fit"]["own_clusters"]


def test_a_refit_spares_the_column_that_it_reads_and_an_uncertainty_that_used_no_fit(counts):
    cells = ff.tl.velocity(counts, threads=1, copy=True)
    options = {"data_type": "droplet", "top_genes": 20, "threads": 1}
    ff.tl.uncertainty(cells, **options)
    ff.tl.uncertainty(cells, velocity=None, root="stage1", key_added="alone", **options)
    ff.tl.velocity(cells, cluster_key="uncertainty_cluster", threads=1)
    assert list(cells.obs.filter(like="uncertainty")) == ["uncertainty_cluster"]
    assert {"alone", "uncertainty"} & {*cells.obs, *cells.obsm, *cells.uns} == {"alone"}


def test_a_fit_removes_the_layers_and_arrows_of_another_tools_velocity(counts):
    cells = counts.copy()
    cells.layers["velocity"] = cells.layers["velocity_cycle"] = np.ones(cells.shape)
    cells.obsm["X_tsne"] = cells.obsm["velocity_tsne"] = np.ones((cells.n_obs, 2))
    cells.uns["velocity_params"] = {"embeddings": ["tsne"]}
    ff.tl.velocity(cells, threads=1)
    del cells.obsm["X_tsne"]
    assert keys(cells) == keys(ff.tl.velocity(counts, threads=1, copy=True))


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_command_and_the_notebook_replace_each_others_fits(counts, tmp_path):
    cells = ff.tl.velocity(counts, threads=1, copy=True)
    fresh = keys(cells)
    ff.tl.velocity_graph(cells, draws=5, basis="pca", threads=1)
    ff.tl.fates(cells, threads=1)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    fit(tmp_path / "cells.h5ad", tmp_path / "fit", threads=1)
    read = anndata.read_h5ad(tmp_path / "fit/velocity.h5ad")
    assert (set(read.obs), {"fate_probabilities", "velocity_pca"} & set(read.obsm)) == (fresh["obs"], set())
    ff.tl.velocity(read, seed=1, threads=1)
    assert (set(read.obs), set(read.var)) == (fresh["obs"], fresh["var"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_prepared_cells_keep_the_record_and_get_states_named_by_markers(counts, tmp_path):
    cells = ff.tl.velocity(counts, threads=1, copy=True)
    del cells.obs["clusters"]
    ff.pp.prepare(cells, threads=1).write_h5ad(tmp_path / "cells.h5ad")
    fit(tmp_path / "cells.h5ad", tmp_path / "fit", threads=1)
    read = anndata.read_h5ad(tmp_path / "fit/velocity.h5ad")
    assert not {"time_input", "splicing_rate_input"} & {*read.obs, *read.var}
    renamed = read.copy()
    renamed.obs["clusters"] = read.obs["clusters"].cat.rename_categories("type {}".format)
    for each in (read, renamed):
        ff.tl.velocity_graph(each, graph="mean", threads=1)
    assert all(re.fullmatch(r"\d+ Gene\d+/Gene\d+", name) for name in FitView(read).states.categories)
    assert list(FitView(renamed).states) == list(renamed.obs["clusters"])


def test_drivers_go_with_their_fates_under_any_key(counts):
    cells = ff.tl.velocity(counts, threads=1, copy=True)
    ff.tl.velocity_graph(cells, draws=5, basis="pca", threads=1)
    ff.tl.fates(cells, threads=1)
    ff.tl.drivers(cells, threads=1)
    ff.tl.drivers(cells, threads=1, key_added="same")
    ff.tl.fates(cells, threads=1, key_added="other")
    assert ["drivers" in FitView(cells, key).analyses for key in ("velocity", "same", "other")] == [True, True, False]
    ff.tl.fates(cells, threads=1)
    assert not any("drivers" in FitView(cells, key).analyses for key in ("velocity", "same"))


def test_a_rerun_reads_the_users_capture_times_and_not_our_time(counts):
    cells = counts.copy()
    cells.obs["time"] = days = (cells.obs["true_time"] // 8).astype(int)
    with pytest.warns(UserWarning, match="'time' is now 'time_input'"):
        ff.tl.velocity(cells, time_key="time", threads=1)
    ff.tl.velocity(cells, time_key="time", threads=1)
    assert (cells.uns["fit"]["time_key"], list(cells.obs.filter(like="_input"))) == ("time_input", ["time_input"])
    np.testing.assert_array_equal(cells.obs["time_input"], days)


@pytest.mark.filterwarnings("ignore")
def test_a_fit_outlasts_the_same_lineage_but_not_another(counts):
    cells = ff.tl.velocity(counts, threads=1, copy=True)
    ff.tl.lineage(cells, threads=1)
    assert "time" in cells.obs
    last = counts.obs["clusters"][counts.obs["true_time"].idxmax()]
    with pytest.warns(UserWarning, match="followed another lineage"):
        ff.tl.lineage(cells, root=last, threads=1)
    fresh = keys(ff.tl.lineage(counts, root=last, threads=1, copy=True))
    left = {part: names - fresh[part] for part, names in keys(cells).items() if names != fresh[part]}
    assert left == {"obsm": {"X_pca"}, "obsp": {"distances", "connectivities"}, "uns": {"neighbors"}}


def test_a_fit_keeps_its_clusters_when_new_ones_take_their_name_and_notices_renamed_ones(counts):
    cells = ff.tl.velocity(counts, threads=1, copy=True)
    with pytest.warns(UserWarning, match="'clusters' is now 'clusters_input'"):
        ff.pp.cluster(cells, threads=1)
    ff.tl.transitions(cells, threads=1)
    assert "stage1" in set(cells.uns["downstream"]["transitions"]["from"])
    cells.obs["clusters_input"] = cells.obs["clusters_input"].cat.rename_categories({"stage1": "Stem"})
    with pytest.raises(InputError, match="renamed or added since the fit"):
        ff.tl.transitions(cells, threads=1)


def test_clustering_again_leaves_a_fit_the_clusters_that_it_read(counts):
    cells = counts.copy()
    del cells.obs["clusters"]
    ff.pp.cluster(cells, threads=1)
    first = list(cells.obs["clusters"])
    ff.tl.velocity(cells, threads=1)
    with pytest.warns(UserWarning, match="'clusters' is now 'clusters_input'"):
        ff.pp.cluster(cells, resolution=3, threads=1)
    assert list(FitView(cells).clusters) == first != list(cells.obs["clusters"])


def test_a_part_of_a_backed_file_becomes_an_object_of_its_own(counts, tmp_path):
    counts.copy().write_h5ad(tmp_path / "cells.h5ad")
    part = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")[50:]
    Written(part, "step").put("obsm", {"points": np.zeros((150, 2))})
    assert (part.isbacked, "points" in part.obsm, (counts.X[50:] != part.X).nnz) == (False, True, 0)
