"""MOFA factors of the same counts (Argelaguet et al. 2020), to hold the modules against."""

import contextlib
import importlib.util
import io
import random
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fateflow.core.expression import log_normalise
from fateflow.errors import InputError
from fateflow.settings.spelling import option

FACTORS = 10
MOST_CELLS = 2000  # MOFA holds several dense copies of its input.


class Factors(NamedTuple):
    cells: np.ndarray  # Those that were used.
    values: np.ndarray  # (cells, factors)
    loadings: np.ndarray  # (G, factors)


def require_mofa() -> None:
    if not importlib.util.find_spec("mofapy2"):
        raise InputError(
            f"{option('mofa')} needs mofapy2, which is not installed. Install fateflow with the extra 'mofa'."
        )


def mofa_factors(chunks: Iterable[sparse.csr_matrix], cell_count: int, seed: int) -> Factors:
    """`chunks` are the counts, a few cells at a time."""
    cells = np.sort(np.random.default_rng(seed).permutation(cell_count)[:MOST_CELLS])
    parts, start = [], 0
    for chunk in chunks:
        parts.append(chunk[cells[(cells >= start) & (cells < start + chunk.shape[0])] - start])
        start += chunk.shape[0]
    logged = log_normalise(sparse.vstack(parts, "csr"), 1e4, dtype=float).toarray()
    varies = logged.std(0) > 0
    scaled = (logged[:, varies] - logged[:, varies].mean(0)) / logged[:, varies].std(0)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()), _generators_restored():
        from mofapy2.run.entry_point import entry_point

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


@contextlib.contextmanager
def _generators_restored() -> Iterator[None]:
    """MOFA seeds the global ones."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
