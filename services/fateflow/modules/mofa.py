"""MOFA factors of the same counts (Argelaguet et al. 2020), to hold the modules against."""

import contextlib
import io
import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fateflow.downstream.inputs.fitted import CELLS_PER_READ, Fitted

FACTORS = 10
MOST_CELLS = 2000  # MOFA holds several dense copies of its input.


class Factors(NamedTuple):
    cells: np.ndarray  # Those that were used.
    values: np.ndarray  # (cells, factors)
    loadings: np.ndarray  # (G, factors)


def mofa_factors(fitted: Fitted, seed: int) -> Factors:
    from mofapy2.run.entry_point import entry_point

    cells = np.sort(np.random.default_rng(seed).permutation(len(fitted.obs))[:MOST_CELLS])
    chunks = enumerate(zip(fitted.count_chunks("unspliced"), fitted.count_chunks("spliced"), strict=True))
    counts = sparse.vstack([(u + s)[cells[cells // CELLS_PER_READ == i] % CELLS_PER_READ] for i, (u, s) in chunks])
    logged = np.log1p(1e4 * counts.toarray() / np.asarray(counts.sum(1)).clip(1))
    varies = logged.std(0) > 0
    scaled = (logged[:, varies] - logged[:, varies].mean(0)) / logged[:, varies].std(0)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        mofa = entry_point()
        mofa.set_data_options()
        mofa.set_data_matrix([[scaled]], likelihoods=["gaussian"])
        mofa.set_model_options(factors=FACTORS, spikeslab_weights=True, ard_factors=True, ard_weights=True)
        mofa.set_train_options(convergence_mode="fast", seed=seed + 1, quiet=True)  # It takes 0 for no seed.
        mofa.build()
        mofa.run()
    values = mofa.model.nodes["Z"].getExpectation()
    loadings = np.zeros((len(varies), values.shape[1]))
    loadings[varies] = mofa.model.nodes["W"].getExpectation()[0]
    return Factors(cells, values, loadings)
