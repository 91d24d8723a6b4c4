"""Logged expression, and its principal components."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA

from fateflow.qc.subset import cell_sums

COMPONENTS = 30
VARIABLE_GENES = 2000
GENES_PER_MEAN_BIN = 200
CELLS_PER_CHUNK = 4096


def log_normalise(counts: sparse.csr_matrix, depth: float, totals: np.ndarray | None = None) -> sparse.csr_matrix:
    """log(1 + counts), after scaling each cell to `depth` counts. `totals` are needed if genes were left out."""
    totals = cell_sums(counts) if totals is None else totals
    scale = (depth / np.maximum(totals, 1)).astype(np.float32)
    values = np.repeat(scale, np.diff(counts.indptr))
    np.multiply(values, counts.data, out=values, dtype=np.float32)
    return sparse.csr_matrix((np.log1p(values, out=values), counts.indices, counts.indptr), shape=counts.shape)


def logged_sums(counts: sparse.csr_matrix, depth: float, groups: np.ndarray) -> np.ndarray:
    """(3, groups, genes) the cells that express a gene, the sum of its logged values, and that of their squares."""
    genes = counts.shape[1]
    sums = np.zeros((3, (int(groups.max()) + 1) * genes))
    for start in range(0, len(groups), CELLS_PER_CHUNK):
        cells = slice(start, start + CELLS_PER_CHUNK)
        logged = log_normalise(counts[cells], depth)
        slots = np.repeat(groups[cells].astype(np.int64) * genes, np.diff(logged.indptr)) + logged.indices
        for power, total in enumerate(sums):
            total += np.bincount(slots, logged.data**power, len(total))
    return sums.reshape(3, -1, genes)


@dataclass(frozen=True)
class Projection:
    """The principal axes of some cells' variable genes."""

    genes: np.ndarray
    depth: float
    pca: PCA

    @classmethod
    def fit(cls, counts: sparse.csr_matrix, seed: int) -> "Projection":
        totals = cell_sums(counts)
        depth = float(np.median(totals))
        genes = _variable_genes(counts, depth)
        components = min(COMPONENTS, counts.shape[0] - 1, len(genes) - 1)
        pca = PCA(components, svd_solver="arpack", random_state=seed)
        return cls(genes, depth, pca.fit(log_normalise(counts[:, genes], depth, totals)))

    def project(self, counts: sparse.csr_matrix, totals: np.ndarray) -> np.ndarray:
        """(cells, components), from counts of `genes` and the cells' totals over all genes."""
        return self.pca.transform(log_normalise(counts, self.depth, totals)).astype(np.float32)


def _variable_genes(counts: sparse.csr_matrix, depth: float) -> np.ndarray:
    """The genes that vary most beyond the median variance of genes with a like mean."""
    _, mean, mean_square = logged_sums(counts, depth, np.zeros(counts.shape[0], int))[:, 0] / counts.shape[0]
    expressed = np.flatnonzero(mean)
    if len(expressed) <= VARIABLE_GENES:
        return np.arange(counts.shape[1]) if len(expressed) < 2 else expressed
    variance = mean_square - mean**2
    bins = np.array_split(expressed[np.argsort(mean[expressed], kind="stable")], len(expressed) // GENES_PER_MEAN_BIN)
    trend = np.interp(mean, [np.median(mean[genes]) for genes in bins], [np.median(variance[genes]) for genes in bins])
    return np.sort(expressed[np.argsort((trend - variance)[expressed], kind="stable")[:VARIABLE_GENES]])
