"""Packed counts answer as scipy's do."""

import anndata
import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

from fateflow.core import packed
from fateflow.core.expression import Projection
from fateflow.core.packed import PackedCounts, pack_counts, stacked
from fateflow.io.safe_hdf5 import write_h5ad, write_rows, writing_hdf5


@pytest.mark.parametrize("seed", range(5))
def test_views_and_sums_are_those_of_the_dense_counts(seed, monkeypatch, tmp_path):
    monkeypatch.setattr(packed, "VALUES_PER_CHUNK", 100)
    monkeypatch.setattr(packed, "CELLS_PER_READ", 7)
    rng = np.random.default_rng(seed)
    first, second = rng.poisson(0.4, (2, 60, 20))
    first[20, 3], first[50, 4], second[:9] = 300, 70_000, 0  # Later chunks need wider numbers.
    rows, kept, columns = rng.integers(60, size=45), rng.random(45) < 0.7, rng.permutation(20)[: 20 - 3 * seed]
    both = pack_counts(sparse.csr_matrix(first), "", "") + pack_counts(second, "", "")
    view, expected = both[rows][:, columns][kept], (first + second)[rows][:, columns][kept]
    for found, dense in ((both, first + second), (view, expected), (stacked([view, view]), np.vstack([expected] * 2))):
        assert isinstance(found, PackedCounts)
        assert found.sum() == dense.sum()
        np.testing.assert_array_equal(found[5:30].toarray(), dense[5:30])
        for axis in (0, 1):
            np.testing.assert_array_equal(found.sum(axis=axis), dense.sum(axis=axis))
            np.testing.assert_array_equal(found.getnnz(axis=axis), np.count_nonzero(dense, axis=axis))
    write_h5ad(anndata.AnnData(view, layers={"counts": view}), tmp_path / "cells.h5ad")
    read = anndata.read_h5ad(tmp_path / "cells.h5ad")
    for matrix in (read.X, read.layers["counts"], view.to_memory()):
        assert matrix.has_canonical_format
        np.testing.assert_array_equal(matrix.toarray(), expected)


@pytest.mark.parametrize(("row", "count"), [(0, 2**15), (41, 70_000), (41, 2**15 - 1)])
def test_counts_are_written_in_one_pass_with_16_bits_only_where_those_hold_them(row, count, monkeypatch, tmp_path):
    monkeypatch.setattr("fateflow.io.safe_hdf5.VALUES_PER_STORED_CHUNK", 64)
    counts = np.random.default_rng(0).poisson(1, (60, 20)).astype(np.int32)
    counts[row, 3] = count
    with writing_hdf5(tmp_path / "rows.h5") as file:
        write_rows(file, "counts", map(sparse.csr_matrix, np.split(counts, 6)), counts.shape, np.int16)
        read = anndata.io.read_elem(file["counts"])
    assert read.dtype == (np.int16 if count < 2**15 else np.int32)
    np.testing.assert_array_equal(read.toarray(), counts)


def test_axes_from_chunks_are_those_of_a_whole_pca():
    rng = np.random.default_rng(0)
    values = (100 + rng.normal(size=(500, 12)) * np.geomspace(5, 0.2, 12) @ rng.normal(size=(12, 12))).astype("f4")
    values = values[values[:, 0].argsort()]  # The first chunk is unlike the others.
    found = Projection.of_chunks(np.array_split(values.copy(), 7), 4).project(values)
    np.testing.assert_allclose(np.abs(found), np.abs(PCA(4).fit_transform(values.astype(float))), atol=5e-3)
