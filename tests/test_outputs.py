"""A step replaces only what it wrote before, and says nothing of where its inputs are kept."""

import importlib
import json
import os
import random
import resource
from contextlib import contextmanager
from pathlib import Path

import anndata
import numpy as np
import pytest

from fateflow.core.startup import writable_caches
from fateflow.errors import InputError, StorageError
from fateflow.io.outputs import step_output
from fateflow.io.paths import distinct_names, files_in, without_folders
from fateflow.io.provenance import file_digest, write_summary
from fateflow.io.safe_hdf5 import write_h5ad, writing_hdf5
from fateflow.rpc.rescue import remove_rescued, rescue
from fateflow.settings.base import Settings
from fateflow.simulate.counts import simulate_counts


class Arguments(Settings):
    star_args: str = ""


def put(path, text="the user's"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def run(out, step, *names, inputs=(), text="ours", warnings=(), settings=None, **options):
    with step_output(out, step, inputs, **options) as folder:
        for name in names:
            put(folder / name, text)
        digests = {path: file_digest(path) for path in inputs}
        settings = settings or Settings()
        write_summary(folder, step=step, settings=settings, inputs=digests, libraries=[], warnings=warnings, results={})
    return json.loads((out / "summary.json").read_text())


def contents(folder):
    return {name: (folder / name).read_text() for name in files_in(folder)}


def assert_refused_before_work(out, step, message, inputs=()):
    before = contents(out)
    with pytest.raises(InputError, match=message), step_output(out, step, inputs):
        pytest.fail("The work began.")
    assert contents(out) == before


@pytest.mark.parametrize(
    ("step", "name", "text"),
    [
        ("fit", "cells.csv", "a,b"),
        ("prepare", "markers.csv", ""),
        ("downstream", "module_12.pdf", ""),
        ("spatial", "slide2_time.png", ""),
        ("simulate", "slide/spatial/tissue_positions.csv", ""),
        ("index", "Genome", ""),
        *(("fit", "summary.json", text) for text in ("notes", "{}", "[1]", '{"step": "fit"}')),
    ],
)
def test_a_users_file_is_not_replaced(tmp_path, step, name, text):
    put(tmp_path / name, text)
    assert_refused_before_work(tmp_path, step, f"holds '{name}'")


def test_a_file_added_beside_earlier_results_is_not_replaced(tmp_path):
    run(tmp_path, "downstream", "cells.csv")
    put(tmp_path / "risk_genes.csv")
    assert_refused_before_work(tmp_path, "downstream", r"holds 'risk_genes\.csv'")


def test_another_steps_folder_is_refused(tmp_path):
    run(tmp_path, "prepare", "counts.h5ad")
    assert_refused_before_work(tmp_path, "fit", "holds the results of 'fateflow prepare'")


@pytest.mark.parametrize("linked", [False, True])
def test_an_earlier_result_that_is_now_an_input_is_not_replaced(tmp_path, linked):
    run(out := tmp_path / "out", "uncertainty", "cells.csv")
    (tmp_path / "table.csv").symlink_to(out / "cells.csv")
    assert_refused_before_work(
        out, "uncertainty", "the input", [tmp_path / ("table.csv" if linked else "out/cells.csv")]
    )


def test_a_file_that_appears_during_the_work_is_not_replaced(tmp_path):
    def work():
        with step_output(tmp_path, "fit") as folder:
            put(folder / "cells.csv", "ours")
            put(tmp_path / "cells.csv")

    with pytest.raises(InputError, match=r"cells\.csv"):
        work()
    assert contents(tmp_path) == {"cells.csv": "the user's"}


@pytest.mark.parametrize("released", [False, True])
def test_a_second_run_removes_all_of_the_first_and_nothing_else(tmp_path, released):
    put(tmp_path / "notes.csv")
    summary = run(tmp_path, "simulate", "counts.h5ad", "tfs.txt", "slide/spatial/tissue_positions.csv", text="first")
    if released:
        del summary["files"], summary["outputs"]
        put(tmp_path / "summary.json", json.dumps(summary))
    put(tmp_path / "samplesheet.csv")
    run(tmp_path, "simulate", "counts.h5ad", text="second")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "counts.h5ad",
        "notes.csv",
        "samplesheet.csv",
        "summary.json",
    ]
    assert (tmp_path / "counts.h5ad").read_text() == "second"


def test_an_edited_summary_removes_nothing_outside_its_folder(tmp_path):
    summary, outside = run(out := tmp_path / "out", "fit"), put(tmp_path / "outside")
    put(out / "summary.json", json.dumps(summary | {"files": ["../outside", str(outside)]}))
    run(out, "fit")
    assert outside.exists()


def test_a_posterior_may_come_back_to_its_own_place(tmp_path):
    saved = put(tmp_path / "posterior.h5", "ours")
    assert run(tmp_path, "fit", "posterior.h5", copied=[saved])["outputs"] == {"posterior.h5": file_digest(saved)}


def test_rescued_files_replace_only_rescued_files_and_go_with_the_next_success(tmp_path):
    out, staging = tmp_path / "out", tmp_path / "staging"
    put(out / "rescued/posterior.h5")
    for text in ("first", "second"):
        put(staging / "posterior.h5", text)
        rescue(staging, out, "fit", [])
        assert {path.read_text() for path in out.glob("rescued*/*")} == {"the user's", text}
    remove_rescued(out, "fit", [out / "rescued-2/posterior.h5"])
    assert (out / "rescued-2/posterior.h5").exists()
    remove_rescued(out, "fit", [])
    assert contents(out) == {"rescued/posterior.h5": "the user's"}


def test_a_summary_keeps_namesakes_apart_and_holds_no_path(tmp_path):
    inputs = [put(tmp_path / "my data" / sample / "raw/counts.h5ad", sample) for sample in ("day1", "day2")]
    warnings = [f"{inputs[0]} is odd, and so is '{inputs[1].parent}'. See /opt/site/notes.txt on CD4/CD8."]
    settings = Arguments(star_args=f"--sjdbFileChrStartEnd {tmp_path}/junctions.tab")
    summary = run(tmp_path / "out", "prepare", inputs=inputs, warnings=warnings, settings=settings)
    assert summary["inputs"] == {f"day{day}/counts.h5ad": file_digest(inputs[day - 1]) for day in (1, 2)}
    assert summary["warnings"] == ["day1/counts.h5ad is odd, and so is 'raw'. See notes.txt on CD4/CD8."]
    assert summary["settings"] == {"star_args": "--sjdbFileChrStartEnd junctions.tab"}


def test_any_paths_get_distinct_names_that_stay_as_they_are():
    chance = random.Random(0)
    for _ in range(300):
        starts, parts = ["", "/", "../"], ["a", "b", "1"]
        paths = {chance.choice(starts) + "/".join(chance.choices(parts, k=chance.randint(1, 4))) for _ in range(6)}
        names = distinct_names(sorted(paths))
        assert len(set(names.values())) == len(paths)
        assert all(Path(name).name == Path(path).name and name[0] not in "/." for path, name in names.items())
        assert list(distinct_names(names.values()).values()) == list(names.values())


@pytest.mark.parametrize("text", ["T / NK", "G2/M", "https://example.org/a/b", "1/h or a/b/c"])
def test_text_that_is_no_path_stays(text):
    assert without_folders(text, {"/data/a/b": "b"}) == text


@contextmanager
def files_up_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("compression", [{}, {"compression": "gzip"}])
def test_an_h5ad_is_whole_or_one_error_wherever_the_disk_fills(tmp_path, compression):
    cells, path = simulate_counts(200, 100, seed=0), tmp_path / "cells.h5ad"
    write_h5ad(cells, path, **compression)
    read, whole = anndata.read_h5ad(path), path.stat().st_size
    assert read.obs.equals(cells.obs)
    assert (read.layers["unspliced"] != cells.layers["unspliced"]).nnz == 0
    for size in np.linspace(0, whole - 1, 12, dtype=int):
        with pytest.raises(StorageError, match="File too large"), files_up_to(size):
            write_h5ad(cells, path, **compression)


def test_a_disk_that_fills_under_tiles_is_one_error(tmp_path):
    def stream():
        with writing_hdf5(tmp_path / "tiles.h5") as file:
            layer = file.create_dataset("layer", (4000, 1000), np.float32, chunks=(100, 50))
            for start in range(0, 4000, 150):
                layer[start : start + 150] = 1

    with pytest.raises(StorageError), files_up_to(10**6):
        stream()


def test_a_home_that_cannot_be_written_gets_private_caches(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("HOME", str(put(tmp_path / "not a folder")))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"):
        monkeypatch.delenv(name, raising=False)
    before, folders = dict(os.environ), []
    for _ in range(3):
        with writable_caches():
            folders.append(Path(os.environ["XDG_CACHE_HOME"]))
            assert folders[-1].stat().st_mode & 0o777 == 0o700
        if len(folders) == 2:
            folders[0].chmod(0o777)
    assert folders[0] == folders[1] != folders[2]
    assert dict(os.environ) == before


def test_a_kernel_runs_where_neither_its_package_nor_the_home_can_be_written(tmp_path, monkeypatch):
    """A file in a folder's place stops even root."""
    put(tmp_path / "__pycache__")
    put(tmp_path / "locked.py", "from fateflow.core.kernel import kernel\n@kernel()\ndef twice(x): return 2 * x")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setenv("HOME", str(put(tmp_path / "home")))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert importlib.import_module("locked").twice(21) == 42
    assert list(tmp_path.glob("fateflow-cache-*/**/locked.twice*.nbi"))
