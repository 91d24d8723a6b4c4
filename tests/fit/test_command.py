"""`fateflow fit`, as a user runs it."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import torch

from fateflow.errors import InputError
from fateflow.fit import fit
from fateflow.io.provenance import file_digest
from fateflow.posterior.file import load_fit
from fateflow.simulate.counts import simulate_counts

OPTIONS = "--max-steps", 200, "--threads", 1, "--device", "cpu"


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    data = simulate_counts(300, 120, seed=0)
    data.obs["clusters"] = data.obs["clusters"].cat.rename_categories({"stage1": "=1+1"})
    data.obsm["X_umap"] = np.random.default_rng(0).normal(size=(300, 2))
    path = tmp_path_factory.mktemp("a folder") / "my counts.h5ad"
    data.write_h5ad(path)
    return path


@pytest.fixture(scope="module")
def first(counts, fateflow):
    out = counts.with_name("first")
    return out, fateflow("fit", counts, "--out", out, *OPTIONS).stderr


def assert_same_numbers(one, other):
    one, other = (anndata.read_h5ad(folder / "velocity.h5ad") for folder in (one, other))
    pd.testing.assert_frame_equal(one.obs, other.obs, check_exact=True)
    pd.testing.assert_frame_equal(one.var, other.var, check_exact=True)
    np.testing.assert_array_equal(one.layers["velocity"], other.layers["velocity"])


def test_the_results_and_what_the_terminal_says(counts, first):
    out, terminal = first
    tables = {"cells.csv", "genes.csv", "transitions.csv"}
    files = {"velocity.h5ad", "posterior.h5", "signatures.h5ad", "summary.json", *tables}
    assert {path.name for path in out.iterdir()} == files
    given, result = anndata.read_h5ad(counts), anndata.read_h5ad(out / "velocity.h5ad")
    pd.testing.assert_frame_equal(result.obs[given.obs.columns], given.obs)
    np.testing.assert_array_equal(result.obsm["X_umap"], given.obsm["X_umap"])
    assert result.obs["time"].min() == 0
    assert result.obs["time"].corr(result.obs["true_time"], "spearman") > 0.98
    summary = json.loads((out / "summary.json").read_text())
    assert {*summary["files"], "summary.json"} == files
    assert summary["inputs"] == {counts.name: file_digest(counts)}
    assert summary["direction"]["verdict"] == result.uns["direction"]["verdict"] == "supported"
    assert pd.read_csv(out / "transitions.csv")["from"][0] == "'=1+1"
    assert "Training: 100%" in terminal
    assert "Direction: supported" in terminal


def test_the_same_seed_gives_the_same_numbers_through_the_function(counts, first, tmp_path):
    assert fit(counts, tmp_path, max_steps=200, threads=1, device="cpu")["cells"] == 300
    assert_same_numbers(first[0], tmp_path)


def test_a_killed_fit_goes_on_from_its_checkpoint_and_ends_with_the_same_numbers(counts, first, fateflow, tmp_path):
    kept = tmp_path / "checkpoints"
    options = "--checkpoints", kept, *OPTIONS
    command = Path(sys.executable).with_name("fateflow"), "fit", counts, "--out", tmp_path / "killed", *options
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as killed:
        while killed.poll() is None and not [path for path in kept.glob("*") if not path.suffix]:
            time.sleep(0.01)
        killed.kill()
    assert not (tmp_path / "killed" / "summary.json").exists()
    elsewhere = shutil.copy(counts, tmp_path)
    assert "Going on from the checkpoint" in fateflow("fit", elsewhere, "--out", tmp_path / "again", *options).stderr
    assert_same_numbers(first[0], tmp_path / "again")
    assert not list(kept.glob("*"))


def test_a_saved_posterior_is_summarised_without_training(counts, first, fateflow, tmp_path):
    shutil.copy(first[0] / "posterior.h5", tmp_path)
    done = fateflow("fit", counts, "--out", tmp_path, "--posterior", tmp_path / "posterior.h5", "--threads", 1)
    assert "Training" not in done.stderr
    assert_same_numbers(first[0], tmp_path)


def test_a_posterior_reloads_as_plain_arrays_and_gives_the_published_times(first):
    with h5py.File(first[0] / "posterior.h5") as file:
        kinds = set()
        file.visititems(lambda _, item: kinds.add(item.dtype.kind) if isinstance(item, h5py.Dataset) else None)
    assert kinds == {"f", "i", "O"}
    saved, result = load_fit(first[0]), anndata.read_h5ad(first[0] / "velocity.h5ad")
    hours = torch.stack([draw.time for draw in saved.posterior.draws()]).mean(0) - result.uns["fit"]["time_origin"]
    np.testing.assert_allclose(hours, result.obs["time"], atol=1e-4)
    assert saved.genes == result.var_names.tolist()
    assert load_fit(first[0], "meta").posterior.centre().time.is_meta


def test_a_result_never_replaces_the_input(first):
    with pytest.raises(InputError, match="would replace the input"):
        fit(first[0] / "velocity.h5ad", first[0])


def test_other_files_are_not_taken_for_a_posterior(counts, first, tmp_path):
    with pytest.raises(InputError, match="not a fateflow posterior"):
        load_fit(counts)
    with h5py.File(shutil.copy(first[0] / "posterior.h5", tmp_path), "r+") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(InputError, match="newer fateflow"):
        load_fit(tmp_path)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scvelo_and_cellrank_read_the_result_with_their_defaults(first):
    import cellrank
    import scvelo

    result = anndata.read_h5ad(first[0] / "velocity.h5ad")
    scvelo.tl.velocity_graph(result, show_progress_bar=False)
    kernel = cellrank.kernels.VelocityKernel(result)
    kernel.compute_transition_matrix(show_progress_bar=False)
    hours = result.obs["true_time"].to_numpy()
    for flow in (scvelo.utils.get_transition_matrix(result), kernel.transition_matrix):
        assert (flow @ hours > hours).mean() > 0.75  # Chance is a half, and the latest cells cannot go on.


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("truncated", "truncated, damaged"),
        ("no layers", "no 'spliced' or 'unspliced' layer"),
        ("unknown root", "no cluster 'Beta'"),
        ("missing", "does not exist"),
        ("normalised", "does not hold raw counts"),
    ],
)
def test_bad_input_exits_with_2_and_one_line_and_writes_nothing(counts, fateflow, tmp_path, request, case, message):
    path = tmp_path / "bad.h5ad"
    if case == "truncated":
        path.write_bytes(counts.read_bytes()[:50_000])
    elif case == "no layers":
        anndata.AnnData(np.ones((40, 40))).write_h5ad(path)
    elif case == "unknown root":
        path = counts
    elif case == "normalised":
        path = request.getfixturevalue("data") / "formats" / "scvelo_normalised.h5ad"
    done = fateflow("fit", path, "--out", tmp_path / "out", "--root", "Beta", expect=2)
    (line,) = done.stderr.splitlines()
    assert message in line
    assert path.name in line
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_has_its_own_exit_code(counts, fateflow, tmp_path):
    assert "no GPU" in fateflow("fit", counts, "--out", tmp_path, "--device", "cuda", expect=4).stderr
