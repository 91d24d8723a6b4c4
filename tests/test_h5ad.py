"""The one reader of AnnData files: old and foreign encodings keep their meaning, and damage is refused."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import write_elem
from scipy import sparse

from fateflow.core.lazy_rows import LazyRows
from fateflow.core.matrices import as_raw_counts
from fateflow.errors import InputError
from fateflow.io.containers import refuse_zarr
from fateflow.io.h5ad import open_anndata

COUNTS = np.random.default_rng(0).poisson(1, (6, 4))
CELLS, GENES = [f"c{i}" for i in range(6)], list("ABCD")
KINDS = ["stem", "beta", "stem", None, "beta", "stem"]
UMAP = np.arange(12.0).reshape(6, 2)
R_NA = -(2**31)


def small(form=sparse.csr_matrix):
    obs = pd.DataFrame({"kind": pd.Categorical(KINDS, ["stem", "beta"])}, index=CELLS)
    return anndata.AnnData(
        obs=obs, var=pd.DataFrame(index=GENES), layers={"spliced": form(COUNTS)}, obsm={"X_umap": UMAP}
    )


def written(tmp_path, form=sparse.csr_matrix):
    small(form).write_h5ad(tmp_path / "digest")
    return tmp_path / "digest"


def assert_is_small(path):
    with open_anndata(path) as stored:
        assert (list(stored.obs.index), list(stored.var.index)) == (CELLS, GENES)
        pd.testing.assert_series_equal(stored.obs["kind"].cat.codes, small().obs["kind"].cat.codes, check_index=False)
        assert list(stored.obs["kind"].cat.categories) == ["stem", "beta"]
        np.testing.assert_array_equal(stored.obsm["X_umap"], UMAP)
        rows = LazyRows.of(stored.layers["spliced"], "spliced", "f")
        chunks = [rows[start : start + 4] for start in range(0, rows.shape[0], 4)]
        np.testing.assert_array_equal(sparse.vstack(chunks).toarray(), COUNTS)
        np.testing.assert_array_equal(as_raw_counts(stored.layers["spliced"], "spliced", "f").toarray(), COUNTS)
        return stored.obs


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.csc_matrix, np.array, np.float16, lambda values: values.astype(">f4")]
)
def test_every_form_of_matrix_is_read(tmp_path, form):
    assert_is_small(written(tmp_path, form))


def test_a_sparse_layer_of_half_precision_is_read(tmp_path):
    with h5py.File(path := written(tmp_path), "r+") as file:
        replace(file, "layers/spliced/data", file["layers/spliced/data"][:].astype(np.float16))
    assert_is_small(path)


@pytest.mark.filterwarnings("ignore")
def test_a_zarr_store_is_read_but_not_uploaded(tmp_path):
    small().write_zarr(tmp_path / "store")
    assert_is_small(tmp_path / "store")
    with pytest.raises(InputError, match=r"zarr store.*fateflow prepare"):
        refuse_zarr(tmp_path / "store")


def test_the_rna_of_an_h5mu_has_the_shared_columns_and_embeddings(tmp_path):
    rna = small()
    shared, umap = rna.obs[::-1], rna.obsm.pop("X_umap")[::-1]
    rna.obs = rna.obs[[]]
    with h5py.File(tmp_path / "digest", "w") as file:
        write_elem(file, "mod", {"prot": small()[:, :2].copy(), "RNA": rna})
        write_elem(file, "obs", shared)
        write_elem(file, "obsm", {"X_umap": umap})
    assert_is_small(tmp_path / "digest")
    with h5py.File(tmp_path / "digest", "r+") as file:
        file.move("mod/RNA", "mod/other")
    with pytest.raises(InputError, match=r"MuData.*'other', 'prot'"), open_anndata(tmp_path / "digest"):
        pass


def test_anndata_before_0_7(tmp_path):
    with h5py.File(tmp_path / "old", "w") as file:
        file["obs"] = np.array(list(zip(CELLS, [0, 1, 0, -1, 1, 0], strict=True)), [("index", "S2"), ("kind", "i1")])
        file["var"] = np.array([(gene,) for gene in GENES], [("index", "S1")])
        file["obsm"] = np.array([(row,) for row in UMAP], [("X_umap", "f8", (2,))])
        file["uns/kind_categories"] = np.array([b"stem", b"beta"])
        layer, matrix = file.create_group("layers/spliced"), sparse.csr_matrix(COUNTS)
        layer.attrs.update({"h5sparse_format": "csr", "h5sparse_shape": COUNTS.shape})
        layer.update({part: getattr(matrix, part) for part in ("data", "indices", "indptr")})
    assert_is_small(tmp_path / "old")


@pytest.mark.parametrize("first", [0, 1], ids=["codes from 0", "codes from 1"])
def test_seurat_disk_keeps_its_factors_and_missing_values(tmp_path, first):
    with h5py.File(path := written(tmp_path), "r+") as file:
        del file["obs"]
        obs = file.create_group("obs")
        obs.attrs.update({"_index": [b"_index"], "column-order": [b"kind", b"genes", b"good"]})
        obs["_index"], obs["__categories/kind"] = np.array(CELLS, "S"), np.array([b"stem", b"beta"])
        obs["kind"] = np.where(pd.isna(KINDS), R_NA, np.array([0, 1, 0, 0, 1, 0]) + first).astype(np.int32)
        obs["genes"] = np.array([5, R_NA, 5, 5, 5, 5], np.int32)
        logical = h5py.enum_dtype({"FALSE": 0, "TRUE": 1, "NA": 2}, "u1")
        obs.create_dataset("good", data=[0, 1, 2, 1, 1, 1], dtype=logical)
    obs = assert_is_small(path)
    assert (obs["genes"].count(), obs["genes"].sum()) == (5, 25)
    assert obs["good"].astype(str).fillna("<NA>").tolist()[:3] == ["False", "True", "<NA>"]


def replace(file, key, values=None, **empty):
    attributes = dict(file[key].attrs)
    del file[key]
    file.create_dataset(key, data=values, **empty).attrs.update(attributes)


HOLLOW = {"shape": (10**10,), "chunks": (64,)}
DAMAGE = {
    "index past the end": lambda file: file["layers/spliced/indices"].__setitem__(0, 4),
    "negative index": lambda file: file["layers/spliced/indices"].__setitem__(-1, -1),
    "falling indptr": lambda file: file["layers/spliced/indptr"].__setitem__(2, 0),
    "indptr past the values": lambda file: file["layers/spliced/indptr"].__setitem__(-1, 10**9),
    "short indptr": lambda file: replace(file, "layers/spliced/indptr", [0, 1]),
    "short values": lambda file: replace(file, "layers/spliced/data", [1]),
    "no indices": lambda file: file.pop("layers/spliced/indices"),
    "huge shape": lambda file: file["layers/spliced"].attrs.update(shape=(6, 10**12)),
    "huge dense layer": lambda file: replace(file, "layers/spliced", shape=(10**9, 4), dtype="f4", chunks=(64, 4)),
    "text in a layer": lambda file: replace(file, "layers/spliced", COUNTS.astype("S")),
    "huge names": lambda file: replace(file, "obs/_index", dtype="S8", **HOLLOW),
    "huge column": lambda file: replace(file, "obs/kind/codes", dtype="i1", **HOLLOW),
    "huge embedding": lambda file: replace(file, "obsm/X_umap", shape=(6, 10**10), dtype="f4", chunks=(6, 64)),
    "short column": lambda file: replace(file, "obs/kind/codes", [0]),
    "code past the categories": lambda file: file["obs/kind/codes"].__setitem__(0, 9),
    "short embedding": lambda file: replace(file, "obsm/X_umap", UMAP[:2]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_refused_under_the_users_name(tmp_path, damage):
    with h5py.File(path := written(tmp_path), "r+") as file:
        DAMAGE[damage](file)
    with pytest.raises(InputError, match=r"^mine\.h5ad cannot be read.*damaged"), open_anndata(path, "mine.h5ad") as f:
        _ = f.obs, dict(f.obsm), f.layers["spliced"][:]


def test_a_zeroed_stretch_of_text_is_refused(tmp_path):
    content = bytearray((path := written(tmp_path)).read_bytes())
    start = content.index(b"GCOL") + 16
    content[start : start + 512] = bytes(512)
    path.write_bytes(content)
    with pytest.raises(InputError, match="text is corrupt"), open_anndata(path) as stored:
        _ = stored.obs


def test_a_failure_of_the_caller_is_not_called_damage(tmp_path):
    with pytest.raises(OSError, match="full"), open_anndata(written(tmp_path)):
        raise OSError("full")


@pytest.mark.parametrize(("group", "named"), [("col_attrs", "loom"), ("assays", "h5Seurat"), ("other", "'other'")])
def test_another_format_is_named(tmp_path, group, named):
    with h5py.File(tmp_path / "file", "w") as file:
        file.create_group(group)
    with pytest.raises(InputError, match=named), open_anndata(tmp_path / "file"):
        pass
