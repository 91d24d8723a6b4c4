"""Which clusters touch, and what the lag says about each such pair."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import NormalDist

import numpy as np

from fateflow.core.counts import Counts
from fateflow.lineage.direction.lag import Lag, lag_between
from fateflow.lineage.manifold import Manifold

# The chance that data with no lag give any significant pair: three sigma, shared among the pairs tested.
FALSE_ALARM_RATE = 0.0027
LEAST_REACH = 2  # neighbours
MIN_LINKS = 2  # The geometric mean of the links that run one way and of those that run back.
MIN_LINKS_PER_CELL = 0.02  # Of the smaller cluster. Fewer are stray cells or doublets.
MIN_CELLS_TO_SCORE = 10


@dataclass(frozen=True)
class Clusters:
    names: list[str]
    label: np.ndarray  # (cells,) index into names

    @cached_property
    def members(self) -> list[np.ndarray]:
        return np.split(np.argsort(self.label, kind="stable"), np.cumsum(np.bincount(self.label))[:-1])

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.stack([values[cells].mean(0) for cells in self.members])


@dataclass(frozen=True)
class Contacts:
    """Both maps hold each pair of adjacent clusters twice, as (source, target) and the reverse."""

    links: dict[tuple[int, int], float]  # How many neighbour links join the two.
    lags: dict[tuple[int, int], Lag]
    threshold: float  # The z above which a pair is significant.

    def above(self, z: float) -> list[tuple[int, int]]:
        return [pair for pair, lag in self.lags.items() if lag.z > z]


def score_contacts(counts: Counts, manifold: Manifold, clusters: Clusters) -> Contacts:
    count = len(clusters.names)
    pair = clusters.label[:, None].astype(np.int64) * count + clusters.label[manifold.neighbours]
    # The cells of a small island must find most of their neighbours elsewhere, so only their nearest ones count.
    reach = np.maximum(np.bincount(clusters.label) // 2, LEAST_REACH)[clusters.label]
    one_way = np.bincount(pair[np.arange(pair.shape[1]) < reach[:, None]], minlength=count**2).reshape(count, count)
    both_ways = np.sqrt(one_way * one_way.T)
    links, lags, tested = {}, {}, 0
    for a, b in combinations(range(count), 2):
        smaller = min(len(clusters.members[a]), len(clusters.members[b]))
        if both_ways[a, b] < max(MIN_LINKS, MIN_LINKS_PER_CELL * smaller):
            continue
        lag = Lag(0.0, np.zeros(counts.genes))
        if smaller >= MIN_CELLS_TO_SCORE:
            lag = lag_between(counts, manifold.points, clusters.members[a], clusters.members[b])
            tested += 1
        links[a, b] = links[b, a] = float(both_ways[a, b])
        lags[a, b], lags[b, a] = lag, lag.reversed()
    return Contacts(links, lags, NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / (2 * max(tested, 1))))
