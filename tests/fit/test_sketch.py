"""A fit on a sketch, with every cell placed afterwards, in one task or in shards."""

import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fateflow as ff
from benchmarks.fits import run_here
from benchmarks.planted_atlas import write_atlas
from fateflow.core import limits
from fateflow.core.dataset import lazy_dataset
from fateflow.core.lazy_rows import LazyRows
from fateflow.core.progress import Quiet
from fateflow.errors import InputError
from fateflow.model.project import stream
from fateflow.model.project.labels import carried_labels
from fateflow.model.project.sketch import choose_sketch
from fateflow.posterior.file import load_fit

OPTIONS = {"sketch_cells": 900, "max_steps": 4, "cluster_key": "true_step", "root": "ab"}


@pytest.fixture(scope="module", autouse=True)
def small_atlases():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MOST_CELLS_IN_FULL", 2000)
        patch.setattr(stream, "CELLS_PER_PART", 1000)
        yield


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    write_atlas(path := tmp_path_factory.mktemp("atlas") / "counts.h5ad", 3600, 250, rare_share=0.1)
    cells = anndata.read_h5ad(path)
    cells.obs["sample"] = np.where(np.arange(cells.n_obs) < 1800, "first", "second")
    for name, layer in cells.layers.items():
        if name:
            cells.layers[name] = sparse.diags((np.arange(cells.n_obs) != 7).astype(int), dtype=int) @ layer
    cells.write_h5ad(path)
    return path


@pytest.fixture(scope="module")
def one_task(counts):
    return counts.with_name("one"), run_here("fit", {"counts": counts}, counts.with_name("one"), **OPTIONS)


@pytest.fixture(scope="module")
def shards(counts):
    run_here("fit", {"counts": counts}, counts.with_name("trained"), train_only=True, **OPTIONS)
    given = {"counts": counts, "posterior": counts.with_name("trained") / "posterior.h5"}
    for shard in range(1, 6):  # One more than there are parts.
        run_here("place", given, counts.with_name(f"shard{shard}"), shard=shard, shards=5, threads=1 + shard % 2)
    return given, [counts.with_name(f"shard{shard}") / "placed.h5" for shard in range(1, 6)]


def placed(files):
    return {f"placed.{at}": path for at, path in enumerate(files)}


@pytest.mark.parametrize("dense", [False, True])
def test_lazy_rows_are_the_rows_and_columns_asked_for(dense):
    rng = np.random.default_rng(0)
    values, kept = rng.poisson(1, (5000, 6)), rng.random(5000) < 0.7
    rows = LazyRows.of(values if dense else sparse.csc_matrix(values), "spliced", "f")
    rows = rows.of_rows(kept).of_columns(np.array([1, 4, 5])).of_columns(np.array([0, 2]))
    for some in (slice(None), slice(9, 10), np.array([0, 3, 3000])):
        np.testing.assert_array_equal(rows[some].toarray(), values[kept][some][:, [1, 5]])


def test_a_sketch_keeps_a_rare_state_and_every_sample(tmp_path):
    write_atlas(tmp_path / "counts.h5ad", 12_000, 400)
    cells = anndata.read_h5ad(tmp_path / "counts.h5ad")
    cells.obs["is_rare"] = np.arange(cells.n_obs) % 400 == 133
    markers = np.outer(cells.obs["is_rare"], np.arange(cells.n_vars) < 25)
    cells.layers["spliced"] += sparse.csr_matrix(np.random.default_rng(0).poisson(8 * markers))
    cells.obs["sample"] = cells.obs["sample"].astype(str).mask(np.arange(cells.n_obs) % 400 == 0, "small")
    chosen = choose_sketch(lazy_dataset(cells, "f", None, Quiet()), 1200, Quiet(), 1)
    sketch = cells.obs.iloc[chosen.cells]
    assert chosen.weights.sum() == pytest.approx(12_000, rel=0.1)
    assert chosen.weights @ sketch["is_rare"] == pytest.approx(30, rel=0.5)
    assert len(sketch) < 1400
    assert sketch["is_rare"].sum() >= 15  # Of 30. An even sample has 3.
    assert (sketch["sample"] == "small").sum() == 30


def test_every_cell_is_placed_and_the_dense_layers_are_left_out(counts, one_task):
    out, summary = one_task
    given, cells = anndata.read_h5ad(counts), anndata.read_h5ad(out / "velocity.h5ad")
    assert list(cells.obs_names) == list(given.obs_names.delete(7))
    assert cells.obs["time"].corr(cells.obs["true_time"], "spearman") > 0.9
    assert cells.obs["in_sketch"].sum() == summary["sketch"]["cells"] == 900
    assert sum(row["cells"] for row in summary["direction"]["stretches"]) == cells.obs["stretch"].notna().sum() > 3500
    assert (set(filter(None, cells.layers)), list(cells.obsp)) == ({"spliced", "unspliced", "velocity_sample"}, [])
    assert not (cells[::2].layers["unspliced"] != given[cells.obs_names[::2], cells.var_names].layers["unspliced"]).nnz


def test_a_sketchs_cell_has_the_votes_of_the_cells_that_it_stands_for(one_task):
    fit = load_fit(one_task[0] / "posterior.h5")
    assert sum(fit.record["sketch"]["weights"]) == pytest.approx(3600, rel=0.1)
    leans = np.arange(len(fit.cells)) % 3 > 0
    labels = {"state": pd.Categorical(np.where(leans, "rare", "common"))}
    for weights, winner in ((1, "rare"), (np.where(leans, 1, 10), "common")):
        assert (carried_labels(labels, fit.posterior, fit.posterior, weights)["state"] == winner).mean() > 0.9


def test_layers_on_request_are_those_that_all_layers_writes(counts, one_task, tmp_path):
    out, _ = one_task
    run_here("fit", {"counts": counts, "posterior": out / "posterior.h5"}, tmp_path, all_layers=True)
    written, small = (anndata.read_h5ad(folder / "velocity.h5ad") for folder in (tmp_path, out))
    pd.testing.assert_frame_equal(written.obs, small.obs)
    assert "distances" in written.obsp
    asked = ff.tl.layers(small[100:400], copy=True, threads=1)
    for name in ("Ms", "Mu", "velocity"):
        expected = written.layers[name][100:400]
        assert np.abs(asked.layers[name] - expected).mean() < 0.01 * np.abs(expected).mean()


def test_shards_give_the_numbers_of_one_task(one_task, shards, tmp_path):
    given, files = shards
    summary = run_here("fit", given | placed(files[::-1]), tmp_path)
    gathered, whole = (anndata.read_h5ad(folder / "velocity.h5ad") for folder in (tmp_path, one_task[0]))
    for table in ("obs", "var"):
        pd.testing.assert_frame_equal(getattr(gathered, table), getattr(whole, table), check_exact=True)
    np.testing.assert_array_equal(gathered.obsm["X_pca"], whole.obsm["X_pca"])
    assert summary["direction"] == one_task[1]["direction"]


def test_a_gathering_needs_each_shard_of_its_own_posterior_once(one_task, shards, tmp_path):
    given, files = shards
    for inputs, message in (
        (given | placed(files[1:]), "lacks shard '1' of 5"),
        (given | placed([*files, shutil.copy(files[1], tmp_path)]), "shard 2 twice"),
        (given | placed([given["posterior"]]), "is not a shard"),
        (given | placed(files) | {"posterior": one_task[0] / "posterior.h5"}, "was not placed on"),
    ):
        with pytest.raises(InputError, match=message):
            run_here("fit", inputs, tmp_path / "out")


def test_a_wrong_label_or_count_anywhere_is_refused_before_training(counts):
    cells = anndata.read_h5ad(counts)
    with pytest.raises(InputError, match="no cluster 'xy'"):
        ff.tl.velocity(cells, **OPTIONS | {"root": "xy"})
    cells.layers["spliced"].data[-1] = -1
    with pytest.raises(InputError, match="does not hold raw counts"):
        ff.tl.velocity(cells, **OPTIONS)


def test_the_function_gives_the_jobs_times(counts, one_task):
    cells = ff.tl.velocity(anndata.read_h5ad(counts), copy=True, threads=1, progress=False, **OPTIONS)
    written = anndata.read_h5ad(one_task[0] / "velocity.h5ad").obs
    assert "velocity" not in cells.layers
    assert pd.isna(cells.obs["stretch"].iloc[7])
    difference = (cells.obs["time"] - written["time"]).dropna().abs()
    assert difference.quantile(0.99) < 0.05 * written["time"].max()  # The empty cell moves the others' draws.
