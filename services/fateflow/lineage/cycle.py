"""A cycle beside the lineage: the cells' phases, where they lie without it, and the clusters round it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fateflow.lineage.rings import Ring

CLEAR_PHASE = 0.4  # A cluster marks a part of the ring if its cells' phases have this mean resultant length.
ON_RING = 0.85  # Of its cells must cycle, too. The first cells on the way out still look as if they did.
JUST_BEFORE = 0.5  # Radians before the exit.
LEAST_CLUSTERS = 3  # Fewer cannot show which way a ring turns.


@dataclass(frozen=True)
class Cycle:
    ring: Ring
    phase: np.ndarray  # (cells,) radians in [0, 2 pi), from the exit. NaN for a cell that is not cycling.
    has_exit: bool
    shift: np.ndarray  # (cycling cells, dimensions) moves each round the ring to phase 0.
    travels: bool = False  # Cells cycle along the lineage, and not just at one place of it.
    groups: tuple[np.ndarray, ...] = ()  # The cells of each, if several groups run round it, as mixed cell lines do.

    @property
    def is_cycling(self) -> np.ndarray:
        return ~np.isnan(self.phase)

    @property
    def is_bare(self) -> bool:
        """Its cells do nothing but cycle."""
        return not (self.has_exit or self.travels)

    def cycling_with(self, cells: np.ndarray) -> np.ndarray:
        """`is_cycling`, but not in the groups that are apart from these `cells`."""
        own = self.is_cycling
        for group in (each for each in self.groups if np.isin(each, cells).mean() < 0.5):
            own[group] = False
        return own

    def set_aside(self, points: np.ndarray) -> np.ndarray:
        points = points.copy()
        points[self.is_cycling] += self.shift
        return points

    def clusters(self, labels: pd.Categorical) -> list[str]:
        """Those that mostly cycle, in the order of their phases."""
        arrows = self._mean_arrows(labels)
        return list(arrows.index[np.argsort(np.angle(arrows.to_numpy()) % (2 * np.pi))])

    def stations(self, labels: pd.Categorical) -> list[str]:
        """The clusters that mark parts of the ring, in their order, if there are enough for steps round it."""
        arrows = self._mean_arrows(labels)
        cycling = pd.Series(self.is_cycling).groupby(labels, observed=True).mean()
        names = [name for name in self.clusters(labels) if abs(arrows[name]) > CLEAR_PHASE and cycling[name] > ON_RING]
        return names if len(names) >= LEAST_CLUSTERS else []

    def last_cluster(self, labels: pd.Categorical) -> str:
        """The one from which cells leave, of the `stations`."""
        arrows = self._mean_arrows(labels)[self.stations(labels)]
        return str((arrows * np.exp(1j * JUST_BEFORE)).map(np.real).idxmax())

    def _mean_arrows(self, labels: pd.Categorical) -> pd.Series:
        arrows = pd.Series(np.exp(1j * self.phase)).groupby(labels, observed=True)
        return arrows.mean()[arrows.count() > arrows.size() / 2].rename(index=str)
