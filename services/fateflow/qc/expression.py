"""The principal components of logged totals."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from fateflow.core.expression import Projection, excess_variance, gene_moments, highest, log_normalise
from fateflow.core.matrices import cell_sums
from fateflow.core.packed import CountMatrix, in_memory, unpacked

COMPONENTS = 30
VARIABLE_GENES = 2000
CELLS_PER_DENSE_CHUNK = 2048
CELLS_FOR_COVARIANCE = 5000  # Above it, the covariance is the quicker way to the axes.


@dataclass(frozen=True)
class Components:
    """The principal axes of some cells' variable genes.

    BLAS gets one thread. More round differently, and a UMAP turns the last digit into another picture.
    """

    depth: float
    projection: Projection

    @classmethod
    @threadpool_limits.wrap(1)
    def fit(cls, counts: CountMatrix, totals: np.ndarray, seed: int, threads: int) -> Self:
        """From `variable_genes`, and the cells' totals over all genes."""
        depth = float(np.median(totals))
        if counts.shape[0] > CELLS_FOR_COVARIANCE:
            return cls(depth, Projection.of_chunks(_logged(counts, depth, totals), COMPONENTS, threads))
        return cls(
            depth, Projection.fit(log_normalise(in_memory(counts).sorted_indices(), depth, totals), COMPONENTS, seed)
        )

    @threadpool_limits.wrap(1)
    def project(self, counts: CountMatrix, totals: np.ndarray) -> np.ndarray:
        """(cells, components)"""
        return np.vstack([self.projection.project(chunk) for chunk in _logged(counts, self.depth, totals)], dtype="f4")


def variable_genes(counts: CountMatrix) -> CountMatrix:
    """The counts of the genes that vary most."""
    genes = np.flatnonzero(counts.getnnz(axis=0))
    if len(genes) > VARIABLE_GENES:
        depth = float(np.median(cell_sums(counts)))
        mean, variance = gene_moments(log_normalise(chunk, depth) for chunk in unpacked(counts))
        genes = genes[highest(excess_variance(mean[genes], variance[genes]), VARIABLE_GENES)]
    return counts if len(genes) < 2 else counts[:, genes]


def _logged(counts: CountMatrix, depth: float, totals: np.ndarray) -> Iterator[np.ndarray]:
    """Dense, which is quicker to multiply, and gives the same sums whatever order the values were stored in."""
    starts = range(0, counts.shape[0], CELLS_PER_DENSE_CHUNK)
    spans = (slice(start, start + CELLS_PER_DENSE_CHUNK) for start in starts)
    return (log_normalise(counts[span], depth, totals[span]).toarray() for span in spans)
