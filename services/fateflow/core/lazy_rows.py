"""Counts that stay where they are, in a file or an AnnData, and are read and checked a few rows at a time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from fateflow.core.matrices import CELLS_PER_READ, as_raw_counts


@dataclass(frozen=True)
class LazyRows:
    matrix: Any  # It can be sliced by rows.
    layer: str
    name: str  # What the user calls the data set.
    rows: np.ndarray  # Those of `matrix` that are used, in rising order.
    columns: np.ndarray

    @classmethod
    def of(cls, matrix: Any, layer: str, name: str) -> Self:
        matrix = matrix.tocsr() if sparse.issparse(matrix) else matrix
        return cls(matrix, layer, name, *(np.arange(size) for size in matrix.shape))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def __getitem__(self, rows: np.ndarray | slice) -> sparse.csr_matrix:
        """At least one row, in rising order."""
        wanted = self.rows[rows]
        runs = np.split(wanted, np.flatnonzero(np.diff((wanted - wanted[0]) // CELLS_PER_READ)) + 1)
        parts = [self._read(run) for run in runs]
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")

    def of_rows(self, kept: np.ndarray) -> Self:
        return replace(self, rows=self.rows[kept])

    def of_columns(self, columns: np.ndarray) -> Self:
        return replace(self, columns=self.columns[columns])

    def _read(self, run: np.ndarray) -> sparse.csr_matrix:
        span = self.matrix[int(run[0]) : int(run[-1]) + 1]
        counts = as_raw_counts(span if span.shape[0] == len(run) else span[run - run[0]], self.layer, self.name)
        return counts if len(self.columns) == counts.shape[1] else counts[:, self.columns]
