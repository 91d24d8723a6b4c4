"""Which way one skeleton runs. Every start is scored by the lag, and each is judged against its rivals."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fateflow.lineage.curves import Curves, squared_distances, unbranched_runs
from fateflow.lineage.lag import Lag, spread_of_sum, summed_z

FALSE_ALARM_RATE = 0.005  # The chance that data with no lag seem to have a direction.
SIGN_FLIPS = 5000
STEP_Z = 2.5  # Once the whole has a direction, a rival is ruled out when it trails by this much.
CONFLICT_Z = 3.0
# A start at one tip is the simplest reading. Any other must beat it by the first of these. Two starts of a lone fork
# need less, as they have few chances to do so by luck.
OTHER_START_Z, LONE_MERGE_Z = 2.5, 1.7
LONE_FORK_TIPS = 3
# Either must lie this share of the longest way from the rest. The last steps into a fate often lean backwards a little,
# as transcription settles.
LONG_LIMB = 0.22
CLEAR_OF_SISTER = 2.5  # In noise sd.
REVERSED_SHARE = 0.6  # A rival that turns this much of a stretch round disagrees on it.


class Reading(NamedTuple):
    """One way of directing the skeleton."""

    sources: tuple[int, ...]
    signs: np.ndarray  # (edges,)
    gene_z: np.ndarray  # (genes,)

    @property
    def score(self) -> float:
        return float(self.gene_z.sum())


@dataclass(frozen=True)
class Evidence:
    curves: Curves
    lag: Lag
    alarms: float  # This skeleton's share of the rate of false alarms.

    def reading(self, sources: tuple[int, ...]) -> Reading:
        """Away from the first source. Each further one flows in as far as the next fork, or else half way."""
        curves, signs = self.curves, self.curves.away_from(sources[0])
        for count, source in enumerate(sources[1:], 1):
            other = min(sources[:count], key=curves.along[source].__getitem__)
            on_way = np.setdiff1d(curves.edges[curves.between(source, other)], [source, other])
            if (forks := on_way[curves.degree[on_way] > 2]).size:
                meeting = forks[curves.along[source, forks].argmin()]
            else:
                meeting = min(
                    on_way, default=other, key=lambda at: abs(curves.along[source, at] - curves.along[other, at])
                )
            signs = np.where(curves.between(source, meeting), curves.away_from(source), signs)
        return Reading(sources, signs, self.lag.gene_z(signs))

    @cached_property
    def readings(self) -> list[Reading]:
        """Those that the counts alone may choose."""
        curves, long = self.curves, LONG_LIMB * self.curves.along.max()
        tips = np.flatnonzero(curves.degree == 1).tolist()
        limbs = [run for run in unbranched_runs(curves.edges) if curves.along[run[0], run[-1]] > long]
        starts = [tip for tip in tips if len(tips) > 2 and any(tip in run for run in limbs)]
        middles = np.flatnonzero((curves.along[:, tips].min(1) > long) | (curves.degree > 2)).tolist()
        pairs = [pair for a, b in combinations(starts, 2) for pair in ((a, b), (b, a))]
        unique = {(each := self.reading(sources)).signs.tobytes(): each for sources in [*zip(middles + tips), *pairs]}
        return list(unique.values())

    @cached_property
    def rivals(self) -> list[Reading]:
        return [self.reading((node,)) for node in range(len(self.curves.nodes))] + self.readings

    @cached_property
    def inflation(self) -> float:
        return self.lag.inflation(max(self.readings, key=lambda each: each.score).signs)

    @cached_property
    def free(self) -> Reading:
        return self.best_of(self.readings)

    @cached_property
    def z(self) -> float:
        return max(map(self._whole_z, self.readings))

    @cached_property
    def threshold(self) -> float:
        """What the best of the readings would reach if each gene's lean had a random sign."""
        gene_z = np.array([each.gene_z for each in self.readings], np.float32)
        flipped = np.hstack([gene_z @ some.astype(np.float32) for some in _sign_flips(gene_z.shape[1])])
        by_chance = flipped / spread_of_sum(gene_z)[:, None]
        return max(float(np.quantile(by_chance.max(0), 1 - FALSE_ALARM_RATE * self.alarms)), STEP_Z)

    @property
    def has_lag(self) -> bool:
        return self.z > self.threshold

    def z_of(self, gene_z: np.ndarray) -> float:
        return float(summed_z(gene_z)) / self.inflation

    def lead(self, reading: Reading, rival: Reading) -> float:
        return self.z_of(reading.gene_z - rival.gene_z)

    def best_of(self, readings: list[Reading]) -> Reading:
        simple = max([each for each in readings if self._toll(each) == 0] or readings, key=lambda each: each.score)
        better = [
            each
            for each in readings
            if self.lead(each, simple) > self._toll(each) and self._whole_z(each) > self.threshold
        ]
        return max(better, key=lambda each: each.score, default=simple)

    def open_starts(self, readings: list[Reading]) -> list[Reading]:
        """The starts at a tip that the counts do not tell from the best of these readings."""
        best, tips = self.best_of(readings), [each for each in readings if self._toll(each) == 0]
        return [each for each in tips if not self.has_lag or self.lead(best, each) < STEP_Z]

    def support(self, reading: Reading, edges: np.ndarray) -> float:
        """The z with which these edges run as the reading has them.

        It is the lead over the best rival that turns them round. Past a fork that is not enough, since a branch could
        as well flow in as out, so there it is at most the evidence of the edges themselves.
        """
        lengths = self.curves.lengths * edges
        turned = [
            each for each in self.rivals if lengths @ (each.signs != reading.signs) > REVERSED_SHARE * lengths.sum()
        ]
        z = min((self.lead(reading, each) for each in turned), default=0.0)
        if (edges & ~self._first_stretches(reading)).any():
            own = edges & self._clear_of_sisters(reading)
            z = min(z, self.z_of(self.lag.own_gene_z(reading.signs, own if own.any() else edges)))
        return z if self.has_lag else min(z, self.z)

    def _whole_z(self, reading: Reading) -> float:
        """More cells and genes shrink the noise, but not the bias."""
        return reading.score / float(np.hypot(spread_of_sum(reading.gene_z) * self.inflation, self.lag.bias))

    def _clear_of_sisters(self, reading: Reading) -> np.ndarray:
        """(edges,) Just past a fork, many of an edge's cells belong to another branch, and have its lag."""
        curves = self.curves
        is_sister = curves.on_sister_branches(curves.depths(reading.signs))
        is_clear = ~(is_sister & (squared_distances(curves.nodes, curves.nodes) < CLEAR_OF_SISTER**2)).any(1)
        return is_clear[curves.edges].all(1)

    def _first_stretches(self, reading: Reading) -> np.ndarray:
        first = np.zeros(len(reading.signs), bool)
        for run in unbranched_runs(self.curves.edges):
            if len(reading.sources) == 1 and reading.sources[0] in run and self._toll(reading) == 0:
                first |= self.curves.between(run[0], run[-1])
        return first

    def _toll(self, reading: Reading) -> float:
        if len(reading.sources) > 1:
            return LONE_MERGE_Z if (self.curves.degree == 1).sum() <= LONE_FORK_TIPS else OTHER_START_Z
        return 0 if self.curves.degree[reading.sources[0]] == 1 else OTHER_START_Z


@lru_cache(maxsize=1)
def _sign_flips(genes: int) -> list[np.ndarray]:
    """(genes, SIGN_FLIPS) in parts that stay in the cache. Every skeleton of a data set takes the same."""
    flips = np.random.default_rng(0).integers(2, size=(genes, SIGN_FLIPS), dtype=np.int8) * 2 - 1
    return np.array_split(flips, SIGN_FLIPS // 250, axis=1)
