"""What the user gave is used, or the run says that it was not."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import count_files as files
from count_files import TYPES, barcodes, planted_counts, write_h5ad
from fateflow.errors import InputError

POINTS = np.random.default_rng(0).normal(size=(90, 3))


def saved(table, tmp_path):
    table.to_csv(tmp_path / "cells.csv")
    return tmp_path / "cells.csv"


def thinned(counts, rows, share):
    rng = np.random.default_rng(0)
    for name in ("spliced", "unspliced", "ambiguous"):
        dense = counts.layers[name].toarray()
        dense[rows] = rng.binomial(dense[rows], share)
        counts.layers[name] = sparse.csr_matrix(dense)
    return counts


@pytest.mark.parametrize("where", ["counts", "table"])
def test_blank_labels_stay_missing(run, tmp_path, where):
    counts = planted_counts()
    labels = pd.DataFrame({"Cell.Type": ["", " ", "NA", "nan", *counts.obs["truth"][4:]]}, counts.obs_names)
    counts.obs = labels if where == "counts" else labels[[]]
    annotations = saved(labels, tmp_path) if where == "table" else None
    result = run(write_h5ad(counts, tmp_path / "s.h5ad"), annotations=annotations)
    assert list(result.cells.obs["clusters"].isna()) == [True] * 4 + [False] * 86
    assert set(result.summary["clusters"]) == set(result.markers["cluster"]) == set(TYPES)
    assert "4 cells have no 'Cell.Type'" in result.warnings


def test_running_numbers_join_nothing_but_a_column_of_barcodes_does(run, tmp_path):
    counts = planted_counts()
    table = counts.obs.reset_index(names="barcode").sample(frac=1, random_state=0, ignore_index=True)
    named = write_h5ad(counts, tmp_path / "named.h5ad")
    counts.obs = counts.obs.reset_index(names="CellID").rename(index=str, columns={"truth": "own"})
    with_column = write_h5ad(counts, tmp_path / "column.h5ad")
    obs = run(with_column, annotations=saved(table, tmp_path)).cells.obs
    assert list(obs["truth"]) == list(obs["own"])
    del counts.obs["CellID"]
    for path, annotations, message in [
        (with_column, table.assign(barcode=barcodes(90, np.random.default_rng(9))), "matches too few"),
        (write_h5ad(counts, tmp_path / "bare.h5ad"), table, "only numbered"),
        (named, table[[]].assign(cell=range(1, 91)), "only numbers its rows"),
    ]:
        with pytest.raises(InputError, match=message):
            run(path, annotations=saved(annotations, tmp_path))


@pytest.mark.parametrize("column", ["clusters", "unusual name"])
def test_an_annotated_barcode_is_a_cell_in_its_own_sample_only(run, tmp_path, column):
    """Two raw runs of the same 700 barcodes. Of each one's 90 cells, 10 are as small as the empty droplets."""
    paths, tables = [], []
    for number, name in enumerate("ab"):
        raw = planted_counts(700, seed=number, depth=2)
        raw.obs_names = np.roll(planted_counts(700).obs_names, 200 * number)
        tables.append(pd.DataFrame({column: ["large"] * 80 + ["small"] * 10, "sample": name}, raw.obs_names[:90]))
        raw.obs = raw.obs[[]]
        paths.append(write_h5ad(thinned(raw, slice(80, None), 0.02), tmp_path / f"{name}.h5ad"))
    result = run(paths, annotations=saved(table := pd.concat(tables), tmp_path))
    assert list(result.cells.obs_names) == list(table["sample"] + "_" + table.index)
    assert result.summary["cells_dropped"] == {"empty_droplet": 1220}
    assert list(result.cells.varm["ambient_spliced"]) == ["a", "b"]


def test_a_raw_file_with_labels_on_its_cells_loses_its_empty_droplets(run, tmp_path):
    raw = thinned(planted_counts(700, depth=2), slice(80, None), 0.02)
    raw.obs["clusters"] = [*raw.obs["truth"][:80], *["small"] * 5, *[""] * 615]
    assert list(run(write_h5ad(raw, tmp_path / "s.h5ad")).cells.obs_names) == list(raw.obs_names[:85])


def as_columns(names):
    return lambda cells: setattr(cells, "obs", cells.obs.assign(**dict(zip(names, POINTS.T, strict=False))))


PLACES = {
    "table in obsm": (
        "X_umap",
        lambda cells: cells.obsm.update(X_umap=pd.DataFrame(POINTS, cells.obs_names, list("xyz"))),
    ),
    "sparse": ("X_pca", lambda cells: cells.obsm.update(X_pca=sparse.csr_matrix(POINTS))),
    "Bioconductor": ("X_umap", lambda cells: cells.obsm.update(UMAP=POINTS)),
    "Loupe's columns": ("X_umap", as_columns(["UMAP-1", "UMAP-2"])),
    "Seurat's columns": ("X_pca", as_columns(["PC_1", "PC_2", "PC_3"])),
}


@pytest.mark.parametrize("place", PLACES)
def test_embeddings_are_kept_from_the_counts_and_from_annotations(run, tmp_path, place):
    (key, add), counts = PLACES[place], planted_counts()
    bare = write_h5ad(counts, tmp_path / "bare.h5ad")
    add(counts)
    results = [run(write_h5ad(counts, tmp_path / "s.h5ad"))]
    other = counts[::-1].copy()
    annotations = write_h5ad(other, tmp_path / "seen.h5ad") if len(counts.obsm) else saved(other.obs, tmp_path)
    for result in [*results, run(bare, annotations=annotations)]:
        np.testing.assert_allclose(result.cells.obsm[key], POINTS[:, : 2 if "Loupe" in place else 3])


def test_what_is_replaced_or_passed_over_is_kept_or_named(run, tmp_path):
    counts = planted_counts()
    counts.obs["age"] = 1
    counts.obsm["X_umap"] = np.where(POINTS > 2, np.nan, POINTS)
    counts.layers["intergenic"] = counts.layers["ambiguous"]
    counts.var["keep"] = np.arange(60) == 5
    table = saved(counts.obs[[]].assign(age=2), tmp_path)
    genes = ["Gene1 Gene2;Gene3\nGene4", "['Gene6', 'gene7']"]
    result = run(write_h5ad(counts, tmp_path / "s.h5ad"), annotations=table, keep_genes=genes)
    assert result.cells.obs[["age", "age_input"]].iloc[0].tolist() == [2, 1]
    np.testing.assert_array_equal(result.cells.obsm["X_umap_input"], counts.obsm["X_umap"])
    assert list(np.flatnonzero(result.cells.var["keep"])) == [1, 2, 3, 4, 5, 6, 7]
    for words in ("'intergenic' are left out", "X_umap does not place", "To use 'truth'"):
        assert words in result.warnings


def test_options_with_nothing_to_act_on_say_so(run, tmp_path):
    counts = planted_counts()
    del counts.layers["ambiguous"]
    idle = {
        "ambiguous": "spliced",
        "round_fractions": True,
        "expected_cells": 9,
        "max_mito_share": 0.1,
        "resolution": 2,
    }
    heard = run(write_h5ad(counts, tmp_path / "s.h5ad"), cluster_key="truth", keep_doublets=True, **idle).summary[
        "warnings"
    ]
    assert [text.split(" had no effect")[0] for text in heard] == ["--" + name.replace("_", "-") for name in idle]
    folder = files.write_starsolo(planted_counts(), tmp_path / "run")
    assert "--spliced-layer had no effect" in run(folder, spliced_layer="exon").warnings


def test_batches_are_used_or_named(run, tmp_path):
    counts, halves = planted_counts(), ["0"] * 45 + ["1"] * 45
    bare = write_h5ad(counts, tmp_path / "bare.h5ad")
    from_table = run(bare, annotations=saved(counts.obs[[]].assign(sample=halves), tmp_path))
    assert {name: each["cells"] for name, each in from_table.summary["samples"].items()} == {"0": 45, "1": 45}
    counts.obs["batch"] = halves
    paths = [write_h5ad(counts, tmp_path / f"{name}.h5ad") for name in "ab"]
    assert list(run(paths[0]).cells.obs["sample"]) == halves
    assert list(run(paths).summary["samples"]) == ["a-0", "a-1", "b-0", "b-1"]
    counts.obs["sample"] = ["x", "y"] * 45
    assert "'batch' would split the samples 'x', 'y'" in run(write_h5ad(counts, paths[0])).warnings


def test_spanning_counts_are_unspliced(run, tmp_path):
    counts = planted_counts()
    counts.layers["spanning"] = counts.layers.pop("ambiguous")
    folder = tmp_path / "s1/output/attachment/RNAvelocity_matrix"
    shutil.copytree(files.write_starsolo(counts, tmp_path / "x", zipped=True) / "Solo.out/Velocyto/raw", folder)
    for path in (tmp_path / "s1", folder, files.write_loom(counts, tmp_path / "s1.loom")):
        cells = run(path).cells
        assert (cells.layers["unspliced"] != counts.layers["unspliced"] + counts.layers["spanning"]).nnz == 0
        assert set(cells.obs["sample"]) == {"s1"}


def test_ambiguous_counts_go_where_the_tool_and_the_user_say(run, tmp_path):
    counts = planted_counts()
    spliced, unspliced, ambiguous = (counts.layers[name].sum() for name in ("spliced", "unspliced", "ambiguous"))
    kb = counts.copy()
    kb.layers["mature"], kb.layers["nascent"] = kb.layers.pop("spliced"), kb.layers.pop("unspliced")
    for path in (files.write_kb_nac(counts, tmp_path / "kb"), write_h5ad(kb, tmp_path / "kb.h5ad")):
        result = run(path)
        assert result.summary["counts_kept"] == {"spliced": spliced + ambiguous, "unspliced": unspliced}
        assert "added to the spliced" in result.warnings
    assert run(path, ambiguous="unspliced").summary["counts_kept"] == {
        "spliced": spliced,
        "unspliced": unspliced + ambiguous,
    }
    counts.layers["spliced"] = planted_counts(seed=1, depth=0.05).layers["spliced"]
    heard = run(write_h5ad(counts, tmp_path / "nuclei.h5ad")).warnings
    assert "--ambiguous unspliced" in heard
    assert "--ambiguous spliced" not in heard


def nf_core_star(counts, folder):
    raw = files.write_starsolo(counts, folder) / "Solo.out/Velocyto/raw"
    raw.rename(raw.with_name("velocyto_raw"))
    return (folder / "Solo.out").rename(folder / f"{folder.name}.Solo.out") / "Velocyto/velocyto_raw"


LAYOUTS = {
    "star": nf_core_star,
    "simpleaf": lambda counts, folder: files.write_alevin_fry(counts, folder / "simpleaf_quant") / "af_quant",
    "kb": lambda counts, folder: files.write_kb_nac(counts, folder.with_suffix(".count")) / "counts_unfiltered",
}


@pytest.mark.parametrize("tool", LAYOUTS)
def test_nf_core_samples_are_named_by_their_own_folders(run, tmp_path, tool):
    inner = [LAYOUTS[tool](planted_counts(seed=seed), tmp_path / name) for seed, name in enumerate(["s1", "s2"])]
    for paths in (inner, sorted(tmp_path.iterdir())):
        assert list(run(paths).summary["samples"]) == ["s1", "s2"]


@pytest.mark.filterwarnings("ignore")
def test_namesakes_stay_apart_and_no_folder_is_told(run, tmp_path):
    paths = [tmp_path / "my data" / name / "counts.h5ad" for name in "ab"]
    for seed, path in enumerate(paths):
        path.parent.mkdir(parents=True)
        write_h5ad(planted_counts(seed=seed), path)
    planted_counts(seed=2).write_zarr(tmp_path / "c.zarr")
    summary = run([*paths, tmp_path / "c.zarr"], sample_name=list("abc")).summary
    names = ["a/counts.h5ad", "b/counts.h5ad", "c.zarr"]
    assert list(summary["inputs"]) == [sample["input"] for sample in summary["samples"].values()] == names
    assert tmp_path.name not in json.dumps(summary)
    with pytest.raises(InputError, match="the same counts"):
        run([paths[0], paths[0]], sample_name=list("ab"))


def test_declared_sizes_are_checked_before_memory_is_spent(run, tmp_path):
    with h5py.File(loom := files.write_loom(planted_counts(), tmp_path / "s.loom"), "r+") as file:
        del file["layers/spliced"]
        file.create_dataset("layers/spliced", (60, 10**10), "f4", chunks=(60, 64))
    with pytest.raises(InputError, match="the names make 90 x 60"):
        run(loom)
    folder = files.write_starsolo(planted_counts(), tmp_path / "run")
    for sizes, message in ((f"60 {10**11} 1", "another run"), (f"60 90 {10**12}", "damaged"), ("60 90 9", "truncated")):
        lines = ["%%MatrixMarket matrix coordinate integer general", sizes, "1 1 1"]
        files.write_lines(folder / "Solo.out/Velocyto/raw/spliced.mtx", lines)
        with pytest.raises(InputError, match=message):
            run(folder)
