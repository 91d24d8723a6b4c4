"""How genes go with something else that is known of the cells: a fate, a state, or the phase of a cycle."""

import numpy as np
from scipy import sparse, special

from fateflow.core.expression import gene_moments

LEVEL = 0.95


def correlations(values: sparse.csr_matrix, target: np.ndarray) -> np.ndarray:
    """(..., genes) Pearson's r of (cells, genes) values with (..., cells) targets, or 0 where either is constant."""
    centred, (_, variance) = target - target.mean(axis=-1, keepdims=True), gene_moments([values])
    scale = np.sqrt(variance * (values.shape[0] - 1) * np.vecdot(centred, centred)[..., None])
    return np.divide(centred @ values, scale, out=np.zeros(scale.shape), where=scale > 1e-9).clip(-1, 1)


def correlation_interval(r: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """By Fisher's transform."""
    z, reach = np.arctanh(r.clip(-1 + 1e-12, 1 - 1e-12)), special.ndtri((1 + LEVEL) / 2) / np.sqrt(max(cells - 3, 1))
    return np.tanh(z - reach), np.tanh(z + reach)


def first_harmonic(values: np.ndarray, phase: np.ndarray) -> tuple[float, float]:
    """The phase at which the best-fitting cosine peaks, in [0, 2 pi), and its amplitude."""
    _, cosine, sine = np.linalg.lstsq(np.column_stack([np.ones(len(phase)), np.cos(phase), np.sin(phase)]), values)[0]
    return float(np.arctan2(sine, cosine) % (2 * np.pi)), float(np.hypot(cosine, sine))
