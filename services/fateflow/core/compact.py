"""A sparse matrix of counts in three or four bytes an entry, where scipy's takes eight or twelve."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy import sparse

ROWS_PER_COPY = 2048


class CompactRows:
    """Built from, and read as, a few rows of int32 CSR at a time."""

    def __init__(self, chunks: Iterable[sparse.csr_matrix], columns: int) -> None:
        # A bytearray grows in place, so the whole is never held twice.
        values, indices, lengths = bytearray(), bytearray(), []
        kind, index_kind = np.dtype(np.uint8), np.min_scalar_type(columns)
        for chunk in chunks:
            if (wider := np.promote_types(kind, np.min_scalar_type(int(chunk.data.max(initial=0))))) != kind:
                values, kind = bytearray(np.frombuffer(values, kind).astype(wider).data), wider
            values += chunk.data.astype(kind).data
            indices += chunk.indices.astype(index_kind).data
            lengths.append(np.diff(chunk.indptr))
        self._values, self._indices = np.frombuffer(values, kind), np.frombuffer(indices, index_kind)
        self.starts = np.concatenate([[0], *lengths]).cumsum(dtype=np.int64)
        self.shape, self.nnz = (len(self.starts) - 1, columns), len(self._values)

    def __getitem__(self, rows: np.ndarray | slice) -> sparse.csr_matrix:
        starts, ends = self.starts[:-1][rows], self.starts[1:][rows]
        gaps = np.flatnonzero(starts[1:] != ends[:-1])  # Rows that follow each other are copied at once.
        runs = np.r_[starts[:1], starts[gaps + 1]].tolist(), np.r_[ends[gaps], ends[-1:]].tolist()
        spans = [slice(0), *map(slice, *runs)]
        parts = (np.concatenate([part[span] for span in spans]) for part in (self._values, self._indices))
        arrays = *(part.astype(np.int32) for part in parts), np.r_[0, np.cumsum(ends - starts)]
        return sparse.csr_matrix(arrays, shape=(len(starts), self.shape[1]))

    @cached_property
    def row_sums(self) -> np.ndarray:
        starts = range(0, max(self.shape[0], 1), ROWS_PER_COPY)
        return np.concatenate([self[start : start + ROWS_PER_COPY].sum(axis=1).A1 for start in starts])

    def __eq__(self, other: object) -> bool:
        parts = "starts", "_indices", "_values"
        return isinstance(other, CompactRows) and all(
            np.array_equal(*(getattr(m, p) for m in (self, other))) for p in parts
        )

    def of_rows(self, kept: np.ndarray) -> "CompactRows":
        """`kept` is true for the rows that stay."""
        rows = np.flatnonzero(kept)
        return CompactRows((self[some] for some in np.array_split(rows, len(rows) // ROWS_PER_COPY + 1)), self.shape[1])

    def of_columns(self, columns: np.ndarray) -> "CompactRows":
        starts = range(0, self.shape[0], ROWS_PER_COPY)
        return CompactRows((self[start : start + ROWS_PER_COPY][:, columns] for start in starts), len(columns))

    def max(self) -> int:
        return int(self._values.max(initial=0))
