import re

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import count_files as files
from count_files import planted_counts, write_h5ad
from fateflow.core.progress import Quiet
from fateflow.errors import InputError
from fateflow.io.count_sources import Source
from fateflow.qc.drop_log import DropLog
from fateflow.qc.layers import round_counts
from fateflow.settings.prepare import PrepareSettings


def renamed_layers(counts, **names):
    counts = counts.copy()
    counts.layers = {names.get(name, name): layer for name, layer in counts.layers.items()}
    return counts


def as_scanpy_has_it(counts):
    """Symbols as names, dense float layers, and a normalised X."""
    layers = {name: layer.toarray().astype(np.float32) for name, layer in counts.layers.items()}
    var = pd.DataFrame({"gene_ids": counts.var_names}, index=counts.var["gene_symbol"].to_numpy())
    return anndata.AnnData(np.log1p(layers["spliced"]), obs=counts.obs, var=var, layers=layers)


WRITERS = {
    "starsolo": lambda counts, folder: files.write_starsolo(counts, folder / "s1"),
    "starsolo raw, gzipped": lambda counts, folder: (
        files.write_starsolo(counts, folder / "s1", zipped=True) / "Solo.out/Velocyto/raw"
    ),
    "loom": lambda counts, folder: files.write_loom(counts, folder / "s1.loom"),
    "alevin-fry": lambda counts, folder: files.write_alevin_fry(counts, folder / "s1"),
    "kb nac": lambda counts, folder: files.write_kb_nac(counts, folder / "s1"),
    "kb lamanno": lambda counts, folder: files.write_kb_lamanno(counts, folder / "s1"),
    "kb h5ad": lambda counts, folder: write_h5ad(
        renamed_layers(counts, spliced="mature", unspliced="nascent"), folder / "s1.h5ad"
    ),
    "scanpy h5ad": lambda counts, folder: write_h5ad(as_scanpy_has_it(counts), folder / "s1.h5ad"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_result_in_any_order(run, tmp_path, kind):
    counts = planted_counts(cells=120)
    expected = run(write_h5ad(counts, tmp_path / "plain.h5ad"), sample_name="s1").cells
    rng = np.random.default_rng(1)
    shuffled = counts[rng.permutation(counts.n_obs)][:, rng.permutation(counts.n_vars)].copy()
    cells = run(WRITERS[kind](shuffled, tmp_path), ambiguous="drop").cells

    assert list(cells.obs_names) == list(shuffled.obs_names)
    cells = cells[counts.obs_names][:, counts.var["gene_symbol"].to_numpy(str)]
    assert list(cells.var["gene_id"]) == list(counts.var_names)
    for layer in ("spliced", "unspliced"):
        assert cells.layers[layer].dtype == np.int32
        np.testing.assert_array_equal(cells.layers[layer].toarray(), counts.layers[layer].toarray())
    columns = ["sample", "barcode", "clusters", "doublet_score"]
    pd.testing.assert_frame_equal(cells.obs[columns], expected.obs[columns])
    np.testing.assert_array_equal(cells.obsm["X_umap"], expected.obsm["X_umap"])


def test_kb_layers_keep_a_barcode_that_only_one_lists(tmp_path):
    counts = planted_counts(cells=40, genes=6, depth=0.05)
    read = Source.locate(files.write_kb_lamanno(counts, tmp_path)).read("kb", PrepareSettings(), DropLog(Quiet()))
    for layer in ("spliced", "unspliced"):
        assert read.layers[layer].sum() == counts.layers[layer].sum()
        np.testing.assert_array_equal(read.layers[layer][:].toarray(), counts[read.obs_names].layers[layer].toarray())


def test_layers_can_be_named_and_ambiguous_counts_added(run, tmp_path):
    counts = planted_counts()
    odd = renamed_layers(counts, unspliced="intron")
    odd.X = odd.layers.pop("spliced")
    path = write_h5ad(odd, tmp_path / "odd.h5ad")
    with pytest.raises(InputError, match=r"no 'spliced' layer \(found: 'ambiguous', 'intron', 'X'\).*--spliced-layer"):
        run(path)
    cells = run(path, spliced_layer="X", unspliced_layer="intron", ambiguous="spliced").cells
    assert (cells.layers["spliced"] != counts.layers["spliced"] + counts.layers["ambiguous"]).nnz == 0
    assert (cells.layers["unspliced"] != counts.layers["unspliced"]).nnz == 0


def test_rounding_is_unbiased_and_keeps_each_genes_total():
    values = np.random.default_rng(0).choice([0, 0.1, 1 / 3, 0.5, 2.0, 7.9], (12, 5))
    draws = np.array([round_counts(sparse.csr_matrix(values), "s", "f", seed).toarray() for seed in range(600)])
    assert (np.abs(draws - values) < 1).all()
    assert (np.abs(draws.sum(axis=1) - values.sum(axis=0)) < 1 + 1e-9).all()
    np.testing.assert_allclose(draws.mean(axis=0), values, atol=0.07)


def test_fractions_in_an_h5ad_are_rounded_on_request_but_scaled_layers_never(run, tmp_path):
    counts = planted_counts()
    split = counts.layers["spliced"].astype(float)
    split.data[::4] += 0.5
    counts.layers["spliced"] = split
    path = write_h5ad(counts, tmp_path / "split.h5ad")
    with pytest.raises(InputError, match="--round-fractions"):
        run(path)
    assert abs(run(path, round_fractions=True).cells.layers["spliced"].sum() - split.sum()) < 1
    counts.layers["spliced"] = sparse.csr_matrix(split.multiply(1e4 / split.sum(axis=1)))
    with pytest.raises(InputError, match="normalised"):
        run(write_h5ad(counts, path), round_fractions=True)


@pytest.mark.parametrize("kind", ["loom", "kb h5ad"])
def test_a_truncated_file_is_refused(run, tmp_path, kind):
    path = WRITERS[kind](planted_counts(), tmp_path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        run(path)


def test_folders_without_intronic_counts_are_refused(run, tmp_path):
    files.write_lines(tmp_path / "ranger/matrix.mtx", [])
    with pytest.raises(InputError, match=r"no spliced and unspliced counts \(found: 'matrix.mtx'\)"):
        run(tmp_path / "ranger")
    folder = files.write_alevin_fry(planted_counts(), tmp_path / "plain")
    files.write_lines(folder / "af_quant/alevin/quants_mat_cols.txt", [f"gene{i}" for i in range(180)])
    with pytest.raises(InputError, match="USA mode"):
        run(folder)


def totals_in_text(path, parts):
    """Sum a Matrix Market file's entries over `parts` equal blocks of columns, with no help from scipy."""
    (_, columns, _), *entries = (line.split() for line in path.read_text().splitlines() if line[0] != "%")
    totals = np.zeros(parts)
    for _, column, value in entries:
        totals[(int(column) - 1) * parts // int(columns)] += float(value)
    return totals


def test_real_alevin_fry_kidney(run, data):
    folder = data / "formats/alevin_fry_kidney"
    result = run(folder)
    expected = totals_in_text(folder / "alevin/quants_mat.mtx", 3)
    read = result.summary["samples"]["alevin_fry_kidney"]["counts_read"]
    np.testing.assert_allclose([read[layer] for layer in ("spliced", "unspliced", "ambiguous")], expected, atol=1)
    assert "Few counts are unspliced" in result.warnings


@pytest.mark.parametrize(
    "name", ["alevin_fry_organoids/organoid1", "alevin_fry_organoids/organoid16", "kb_lamanno", "tidesurf.h5ad"]
)
def test_real_thin_files_are_read_and_called_thin(run, data, name):
    path = data / "formats" / name
    if path.is_file():
        expected = [anndata.read_h5ad(path).layers[layer].sum() for layer in ("spliced", "unspliced", "ambiguous")]
    elif name == "kb_lamanno":
        expected = [totals_in_text(path / f"{layer}.mtx", 1)[0] for layer in ("spliced", "unspliced")]
    else:
        expected = totals_in_text(path / "alevin/quants_mat.mtx", 3)
    with pytest.raises(InputError, match="too thin: too few genes to fit") as error:
        run(path)
    stated = re.findall(r"([\d,]+) (?:spliced|unspliced|ambiguous)", str(error.value))
    np.testing.assert_allclose([int(total.replace(",", "")) for total in stated], expected, atol=1)


@pytest.mark.parametrize("round_fractions", [False, True])
def test_real_normalised_file_is_refused(run, data, round_fractions):
    with pytest.raises(InputError, match="normalised"):
        run(data / "formats/scvelo_normalised.h5ad", round_fractions=round_fractions)
