"""Counts in under half of scipy's memory, whose cells and genes are chosen and whose layers are added with no copy."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from anndata.abc import CSRDataset
from scipy import sparse

from fateflow.core.compact import CompactRows
from fateflow.core.matrices import CELLS_PER_READ, as_raw_counts, csr_chunks, dense_cells_per_read

VALUES_PER_CHUNK, MOST_ROWS_PER_CHUNK = 1_000_000, 65_536


@CSRDataset.register  # Not a subclass, since anndata then asks for a file behind it.
@dataclass(frozen=True, eq=False)
class PackedCounts:
    """It stands in for int32 CSR, in an AnnData too. A slice of rows is unpacked, and any other index gives a view."""

    terms: tuple[CompactRows, ...]  # The matrix is their sum,
    rows: np.ndarray  # at these rows
    columns: np.ndarray | None = None  # and columns. None: all.
    dtype, format = np.dtype(np.int32), "csr"

    @classmethod
    def of(cls, chunks: Iterable[sparse.csr_matrix], columns: int) -> Self:
        packed = CompactRows(chunks, columns)
        return cls((packed,), np.arange(packed.shape[0]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.terms[0].shape[1] if self.columns is None else len(self.columns)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            first, *others = (term[self.rows[index]] for term in self.terms)
            whole = sum(others, first)
            return whole if self.columns is None else whole[:, self.columns]
        if not isinstance(index, tuple):
            return replace(self, rows=self.rows[index])
        every = np.arange(self.terms[0].shape[1])
        columns = (every if self.columns is None else self.columns)[index[1]]
        return replace(self, rows=self.rows[index[0]], columns=None if np.array_equal(columns, every) else columns)

    def __add__(self, other: Self) -> Self:
        """Both must be the same view, as the layers of one AnnData are."""
        return replace(self, terms=self.terms + other.terms)

    def to_memory(self) -> sparse.csr_matrix:
        return sparse.vstack([in_order(chunk) for chunk in unpacked(self)], format="csr")

    def sum(self, axis: int | None = None, dtype: type = np.int64) -> Any:
        if axis is None:
            return self.sum(axis=1).sum()
        if not self.shape[1]:
            return np.zeros(self.shape[1 - axis], dtype)
        if axis == 1 and self.shape[1] == self.terms[0].shape[1]:  # No column is ever chosen twice.
            return sum(term.row_sums[self.rows] for term in self.terms)
        sums = (np.asarray(chunk.sum(axis, dtype)).ravel() for chunk in unpacked(self))
        return np.concatenate(list(sums)) if axis == 1 else sum(sums)

    def getnnz(self, axis: int) -> np.ndarray:
        if axis == 1 and self.columns is None and len(self.terms) == 1:
            return np.diff(self.terms[0].starts)[self.rows].astype(np.int32)
        counts = (chunk.getnnz(axis) for chunk in unpacked(self))
        return np.concatenate(list(counts)) if axis == 1 else sum(counts, np.zeros(self.shape[1], int))

    @property
    def values_per_row(self) -> float:
        return sum(term.nnz / max(term.shape[0], 1) for term in self.terms)


CountMatrix: TypeAlias = PackedCounts | sparse.csr_matrix


def pack_counts(matrix: Any, layer: str, name: str) -> PackedCounts:
    """As `as_raw_counts`, from anything that can be sliced by rows."""
    is_dense = getattr(matrix, "format", "dense") == "dense"
    chunks = csr_chunks(matrix, dense_cells_per_read(matrix) if is_dense else CELLS_PER_READ)
    return PackedCounts.of((as_raw_counts(chunk, layer, name) for chunk in chunks), matrix.shape[1])


def row_spans(counts: CountMatrix, most_rows: int = MOST_ROWS_PER_CHUNK) -> list[slice]:
    """Runs of rows that are cheap to copy. A matrix with no rows has one empty run."""
    per_row = counts.values_per_row if isinstance(counts, PackedCounts) else counts.nnz / max(counts.shape[0], 1)
    step = int(np.clip(VALUES_PER_CHUNK / max(per_row, 1), 1, most_rows))
    return [slice(start, start + step) for start in range(0, max(counts.shape[0], 1), step)]


def unpacked(counts: CountMatrix) -> Iterator[sparse.csr_matrix]:
    """A few rows at a time. Their indices need not be sorted."""
    return (counts[span] for span in row_spans(counts))


def in_order(chunk: sparse.csr_matrix) -> sparse.csr_matrix:
    """With sorted indices. Turning it twice takes half the time of sorting each row."""
    return chunk if chunk.has_sorted_indices else chunk.tocsc().tocsr()


def in_memory(counts: CountMatrix) -> sparse.csr_matrix:
    return counts.to_memory() if isinstance(counts, PackedCounts) else counts


def stacked(parts: list[CountMatrix]) -> CountMatrix:
    if not all(isinstance(part, PackedCounts) for part in parts):
        return sparse.vstack(list(map(in_memory, parts)), format="csr")
    return PackedCounts.of((in_order(chunk) for part in parts for chunk in unpacked(part)), parts[0].shape[1])
