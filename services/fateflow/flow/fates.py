"""Terminal states and fate probabilities, by CellRank's GPCCA (Lange et al. 2022; Reuter et al. 2018).

Without PETSc, CellRank makes its matrix dense. So it gets the walk between a few hundred groups of like cells.
"""

import contextlib
import io
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import linalg, sparse

from fateflow.flow.lineages import Lineages

GROUPS = 200
MACROSTATES = (4, 12)
CORE_SHARE = 0.8  # Of the time that a walk spends in a macrostate.
LAST_SHARE = 0.2  # Of a cluster that the user named as an end state.
JUMP_CHANCE = 1e-8  # To anywhere, so that a walk on an island of the graph still ends.


class Fates(NamedTuple):
    macrostates: pd.DataFrame  # `cluster`, `time`, `stability` and `terminal`
    terminal: pd.Categorical  # (cells,) the terminal state that a cell is part of, if any
    probabilities: np.ndarray  # (cells, terminal states)


class NoFatesError(Exception):
    """GPCCA found no sound decomposition."""


def find_fates(
    transitions: sparse.csr_matrix, clusters: pd.Categorical, time: np.ndarray, lineages: Lineages, ends: Sequence[str]
) -> Fates:
    """`ends` are the clusters to take as terminal. Without any, the macrostates that lead no further are."""
    cells = pd.DataFrame({"cluster": clusters, "stage": lineages.stage, "time": time})
    group = _group_cells(cells)
    groups = cells.groupby(group).agg({"cluster": "first", "stage": "first", "time": "mean"})
    pooling = sparse.csr_matrix((np.ones(len(group), np.float32), (np.arange(len(group)), group)))
    to_groups = transitions @ pooling
    walk = (pooling.T @ to_groups).toarray().astype(float)
    sizes = walk.sum(1)
    walk /= sizes[:, None]
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            estimator = _estimator((1 - JUMP_CHANCE) * walk + JUMP_CHANCE / len(walk))
            if ends:
                table, cores = _named_states(groups, walk, ends)
            else:
                table, cores = _macrostates(groups, walk, _memberships(estimator, sizes / sizes.sum()), lineages)
            names = list(dict.fromkeys(table["cluster"][table["terminal"]]))
            state = np.full(len(groups), -1)
            for name, core in zip(table["cluster"][table["terminal"]], cores[table["terminal"]], strict=True):
                state[core] = names.index(name)
            absorbed = _absorption(estimator, state)
    except (ValueError, RuntimeError, linalg.LinAlgError) as error:
        raise NoFatesError(str(error)) from error
    probabilities = np.where(state[group, None] >= 0, absorbed[group], to_groups @ absorbed).astype(np.float32)
    return Fates(table, pd.Categorical.from_codes(state[group], names), probabilities)


def _group_cells(cells: pd.DataFrame) -> np.ndarray:
    """(cells,) groups of one cluster, one module and a short stretch of time."""
    alike = cells.groupby(["cluster", "stage"], observed=True, dropna=False)
    size = alike["time"].transform("size")
    parts = np.rint(size / max(len(cells) / GROUPS, 1)).clip(lower=1)
    part = (alike["time"].rank(method="first") - 1) * parts // size
    return cells.groupby([alike.ngroup(), part]).ngroup().to_numpy()


def _estimator(walk: np.ndarray) -> Any:
    import cellrank

    cellrank.settings.verbosity = 0
    groups = AnnData(np.zeros((len(walk), 1)))
    return cellrank.estimators.GPCCA(cellrank.kernels.PrecomputedKernel(sparse.csr_matrix(walk), adata=groups))


def _memberships(estimator: Any, start: np.ndarray) -> np.ndarray:
    """(groups, macrostates)"""
    fewest, most = MACROSTATES
    estimator.compute_schur(most + 1, initial_distribution=start, method="brandts", verbose=False)
    for limit in range(most, fewest, -1):
        # CellRank refuses a count that splits a complex pair of eigenvalues, or that leaves a macrostate empty.
        with contextlib.suppress(ValueError):
            return estimator.compute_macrostates([fewest, limit], n_cells=1).macrostates_memberships.X
    raise NoFatesError(f"no count of macrostates from {fewest} to {most} fits the graph")


def _macrostates(
    groups: pd.DataFrame, walk: np.ndarray, memberships: np.ndarray, lineages: Lineages
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row and a core for each. CellRank's fixed stability of 0.96 would move with the number of cells, so a
    macrostate is terminal unless most walks that leave it go on to a later one of its own lineage.
    """
    found = memberships.argmax(1) == np.unique(memberships.argmax(1))[:, None]
    dwell = np.array([_dwelling(walk, members) for members in found])
    table = _describe(groups, walk, found, dwell)
    stage = np.array([np.bincount(groups["stage"], weights).argmax() for weights in dwell])
    time = table["time"].to_numpy()
    onward = (lineages.paths.T @ lineages.paths)[np.ix_(stage, stage)] & (time > time[:, None])
    exits = dwell @ walk @ found.T * ~np.eye(len(found), dtype=bool)
    table["terminal"] = (exits * onward).sum(1) <= exits.sum(1) / 2
    share_of_denser = np.array([(weights > weights[:, None]) @ weights for weights in dwell])
    return table, found & (share_of_denser < CORE_SHARE)


def _named_states(groups: pd.DataFrame, walk: np.ndarray, ends: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
    is_late = groups.groupby("cluster", observed=True)["time"].rank(pct=True) > 1 - LAST_SHARE
    cores = np.array([is_late & (groups["cluster"] == name) for name in ends])
    return _describe(groups, walk, cores, cores / cores.sum(1, keepdims=True)).assign(terminal=True), cores


def _dwelling(walk: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(groups,) where the walks that stay among `members` end up: their quasi-stationary distribution."""
    values, vectors = linalg.eig(walk[np.ix_(members, members)].T + JUMP_CHANCE)
    weights = np.zeros(len(walk))
    weights[members] = np.abs(vectors[:, values.real.argmax()])
    return weights / weights.sum()


def _describe(groups: pd.DataFrame, walk: np.ndarray, members: np.ndarray, dwell: np.ndarray) -> pd.DataFrame:
    clusters = pd.DataFrame(dwell.T).groupby(groups["cluster"], observed=True).sum().idxmax().astype(str)
    stability = (dwell @ walk * members).sum(1)
    return pd.DataFrame({"cluster": clusters, "time": dwell @ groups["time"].to_numpy(), "stability": stability})


def _absorption(estimator: Any, state: np.ndarray) -> np.ndarray:
    """(groups, terminal states). The states go by number, as CellRank splits a name at its commas."""
    numbers = [str(number) for number in range(state.max() + 1)]
    estimator.set_terminal_states({name: estimator.adata.obs_names[state == int(name)] for name in numbers})
    estimator.compute_fate_probabilities(solver="direct", use_petsc=False, show_progress_bar=False)
    return estimator.fate_probabilities[numbers].X
