"""The counts of a fit, as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from fateflow.core.compact import CompactRows
from fateflow.core.lazy_rows import LazyRows

LAYERS = ("unspliced", "spliced")  # The order of every layer axis.
CELLS_PER_CHUNK = 2048
CELLS_PER_RUN = 20

Rows: TypeAlias = CompactRows | LazyRows | sparse.csr_matrix


@dataclass(frozen=True)
class Counts:
    unspliced: Rows  # (cells, genes)
    spliced: Rows
    batch: np.ndarray  # (cells,) index of each cell's batch
    # (batches, 2, genes) mean count of an empty droplet. NaN for a batch where it was not measured.
    empty_droplet: np.ndarray

    @property
    def cells(self) -> int:
        return self.spliced.shape[0]

    @property
    def genes(self) -> int:
        return self.spliced.shape[1]

    @property
    def batches(self) -> int:
        return len(self.empty_droplet)

    @cached_property
    def layer_totals(self) -> np.ndarray:
        """(2, cells)"""
        return np.array(
            [np.concatenate([*map(_row_sums, row_chunks(layer))]) for layer in (self.unspliced, self.spliced)]
        )

    def in_chunks(self) -> Iterator[tuple[sparse.csr_matrix, sparse.csr_matrix]]:
        return zip(row_chunks(self.unspliced), row_chunks(self.spliced), strict=True)

    def both_layers(self, cells: np.ndarray | slice) -> sparse.csr_matrix:
        return self.unspliced[cells] + self.spliced[cells]

    def of_genes(self, genes: np.ndarray) -> Self:
        """`genes` are in rising order."""
        if len(genes) == self.genes:
            return self
        unspliced, spliced = (layer.of_columns(genes) for layer in (self.unspliced, self.spliced))
        return replace(self, unspliced=unspliced, spliced=spliced, empty_droplet=self.empty_droplet[:, :, genes])

    def of_cells(self, kept: np.ndarray) -> Self:
        """`kept` is (cells,), and true for those that stay."""
        unspliced, spliced = (layer.of_rows(kept) for layer in (self.unspliced, self.spliced))
        return replace(self, unspliced=unspliced, spliced=spliced, batch=self.batch[kept])

    def read(self, cells: np.ndarray | slice) -> Self:
        """A few cells, in rising order, as plain sparse matrices."""
        return replace(self, unspliced=self.unspliced[cells], spliced=self.spliced[cells], batch=self.batch[cells])


def row_chunks(layer: Rows) -> Iterator[sparse.csr_matrix]:
    return iter([layer]) if sparse.issparse(layer) else (layer[cells] for cells in chunks(layer.shape[0]))


def _row_sums(chunk: sparse.csr_matrix) -> np.ndarray:
    """scipy's own sum in 64 bits copies the matrix first."""
    sums, filled = np.zeros(chunk.shape[0], np.int64), np.flatnonzero(np.diff(chunk.indptr))
    sums[filled] = np.add.reduceat(chunk.data, chunk.indptr[filled], dtype=np.int64)
    return sums


def group_sums(layer: Rows, group: np.ndarray, groups: int) -> np.ndarray:
    """(groups, genes) the counts of each group of cells."""
    sums = np.zeros(groups * layer.shape[1])
    for cells in chunks(len(group)):
        chunk = layer[cells]
        np.add.at(
            sums, np.repeat(group[cells] * layer.shape[1], np.diff(chunk.indptr)) + chunk.indices, chunk.data * 1.0
        )
    return sums.reshape(groups, -1)


def chunks(items: int, size: int = CELLS_PER_CHUNK) -> list[slice]:
    return [slice(start, min(start + size, items)) for start in range(0, items, size)]


def spread_evenly(items: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the items, evenly spaced and in order."""
    return items if len(items) <= most else items[np.linspace(0, len(items) - 1, most).astype(int)]


def in_runs(items: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the items, in short runs that are evenly spaced. A file gives those faster than single rows."""
    if len(items) <= most:
        return items
    starts = np.linspace(0, len(items) - CELLS_PER_RUN, most // CELLS_PER_RUN).astype(int)
    return items[(starts[:, None] + np.arange(CELLS_PER_RUN)).ravel()]
