import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import anndata
import numpy as np
import pytest
from scipy import sparse

from fateflow.counting.cellbender import _checkpoint_name, judge_calls
from fateflow.counting.cells import call_sample_cells
from fateflow.counting.labels import label_cells
from fateflow.counting.settings import CellSettings
from fateflow.errors import CancelledError, FateflowError, InputError, OutOfMemoryError, StorageError
from fateflow.io.starsolo import read_matrix
from launches import wait_until
from sequencing import summary_of

CELLS, NUCLEI, EMPTIES, GENES = 80, 20, 1500, 30
AMBIENT = {"spliced": np.linspace(0.1, 0.7, GENES), "unspliced": np.linspace(0.2, 0.0, GENES)}


@pytest.fixture(scope="module")
def droplets(tmp_path_factory):
    """Cells first, then nuclei with almost no spliced counts, then empty droplets."""
    rng = np.random.default_rng(0)
    sizes = [CELLS, NUCLEI, EMPTIES]
    own = {"spliced": np.repeat([20, 0.1, 0], sizes), "unspliced": np.repeat([5, 20, 0], sizes)}
    layers = {name: sparse.csr_matrix(rng.poisson(own[name][:, None] + AMBIENT[name]), dtype=np.int32) for name in own}
    path = tmp_path_factory.mktemp("droplets") / "raw.h5ad"
    anndata.AnnData(layers["spliced"] + layers["unspliced"], layers=layers).write_h5ad(path)
    return path


def test_without_cellbender_introns_count_and_each_layer_has_its_own_ambient_profile(fateflow, droplets, tmp_path):
    fateflow("call-cells", droplets, "--sample", "s", "--skip-cellbender", "--out", tmp_path)
    cells, raw = anndata.read_h5ad(tmp_path / "cells.h5ad"), anndata.read_h5ad(droplets)
    assert list(cells.obs_names) == list(raw.obs_names[: CELLS + NUCLEI])
    assert cells.uns["cell_calling"] == {"method": "total counts", "barcodes": raw.n_obs}
    for layer, planted in AMBIENT.items():
        assert (cells.layers[layer] != raw[cells.obs_names].layers[layer]).nnz == 0
        np.testing.assert_allclose(cells.var[f"ambient_{layer}"], planted, atol=0.07)  # Three standard errors.
        share = planted.sum() * cells.n_obs / cells.layers[layer].sum()
        assert summary_of(tmp_path)["ambient_share"][layer] == pytest.approx(share, rel=0.05)


def test_cellbender_calls_the_cells_of_a_real_run(fateflow, data, tmp_path):
    options = ["--sample", "brain", "--cellbender-preset", "quick", "--threads", 1, "--out", tmp_path / "two words"]
    fateflow("call-cells", data / "droplets/raw", *options)
    cells = anndata.read_h5ad(tmp_path / "two words/cells.h5ad")
    raw = read_matrix(data / "droplets/raw")[cells.obs_names]
    assert 100 <= cells.n_obs <= 125
    assert (cells.X > raw.X).nnz == 0
    assert 0.005 < 1 - cells.X.sum() / raw.X.sum() < 0.03
    kept = {"cells.h5ad", "summary.json", "cellbender.log", "cellbender.pdf", "cellbender_metrics.csv"}
    assert {path.name for path in (tmp_path / "two words").iterdir()} == kept


@pytest.mark.parametrize("source", ["simulated", "real"])
def test_a_cells_only_matrix_is_told_how_to_skip_the_step(fateflow, droplets, tmp_path, request, source):
    raw = (
        read_matrix(request.getfixturevalue("data") / "droplets/raw")
        if source == "real"
        else anndata.read_h5ad(droplets)
    )
    cells = raw[raw.X.sum(axis=1).A1 >= 500].copy()
    cells.write_h5ad(tmp_path / "filtered.h5ad")
    command = ["call-cells", tmp_path / "filtered.h5ad", "--sample", "s", "--out", tmp_path / "out"]
    message = fateflow(*command, expect=2).stderr
    assert "Sample 's': filtered.h5ad has no empty droplets" in message
    assert "--skip_cellbender" in message
    assert not (tmp_path / "out").exists()

    fateflow(*command, "--skip-cellbender")
    assert summary_of(tmp_path / "out")["cells"] == cells.n_obs


def test_a_missing_gpu_is_not_passed_off_as_bad_input(fateflow, droplets, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    options = ["--sample", "s", "--device", "cuda", "--out", tmp_path, "--refusal", tmp_path / "refusal.txt"]
    assert "finds no GPU" in fateflow("call-cells", droplets, *options, expect=4).stderr
    assert not list(tmp_path.iterdir())


def test_cellbender_warns_of_a_cpu_and_its_failure_is_reported(fateflow, droplets, tmp_path):
    options = ["--sample", "s", "--device", "cpu", "--cellbender-args=--epochs many", "--out", tmp_path]
    message = fateflow("call-cells", droplets, *options, expect=1).stderr
    assert message.startswith("CellBender is running on the CPU")
    assert "Sample 's': CellBender wrote no cells (status 2" in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("called", "left", "verdict"),
    [(100, 98, None), (70, 98, "warn"), (100, 60, "warn"), (250, 98, "warn"), (15, 60, "refuse"), (100, 101, "refuse")],
)
def test_cellbenders_result_is_judged(called, left, verdict):
    counts, order = sparse.csr_matrix(np.full((1000, 3), 100)), np.arange(1000)
    result = counts, order < 100, order < called, sparse.csr_matrix(np.full((called, 3), left))
    if verdict == "refuse":
        with pytest.raises(InputError, match="--skip_cellbender"):
            judge_calls(*result)
    else:
        assert bool(judge_calls(*result)) == (verdict == "warn")


@pytest.mark.parametrize(
    ("said", "status", "error", "message"),
    [
        ("Inference procedure stopped by keyboard interrupt... will save", 0, CancelledError, "was interrupted"),
        ("OSError: [Errno 28] No space left on device", 1, StorageError, "could not write"),
        ("Completed remove-background.", 0, StorageError, "result is not whole"),
        ("CUDA error: out of memory\nCompile with TORCH_USE_CUDA_DSA", 1, OutOfMemoryError, "The GPU is full"),
        ("DefaultCPUAllocator: can't allocate memory", 1, OutOfMemoryError, "Give this step more"),
    ],
)
def test_cellbenders_status_is_not_taken_on_trust(droplets, tmp_path, monkeypatch, said, status, error, message):
    (tmp_path / "python").write_text(f'#!/bin/sh\necho "{said}" >&2\necho cut >cellbender_filtered.h5\nexit {status}\n')
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    with pytest.raises(error, match=message):
        call_sample_cells(droplets, tmp_path / "out", CellSettings(sample="s", device="cpu"))
    assert not (tmp_path / "out").exists()


def test_auto_leaves_a_full_gpu_for_the_cpu_and_cuda_does_not(droplets, tmp_path, monkeypatch):
    said = 'case "$*" in *--cuda*) echo CUDA out of memory ;; *) echo reached the CPU ;; esac'
    (tmp_path / "python").write_text(f"#!/bin/sh\n{said} >&2\nexit 1\n")
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    monkeypatch.setattr("fateflow.core.devices.choose_device", lambda *_: SimpleNamespace(type="cuda"))
    for device, message in {"auto": "reached the CPU", "cuda": "The GPU is full"}.items():
        with pytest.raises(FateflowError, match=message):
            call_sample_cells(droplets, tmp_path / "out", CellSettings(sample="s", device=device))


def test_a_label_replaces_its_own_copy_and_no_other_file(droplets, tmp_path):
    for day in (1, 2):
        label_cells(droplets, f'{{"day": {day}}}', tmp_path / "s.h5ad")
    assert set(anndata.read_h5ad(tmp_path / "s.h5ad").obs["day"]) == {2}
    (tmp_path / "mine.h5ad").write_bytes(droplets.read_bytes())
    with pytest.raises(InputError, match="did not write"):
        label_cells(droplets, "{}", tmp_path / "mine.h5ad")


@pytest.mark.slow
def test_a_stopped_cellbender_goes_on_from_its_own_checkpoint(fateflow, droplets, tmp_path):
    saves = tmp_path / "saves"
    options = ["--sample", "s", "--cellbender-preset", "quick", "--threads", "1", "--checkpoints", saves]
    command = ["call-cells", droplets, *options, "--device", "cpu", "--out", tmp_path / "out"]
    with subprocess.Popen([Path(sys.executable).with_name("fateflow"), *command], stderr=subprocess.DEVNULL) as first:
        wait_until(lambda: any(saves.glob("*.tar.gz")))
        first.terminate()
    assert not (tmp_path / "out").exists()
    assert "Checkpoint loaded successfully" in fateflow(*command).stderr
    assert not list(saves.glob("*.tar.gz"))


def test_other_counts_have_another_checkpoint():
    names = {
        _checkpoint_name(sparse.csr_matrix(counts), [], "s") for counts in ([[1, 0]], [[0, 1]], [[2, 0]], [[1, 0]])
    }
    assert len(names) == 3
