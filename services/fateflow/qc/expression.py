"""The principal components of logged totals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fateflow.core.expression import Projection, excess_variance, gene_moments, highest, log_normalise
from fateflow.core.matrices import cell_sums, csr_chunks

COMPONENTS = 30
VARIABLE_GENES = 2000


@dataclass(frozen=True)
class Components:
    """The principal axes of some cells' variable genes."""

    genes: np.ndarray
    depth: float
    projection: Projection

    @classmethod
    def fit(cls, counts: sparse.csr_matrix, seed: int) -> Self:
        totals = cell_sums(counts)
        depth = float(np.median(totals))
        genes = _variable_genes(counts, depth)
        return cls(genes, depth, Projection.fit(log_normalise(counts[:, genes], depth, totals), COMPONENTS, seed))

    def project(self, counts: sparse.csr_matrix, totals: np.ndarray) -> np.ndarray:
        """(cells, components), from counts of `genes` and the cells' totals over all genes."""
        return self.projection.project(log_normalise(counts, self.depth, totals)).astype(np.float32)


def _variable_genes(counts: sparse.csr_matrix, depth: float) -> np.ndarray:
    expressed = np.flatnonzero(counts.getnnz(axis=0))
    if len(expressed) <= VARIABLE_GENES:
        return np.arange(counts.shape[1]) if len(expressed) < 2 else expressed
    mean, variance = gene_moments(log_normalise(chunk, depth) for chunk in csr_chunks(counts))
    return expressed[highest(excess_variance(mean[expressed], variance[expressed]), VARIABLE_GENES)]
