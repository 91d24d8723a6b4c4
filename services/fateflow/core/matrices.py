"""Matrices of any kind (dense, sparse, backed or stored) read a few cells at a time, and checked for raw counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from fateflow.errors import InputError

CELLS_PER_READ = 2048
DENSE_VALUES_PER_READ = 2**24


def layers_of(adata: AnnData) -> list[str]:
    """The names of the layers. Newer anndata lists X among them, under None."""
    return [name for name in adata.layers if name is not None]


def cell_sums(matrix: sparse.csr_matrix) -> np.ndarray:
    return np.asarray(matrix.sum(axis=1)).ravel()


def gene_sums(matrix: sparse.csr_matrix) -> np.ndarray:
    return np.asarray(matrix.sum(axis=0)).ravel()


def as_csr(matrix: Any) -> sparse.csr_matrix:
    """With sorted indices and no stored zeros. It may share memory with `matrix`, which is never changed."""
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
        matrix = matrix.astype(np.float32 if matrix.dtype == np.float16 else matrix.dtype.newbyteorder("="), copy=False)
    rows = sparse.csr_matrix(matrix)
    if not (rows.has_canonical_format and rows.data.all()):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return rows


def csr_chunks(matrix: Any, cells: int = CELLS_PER_READ) -> Iterator[sparse.csr_matrix]:
    """The rows of anything that can be sliced by them. A matrix with no rows gives one empty chunk."""
    if sparse.issparse(matrix):
        matrix = matrix.tocsr()
    for start in range(0, max(matrix.shape[0], 1), cells):
        yield as_csr(matrix[start : start + cells])


def whole_csr(matrix: Any) -> sparse.csr_matrix:
    """All rows, without ever holding a dense copy of them."""
    if getattr(matrix, "format", None) in ("csr", "csc", "coo"):
        return as_csr(matrix if sparse.issparse(matrix) else matrix[:])
    return sparse.vstack(list(csr_chunks(matrix, dense_cells_per_read(matrix))), format="csr")


def dense_cells_per_read(matrix: Any) -> int:
    """A multiple of 64, which is the chunk of a loom, so that none is unpacked twice."""
    return 64 * max(1, DENSE_VALUES_PER_READ // (64 * max(matrix.shape[1], 1)))


def as_raw_counts(matrix: Any, layer: str, name: str) -> sparse.csr_matrix:
    """A layer of the data set `name` as int32 CSR with no stored zeros. It is refused if it holds no raw counts."""
    counts = whole_csr(matrix)
    values = counts.data
    wrong = ~np.isfinite(values) | (values < 0) | (values >= 2.0**31)
    if values.dtype.kind == "f":
        wrong |= values != np.rint(values)
    if wrong.any():
        raise InputError(
            f"{name}: layer '{layer}' does not hold raw counts (it has values such as {values[wrong][0]:.4g}). "
            "It looks normalised or logged. Use the file as it was before preprocessing."
        )
    return sparse.csr_matrix((values.astype(np.int32, copy=False), counts.indices, counts.indptr), counts.shape)


def as_points(entry: Any) -> np.ndarray | None:
    """(cells, dimensions) floats from an entry of `obsm`: an array, a table or a sparse matrix.

    A table's columns of text, such as its barcodes, are passed over. None: the entry holds no numbers.
    """
    if isinstance(entry, pd.DataFrame):
        entry = entry.select_dtypes("number").astype(float)
    points = np.asarray(entry.toarray() if sparse.issparse(entry) else entry)
    if points.dtype.kind not in "fiu" or points.ndim not in (1, 2) or not points.size:
        return None
    return points.astype(np.promote_types(points.dtype, np.float32), copy=False).reshape(len(points), -1)
