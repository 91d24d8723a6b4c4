"""Terminal states at the ends of the skeleton, and the chance that a walk along the arrows ends in each.

The chances are the absorption probabilities of Lange et al. 2022 (CellRank), Nature Methods 19:159, with a weight
for each fate.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from fateflow.core.counts import spread_evenly
from fateflow.core.fit_view import commonest, numbered_repeats
from fateflow.core.neighbours import nearest_among
from fateflow.errors import InputError
from fateflow.flow.skeleton import Skeleton
from fateflow.settings.spelling import option

LAST_SHARE = 0.2  # Of an end, or of a cluster that the user named: its terminal cells.
MANY_LAST_CELLS, LAST_SHARE_OF_MANY = 30, 0.05  # A long end runs through several stages, of which only the last counts.
STRAY_SHARE = 0.2  # A stretch with less of a named cluster than this, beside its main one, holds only strays.
MOST_POOLS = 2000  # The walk is solved between this many pools of like cells, or between the cells if they are fewer.
LEAK = 1e-6  # A step's chance to follow the skeleton instead, which carries a walk over a gap in the graph.
LEAST_CHANCE = 1e-3  # Of a fate that lies ahead. Less is the leak's, and says nothing of how a cell leans.
CELLS_FOR_WEIGHTS, WEIGHING_ROUNDS = 10_000, 100


def terminal_states(
    skeleton: Skeleton, time: np.ndarray, clusters: pd.Categorical, named: Sequence[str] = ()
) -> pd.Categorical:
    """(cells,) the state that a cell is part of, if any: the last cells of the `named` clusters, or of each end."""
    ends = _tips(skeleton, time, "is_end")
    names = [_name_of_end(skeleton.stretches["name"][end], clusters[cells]) for end, cells in ends.items()]
    cores = list(ends.values())
    if named:
        starts = {commonest(clusters[cells]) for cells in _tips(skeleton, -time, "is_start").values()}
        if wrong := [name for name in named if name in starts - set(names)]:
            raise InputError(
                f"{option('end_states')}: the fit starts in '{wrong[0]}', so its arrows lead away from there. "
                f"Leave it out, or fit again with another {option('root')}."
            )
        names, cores = list(named), [_last_of_cluster(name, clusters, skeleton, time) for name in named]
    state = np.full(len(time), -1)
    for number, cells in enumerate(cores):
        state[cells] = number
    return pd.Categorical.from_codes(state, numbered_repeats(names))


def walks_chances(
    transitions: sparse.csr_matrix, terminal: pd.Categorical, skeleton: Skeleton, time: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """(cells, states). A row sums to 1, or is 0 if the skeleton leads from that cell to none of the states.

    `points` are the cells' (cells, dimensions) places, by which like ones are pooled.
    """
    state = terminal.codes.astype(int)
    ahead = _states_ahead(state, len(terminal.categories), skeleton, time)
    walking = np.flatnonzero(ahead.any(1))
    by_skeleton = _normalised(ahead[walking])
    pool = _pools(state[walking], skeleton.stretch[walking], time[walking], points[walking])
    first = walking[np.unique(pool, return_index=True)[1]]
    members = sparse.csr_matrix((np.ones(len(pool), np.float32), (walking, pool)), (len(state), len(first)))

    steps = (transitions @ members)[walking].astype(float)  # (walking cells, pools)
    group = skeleton.group
    steps.data *= np.repeat(group[walking], np.diff(steps.indptr)) == group[first][steps.indices]
    totals = steps @ np.ones(len(first))
    steps = sparse.diags((1 - LEAK) / totals.clip(1e-300)) @ steps
    leaked = np.where(totals > 0, LEAK, 1)[:, None] * by_skeleton

    mean = sparse.diags(1 / np.bincount(pool)) @ members[walking].T
    between, free = (mean @ steps).tocsr(), state[first] < 0
    absorbed = (state[first, None] == np.arange(ahead.shape[1])).astype(float)
    system = (sparse.identity(free.sum()) - between[free][:, free]).toarray(order="F")
    known = (between @ absorbed + mean @ leaked)[free]
    absorbed[free] = linalg.lu_solve(linalg.lu_factor(system, overwrite_a=True), known)

    chances = np.zeros(ahead.shape, np.float32)
    chances[walking] = np.where(free[pool, None], steps @ absorbed + leaked, absorbed[pool]).clip(0, 1)
    return chances


def in_proportion(chances: np.ndarray, terminal: pd.Categorical, skeleton: Skeleton, time: np.ndarray) -> np.ndarray:
    """The walk's `chances`, weighted so that the cells before a fork share out as those on the ends do.

    The walk tells which cells lean which way. But how many take each way turns on the few links at the fork, and
    behind a thin stretch a large fate would get next to none. A cell keeps its chances for the fates not ahead of it.
    """
    ahead = _states_ahead(terminal.codes.astype(int), len(terminal.categories), skeleton, time)
    held = ahead[ahead.sum(1) == 1].sum(0)  # None, for a state that the user named on the way to another.
    undecided = np.flatnonzero((ahead.sum(1) > 1) & ~ahead[:, held == 0].any(1))
    own, ahead, chances = chances[undecided], ahead[undecided], chances.copy()
    onwards, some = (own + LEAST_CHANCE) * ahead, spread_evenly(np.arange(len(own)), CELLS_FOR_WEIGHTS)
    sampled, shares, weights = onwards[some], _normalised(ahead[some] * held).sum(0), np.ones(len(held))
    for _ in range(WEIGHING_ROUNDS):
        weights *= (shares + 1e-9) / (_normalised(sampled * weights).sum(0) + 1e-9)
    chances[undecided] = np.where(ahead, _normalised(onwards * weights) * (own * ahead).sum(1, keepdims=True), own)
    return chances


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(1, keepdims=True).clip(1e-300)


def commitment(chances: np.ndarray, group: np.ndarray) -> np.ndarray:
    """(cells,) from 0, where the fates of a cell's lineage are equally likely, to 1. NaN for a cell with no fate."""
    fates = (pd.DataFrame(chances).groupby(group).transform("max") > 0).sum(axis=1).to_numpy()
    level = 1 - special.entr(chances).sum(1) / np.log(fates.clip(2))
    return np.where(chances.any(1), level.clip(0, 1), np.nan).astype(np.float32)


def describe_states(
    transitions: sparse.csr_matrix, terminal: pd.Categorical, skeleton: Skeleton, time: np.ndarray
) -> pd.DataFrame:
    """`stability` is the chance that a step stays within the state, and `verdict` that of its stretch."""
    rows = []
    for number, name in enumerate(terminal.categories):
        cells = np.flatnonzero(terminal.codes == number)
        steps = transitions[cells]
        verdict = skeleton.stretches["verdict"][np.bincount(skeleton.stretch[cells]).argmax()]
        stability = float(steps[:, cells].sum() / max(steps.sum(), 1e-30))
        rows.append((name, float(time[cells].mean()), stability, True, len(cells), verdict))
    return pd.DataFrame(rows, columns=["cluster", "time", "stability", "terminal", "cells", "verdict"])


def _tips(skeleton: Skeleton, time: np.ndarray, kind: str) -> dict[int, np.ndarray]:
    """The latest cells of each stretch of a `kind` that has any."""
    tips = {}
    for stretch in np.flatnonzero(skeleton.stretches[kind]).tolist():
        if len(cells := np.flatnonzero(skeleton.stretch == stretch)):
            count = min(LAST_SHARE * len(cells), max(MANY_LAST_CELLS, LAST_SHARE_OF_MANY * len(cells)))
            tips[stretch] = _latest(cells, time, count)
    return tips


def _name_of_end(name: str, last: pd.Categorical) -> str:
    """The fit's `name` for it, as in the verdict, unless its `last` cells are now called otherwise."""
    return name if name in set(last) else commonest(last) or name


def _last_of_cluster(name: str, clusters: pd.Categorical, skeleton: Skeleton, time: np.ndarray) -> np.ndarray:
    cells = np.flatnonzero((clusters == name) & (skeleton.stretch >= 0))
    if not len(cells):
        raise InputError(f"{option('end_states')}: the cells of '{name}' are joined to no lineage. Leave it out.")
    # Times compare only along a lineage, and a cluster may lie on several.
    held = np.bincount(skeleton.stretch[cells], minlength=len(skeleton.reaches))
    on = np.flatnonzero(held >= STRAY_SHARE * held.max())
    last = on[skeleton.reaches[np.ix_(on, on)].sum(1) == 1]
    parts = [cells[skeleton.stretch[cells] == stretch] for stretch in (last if len(last) else on)]
    return np.concatenate([_latest(part, time, LAST_SHARE * len(part)) for part in parts])


def _latest(cells: np.ndarray, time: np.ndarray, count: float) -> np.ndarray:
    return cells[np.argsort(time[cells], kind="stable")[-int(np.ceil(count)) :]]


def _states_ahead(state: np.ndarray, states: int, skeleton: Skeleton, time: np.ndarray) -> np.ndarray:
    """(cells, states) whether the skeleton leads from a cell to a state."""
    stretch, last = skeleton.stretch, np.full((len(skeleton.reaches), states), -np.inf)
    np.maximum.at(last, (stretch[state >= 0], state[state >= 0]), time[state >= 0])
    further = (skeleton.reaches & ~np.eye(len(last), dtype=bool)) @ np.isfinite(last)
    return (further[stretch] | (time[:, None] <= last[stretch])) & (stretch >= 0)[:, None]


def _pools(state: np.ndarray, stretch: np.ndarray, time: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(cells,) numbers from 0. A pool lies on one stretch, and holds either terminal cells of one state or none."""
    part, stride = -1 - state, -(-(state < 0).sum() // MOST_POOLS)
    for each in np.unique(stretch[state < 0]):
        cells = np.flatnonzero((stretch == each) & (state < 0))
        seeds = cells[np.argsort(time[cells], kind="stable")[::stride]]
        part[cells] = nearest_among(points[cells], points[seeds], 1)[0][:, 0] if stride > 1 else np.arange(len(cells))
    return np.unique(np.column_stack([stretch, part]), axis=0, return_inverse=True)[1].ravel()
