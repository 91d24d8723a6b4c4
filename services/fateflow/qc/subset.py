"""Sums over sparse counts, and cutting them down."""

import numpy as np
from anndata import AnnData
from scipy import sparse


def cell_sums(matrix: sparse.csr_matrix) -> np.ndarray:
    return np.asarray(matrix.sum(axis=1)).ravel()


def gene_sums(matrix: sparse.csr_matrix) -> np.ndarray:
    return np.asarray(matrix.sum(axis=0)).ravel()


def cut_down(counts: AnnData, kept: np.ndarray, *, genes: bool = False) -> AnnData:
    """The cells, or genes, that are marked. `counts` is used up a matrix at a time, so that it is never held twice."""
    if kept.all():
        return counts
    index = (slice(None), kept) if genes else kept
    layers = {name: counts.layers.pop(name) for name in list(counts.layers)}
    rest = counts[index].copy()
    del counts.X
    for name in list(layers):
        rest.layers[name] = layers.pop(name)[index]
    return rest
