"""`ff.pp` gives the command's numbers, as a whole and step by step."""

import inspect

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fateflow as ff
from count_files import planted_counts, write_h5ad
from fateflow.errors import InputError
from fateflow.settings.prepare import PrepareSettings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def raw_run(seed):
    """130 cells, of which 9 are doublets, and 300 empty droplets."""
    raw, rng = planted_counts(439, seed=seed, depth=2), np.random.default_rng(seed)
    for name in ("spliced", "unspliced", "ambiguous"):
        dense = raw.layers[name].toarray()
        dense[:9] += np.roll(dense[429:438], 1, axis=0)
        dense[130:] = rng.binomial(dense[130:], 0.01)
        raw.layers[name] = sparse.csr_matrix(dense)
    raw.obs = raw.obs[[]]
    return raw


def test_the_functions_and_the_command_agree(run, tmp_path):
    samples = {"a": raw_run(0), "b": raw_run(1)}
    table = pd.concat(pd.DataFrame({"sample": key, "age": 0.5}, each.obs_names[:125]) for key, each in samples.items())
    table.to_csv(tmp_path / "cells.csv")
    paths = [write_h5ad(each, tmp_path / f"{name}.h5ad") for name, each in samples.items()]
    command = run(paths, annotations=tmp_path / "cells.csv")
    assert set(command.dropped_cells["reason"]) == {"empty_droplet", "not_in_annotations", "doublet"}

    whole = ff.pp.prepare(samples, annotations=table, threads=1)
    stepwise = ff.pp.merge({name: ff.pp.call_cells(each, copy=True) for name, each in samples.items()})
    ff.pp.annotate(stepwise, table)
    ff.pp.filter_cells(stepwise)
    ff.pp.doublets(stepwise, subset=True, threads=1)
    ff.pp.cluster(stepwise, threads=1)
    ff.pp.embed(stepwise, threads=1)
    ff.pp.markers(stepwise)

    for made in (whole, stepwise):
        cells = anndata.read_h5ad(write_h5ad(made, tmp_path / "back.h5ad"))
        columns = ["sample", "age", "total_counts", "doublet_score", "clusters"]
        pd.testing.assert_frame_equal(cells.obs[columns], command.cells.obs[columns])
        for key in ("X_pca", "X_umap"):
            np.testing.assert_array_equal(cells.obsm[key], command.cells.obsm[key])
        pd.testing.assert_frame_equal(cells.varm["ambient_spliced"], command.cells.varm["ambient_spliced"])
        assert list(cells.uns["markers"]["gene"]) == list(command.markers["gene"])
        np.testing.assert_allclose(cells.uns["markers"]["score"], command.markers["score"], rtol=1e-5)  # Six digits.
    assert len(whole.uns["dropped_cells"]) == len(command.dropped_cells)


def test_the_users_data_stay(tmp_path):
    adata = planted_counts()
    adata.X = np.log1p(adata.layers["spliced"].toarray())
    adata.obs["clusters"], adata.obsm["X_umap"] = adata.obs["truth"], np.arange(180.0).reshape(90, 2)
    before = adata.copy()
    prepared = ff.pp.prepare(adata)
    write_h5ad(prepared, tmp_path / "empty tables.h5ad")
    prepared.layers["spliced"].data[:], prepared.obsm["X_umap"][:] = 0, 0
    assert "leiden" in ff.pp.cluster(adata, key_added="leiden", copy=True).obs
    pd.testing.assert_frame_equal(adata.obs, before.obs)
    with pytest.warns(UserWarning, match="now 'clusters_input'"):
        ff.pp.cluster(adata)
    ff.pp.cluster(adata, resolution=3)
    with pytest.warns(UserWarning, match="X_umap was kept"):
        ff.pp.embed(adata)
    assert list(adata.obs) == ["truth", "clusters_input", "clusters"]
    np.testing.assert_array_equal(adata.X, before.X)
    np.testing.assert_array_equal(adata.obsm["X_umap"], before.obsm["X_umap"])
    assert (adata.layers["spliced"] != before.layers["spliced"]).nnz == 0


def test_refusals_name_keywords_and_change_nothing():
    adata = planted_counts()
    with pytest.raises(InputError, match="`keep_clusters`: there is no cluster"):
        ff.pp.prepare(adata, cluster_key="truth", keep_clusters="none")
    with pytest.raises(InputError, match=r"No cell would be left \(90 few_counts"):
        ff.pp.filter_cells(adata, min_counts=10**6)
    with pytest.raises(InputError, match="`sample_key`"):
        ff.pp.doublets(adata, sample_key="donor")
    assert (adata.n_obs, list(adata.obs)) == (90, ["truth"])


def test_defaults_are_the_commands():
    fields = PrepareSettings.model_fields
    assert set(fields) - set(inspect.signature(ff.pp.prepare).parameters) == {"sample_name"}
    for function in ff.pp.__all__:
        for name, parameter in inspect.signature(getattr(ff.pp, function)).parameters.items():
            assert name not in fields or parameter.default == fields[name].default


@pytest.mark.parametrize("cells_for_covariance", [0, 5000])
def test_the_embedding_is_the_same_whatever_the_threads(monkeypatch, cells_for_covariance):
    monkeypatch.setattr("fateflow.qc.expression.CELLS_FOR_COVARIANCE", cells_for_covariance)
    monkeypatch.setattr("fateflow.qc.expression.CELLS_PER_DENSE_CHUNK", 256)
    counts = np.random.default_rng(0).poisson(2, (2, 600, 700))
    cells = anndata.AnnData(counts[0], layers={"spliced": counts[0], "unspliced": counts[1]})
    one, two = (ff.pp.embed(cells, threads=threads, copy=True).obsm for threads in (1, 2))
    for key in ("X_pca", "X_umap"):
        np.testing.assert_array_equal(one[key], two[key])
