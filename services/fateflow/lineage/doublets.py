"""Droplets with two unlike cells, which fill the voids between states and would join what is apart.

As in Scrublet (Wolock et al. 2019, Cell Systems 8:281), they lie among the sums of two observed cells. So do cells in
transit, however few, but those have the counts of one cell. Place gives the prior odds, and depth the evidence. The
rate of doublets is the one that fits the depths best, so data with none lose next to no cell.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit

from fateflow.core.neighbours import nearest_among

NEIGHBOURS = 20
LEAST_CELLS = 100
LEAST_APART = 1.5  # Times the distance that noise puts between two cells. A sum of like ones is just a deep cell.
MOSTLY_SUMS = 0.6  # Of a suspect's neighbours. There is at most one sum to a cell.
RATES = np.geomspace(0.002, 0.15, 12)  # Doublets to a cell.
LONE_SINGLES = 0.02  # How many single cells are expected around a cell that has none there.
SUREST_PRIOR = 0.95
LEAST_DEPTH_SD = 0.2  # Of the log. The depth of a state in transit is known no better.
MOST_LOG_ODDS = 5.0  # From one cell's depth.
ROUNDS = 5


def doublet_chances(
    points: np.ndarray, depth: np.ndarray, batch: np.ndarray, place_sums: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """(cells,) `points` are in units of noise, and `place_sums` gives those of the sums of (2, pairs) cells."""
    cells, pairs = len(points), _unlike_pairs(points, batch)
    if cells < LEAST_CELLS or not pairs.size:
        return np.zeros(cells)
    neighbours = nearest_among(points, np.vstack([points, place_sums(pairs)]), NEIGHBOURS + 1)[0][:, 1:]
    suspects = np.flatnonzero((neighbours >= cells).mean(1) >= MOSTLY_SUMS)
    depth = depth / pd.Series(depth).groupby(batch).transform("median").to_numpy()
    log_odds, around = _log_odds_by_depth(depth, pairs, neighbours, suspects), neighbours[suspects]
    sums = (around >= cells).sum(1)

    priors = np.minimum(RATES[:, None] * sums / (NEIGHBOURS - sums + LONE_SINGLES), SUREST_PRIOR)
    rate = RATES[np.log1p(priors * np.expm1(log_odds)).sum(1).argmax()]
    single = np.r_[np.ones(cells), np.zeros(pairs.shape[1])]
    for _ in range(ROUNDS):  # Only single neighbours speak for a cell.
        single[suspects] = expit(np.log((single[around].sum(1) + LONE_SINGLES) / (rate * sums)) - log_odds)
    return 1 - single[:cells]


def _unlike_pairs(points: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """(2, pairs) of each cell with a random one of its own sample, those that are unlike."""
    shuffled = np.lexsort([np.random.default_rng(0).random(len(batch)), batch])
    pairs = np.stack([np.argsort(batch, kind="stable"), shuffled])
    apart = np.linalg.norm(points[pairs[0]] - points[pairs[1]], axis=1)
    return pairs[:, apart > LEAST_APART * np.sqrt(2 * points.shape[1])]


def _log_odds_by_depth(
    depth: np.ndarray, pairs: np.ndarray, neighbours: np.ndarray, suspects: np.ndarray
) -> np.ndarray:
    """(suspects,) for the depth of the sums around each, against that of one cell between their parents' states."""
    cells, logs = len(depth), np.log(depth)
    is_cell = neighbours < cells
    usual = (logs[neighbours * is_cell] * is_cell).sum(1) / is_cell.sum(1).clip(1)
    usual += np.median(logs - usual)  # Deep cells have little noise, and so are everyone's neighbours.
    sd = max(1.48 * np.median(np.abs(logs - usual)), LEAST_DEPTH_SD)
    summed, around, is_sum = depth[pairs].sum(0), (neighbours[suspects] - cells).clip(0), ~is_cell[suspects]
    double, single = (
        (each[around] * is_sum).sum(1) / is_sum.sum(1)
        for each in (np.log(summed), (usual[pairs] * depth[pairs]).sum(0) / summed)
    )
    log_odds = (logs[suspects] - (double + single) / 2) * (double - single).clip(0) / sd**2
    return log_odds.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)
