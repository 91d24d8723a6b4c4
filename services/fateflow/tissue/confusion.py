"""Which modules a slide cannot tell apart.

The mean-field posterior cannot say, since it takes each abundance as independent of the others. So we ask how well the
counts of one spot fix the way in which two modules share their RNA, by the Fisher information of a negative binomial.
All other modules are held fixed, so the doubt is a lower bound. Modules with unlike genes can still come out with one
map, if no spot has the one without the other.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from fateflow.tissue.adequacy import MOST_SPOTS

RICHEST_SHARE = 0.1  # A pair is judged in the spots that hold most of it.
LOOSE_SD = 0.25  # Beyond this, the 95% interval of a share reaches from none to all.
SAME_MAP = 0.95  # Pearson's r over the spots.
SCALING_ROUNDS = 5


def split_sds(
    counts: sparse.csr_matrix, signatures: np.ndarray, abundance: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(M, M) the sd of one module's share of a pair's RNA, in one spot.

    `counts` (spots, genes) has no empty spot, `signatures` is (M, genes) and `abundance` (spots, M).
    """
    spots, modules = rng.permutation(counts.shape[0])[:MOST_SPOTS], len(signatures)
    sample = counts[spots].toarray().astype(np.float32)
    made, profiles = _as_counts(sample, signatures, abundance[spots])
    expected = made @ profiles
    excess = (np.square(sample - expected) - expected).sum(0) / np.square(expected).sum(0).clip(1e-30)
    sds, richest = np.zeros((modules, modules)), max(round(RICHEST_SHARE * len(made)), 1)
    for pair in map(list, combinations(range(modules), 2)):
        typical = made[np.argsort(made[:, pair].sum(1) / made.sum(1))[-richest:]].mean(0)
        # Two modules that the slide lacks are not alike for that, so a pair gets at least its even part of the spot.
        typical[pair] = max(typical[pair].mean(), typical.mean())
        mean, change = typical @ profiles, typical[pair].sum() * (profiles[pair[0]] - profiles[pair[1]])
        information = np.sum(np.square(change) / (mean + excess.clip(0) * np.square(mean)).clip(1e-30))
        sds[pair, pair[::-1]] = 1 / np.sqrt(max(information, 1))  # A share is known to within 1 anyway.
    return sds


def pair_table(sds: np.ndarray, abundance: pd.DataFrame) -> pd.DataFrame:
    """A row for each pair of modules, those with the most alike maps first."""
    first, second = np.triu_indices(len(sds), 1)
    sd, correlation = sds[first, second], abundance.corr().to_numpy()[first, second]
    columns = {
        "module_1": abundance.columns[first],
        "module_2": abundance.columns[second],
        "share_sd": sd,
        "map_correlation": correlation,
        "told_apart": ~((sd > LOOSE_SD) | (correlation > SAME_MAP)),
    }
    return pd.DataFrame(columns).sort_values("map_correlation", ascending=False, kind="stable")


def confused_groups(pairs: pd.DataFrame, names: pd.Index) -> list[list[str]]:
    """Modules that are joined by pairs which are not told apart. Only the sum of a group's maps can be read."""
    groups = DisjointSet(names)
    for pair in pairs.loc[~pairs["told_apart"], ["module_1", "module_2"]].to_numpy():
        groups.merge(*pair)
    return [[name for name in names if name in group] for group in groups.subsets() if len(group) > 1]


def _as_counts(sample: np.ndarray, signatures: np.ndarray, abundance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(spots, M) the counts that each module makes, and (M, genes) their shares by gene as this slide detects them."""
    for _ in range(SCALING_ROUNDS):
        signatures = signatures * sample.sum(0) / (abundance.sum(0) @ signatures).clip(1e-30)
        abundance = abundance * (sample.sum(1) / (abundance @ signatures.sum(1)).clip(1e-30))[:, None]
    totals = signatures.sum(1).clip(1e-30)
    return (abundance * totals).clip(1e-30), signatures / totals[:, None]
