"""From a table of any data type to pseudo-counts of 0 to 199."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from fateflow.core.matrices import cell_sums
from fateflow.core.packed import CountMatrix, row_spans
from fateflow.settings.uncertainty import DataType

TOP_LEVEL = 200
DROPLET_CELLS_PER_GENE = 3  # A gene needs more.
DROPLET_GENES_PER_CELL = 200  # A cell needs more, or more than a tenth of a small panel.


@dataclass(frozen=True)
class Expression:
    """Some cells and genes of a table, read in blocks so that a large one is never copied."""

    table: CountMatrix  # Not negative, with no stored zeros.
    cells: np.ndarray
    genes: np.ndarray
    factors: np.ndarray  # For each of `cells`, what its values are multiplied by.

    @classmethod
    def whole(cls, table: CountMatrix) -> Self:
        return cls(table, np.arange(table.shape[0]), np.arange(table.shape[1]), np.ones(table.shape[0]))

    def of_cells(self, kept: np.ndarray) -> Self:
        return replace(self, cells=self.cells[kept], factors=self.factors[kept])

    def of_genes(self, kept: np.ndarray) -> Self:
        return replace(self, genes=self.genes[kept])

    def blocks(self) -> Iterator[sparse.csr_matrix]:
        for span, block in self._as_stored():
            values = np.repeat(self.factors[span], np.diff(block.indptr))
            yield sparse.csr_matrix(
                (np.multiply(values, block.data, out=values), block.indices, block.indptr), block.shape
            )

    def cells_per_gene(self) -> np.ndarray:
        return sum((block.getnnz(axis=0) for _, block in self._as_stored()), np.zeros(len(self.genes), np.int64))

    def _as_stored(self) -> Iterator[tuple[slice, sparse.csr_matrix]]:
        every_gene = np.array_equal(self.genes, np.arange(self.table.shape[1]))
        for span in row_spans(self.table):
            if span.start < len(self.cells):
                block = self.table[self.cells[span]][:]
                yield span, block if every_gene else block[:, self.genes]

    def at_median_depth(self) -> Self:
        """Every cell scaled to the median total. Cells with none are dropped."""
        totals = np.concatenate([cell_sums(block) for block in self.blocks()])
        kept = self.of_cells(totals > 0)
        return replace(kept, factors=kept.factors * np.median(totals[totals > 0]) / totals[totals > 0])


def drop_silent(whole: Expression, *, per_gene: float | None, per_cell: float | None, droplet: bool) -> Expression:
    """Drop the genes and cells of a whole table whose share of zeros reaches the limit. None: the data type's."""
    cells, genes = whole.table.shape
    cell_needs = min(DROPLET_GENES_PER_CELL, genes // 10) if droplet else 0
    gene_needs = DROPLET_CELLS_PER_GENE if droplet else 0
    if per_cell is not None:
        cell_needs = genes - int(per_cell * genes + 0.5)
    if per_gene is not None:
        gene_needs = cells - int(per_gene * cells + 0.5)
    kept = whole.of_genes(whole.cells_per_gene() > gene_needs).of_cells(whole.table.getnnz(axis=1) > cell_needs)
    return kept.of_genes(kept.cells_per_gene() > 0) if len(kept.cells) < cells else kept


def pseudo_counts(expression: Expression, data_type: DataType, genes: np.ndarray) -> np.ndarray:
    """(cells, genes) uint8 for some of the expression's genes."""
    chosen = expression.of_genes(genes)
    if data_type == "ct":  # Cycles compare across genes, so they share one scale.
        largest = np.full(len(genes), max(block.max() for block in expression.blocks()))
    else:
        largest = np.zeros(len(genes))
        for block in chosen.blocks():
            np.maximum.at(largest, block.indices, block.data)
    largest, counts, first = _compress(largest, data_type), np.empty((len(chosen.cells), len(genes)), np.uint8), 0
    for block in chosen.blocks():
        block.data = np.floor(TOP_LEVEL ** (_compress(block.data, data_type) / largest[block.indices]) + 0.5) - 1
        block.data = block.data.astype(np.uint8)
        block.toarray(out=counts[first : (first := first + block.shape[0])])
    return counts


def _compress(values: np.ndarray, data_type: DataType) -> np.ndarray:
    for _ in range({"ct": 0, "molecules": 1, "logged": 1, "plate": 2, "droplet": 2}[data_type]):
        values = np.log1p(values) / np.log(2)
    return values
