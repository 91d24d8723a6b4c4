"""Which cells share a history, so that their times can be compared."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fateflow.downstream.inputs.labels import numbered_repeats
from fateflow.model.ensemble import Model

LAST_SHARE = 0.25  # Of the cells on a lineage's last module: those that name it.


@dataclass(frozen=True)
class Lineages:
    names: list[str]
    paths: np.ndarray  # (lineages, M) true for the modules on each
    stage: np.ndarray  # (cells,) the module that went on last in each cell

    @classmethod
    def of(cls, model: Model, clusters: pd.Categorical) -> "Lineages":
        paths, own, time = model.tree.paths.numpy(), model.lineage.numpy(), model.time.numpy()
        begun = (model.mean.switch_on.numpy() <= time[:, None]) & paths[own]
        # A module follows only earlier ones, so along a path the highest number is the latest.
        stage = np.where(begun.any(1), (begun * np.arange(paths.shape[1])).argmax(1), paths[own].argmax(1))
        names = []
        for path in paths:
            cells = np.flatnonzero(stage == stage[path[stage]].max(initial=-1))
            last = cells[np.argsort(time[cells])[int((1 - LAST_SHARE) * len(cells)) :]]
            names.append(f"to {clusters[last].value_counts().idxmax()}" if len(last) else "empty")
        return cls(numbered_repeats(names), paths, stage)

    def members(self, lineage: int) -> np.ndarray:
        """(cells,) true on the lineage's own branch, and on the trunk that it shares with others."""
        return self.paths[lineage, self.stage]

    def share_related(self, some: np.ndarray, others: np.ndarray) -> float:
        """The share of the pairs, one cell from each group, that lie on one lineage."""
        first, second = (np.bincount(self.stage[cells], minlength=self.paths.shape[1]) for cells in (some, others))
        return float(first @ (self.paths.T @ self.paths) @ second / (first.sum() * second.sum()))
