"""Which cells share a history, so that their times can be compared."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import shortest_path

from fateflow.core.fit_view import FitView, commonest, numbered_repeats

LAST_SHARE = 0.25  # Of the cells on a lineage's last module: those that name it.


@dataclass(frozen=True)
class Lineages:
    names: list[str]
    paths: np.ndarray  # (lineages, M) true for the modules on each
    stage: np.ndarray  # (cells,) the module that went on last in each cell

    @classmethod
    def of(cls, view: FitView) -> "Lineages":
        modules, time, own = view.of_fit("uns", "modules"), view.time, view.lineage
        parents = modules["follows"].to_numpy()
        paths = descent(parents[None] == np.arange(len(parents))[:, None]).T[~np.isin(range(len(parents)), parents)]
        begun = (modules["switch_on"].to_numpy() <= time[:, None]) & paths[own]
        # A module follows only earlier ones, so along a path the highest number is the latest.
        stage = np.where(begun.any(1), (begun * np.arange(1, len(parents) + 1)).argmax(1), paths[own].argmax(1))
        names = []
        for path in paths:
            cells = np.flatnonzero(stage == stage[path[stage]].max(initial=-1))
            last = cells[np.argsort(time[cells])[int((1 - LAST_SHARE) * len(cells)) :]]
            names.append(f"to {commonest(view.states[last]) or 'an unlabelled end'}" if len(last) else "empty")
        return cls(numbered_repeats(names), paths, stage)

    def members(self, lineage: int) -> np.ndarray:
        """(cells,) true on the lineage's own branch, and on the trunk that it shares with others."""
        return self.paths[lineage, self.stage]

    @property
    def moving(self) -> dict[int, str]:
        """Their names by number. A lineage of one module is at rest, and counts only if no other has cells."""
        moves = self.paths.sum(1) > 1
        return {
            at: name for at, name in enumerate(self.names) if moves[at] or not self.paths[moves][:, self.stage].any()
        }

    def largest(self, most: int) -> list[int]:
        sizes = {lineage: self.members(lineage).sum() for lineage in self.moving}
        return [lineage for lineage in sorted(sizes, key=lambda at: -sizes[at])[:most] if sizes[lineage]]

    def share_related(self, some: np.ndarray, others: np.ndarray) -> float:
        """The share of the pairs, one cell from each group, that lie on one lineage."""
        first, second = (np.bincount(self.stage[cells], minlength=self.paths.shape[1]) for cells in (some, others))
        return float(first @ (self.paths.T @ self.paths) @ second / (first.sum() * second.sum()))


def descent(leads: np.ndarray) -> np.ndarray:
    """(nodes, nodes) whether a node is, or leads in any number of steps to, another. `leads` holds the single steps."""
    return np.isfinite(shortest_path(leads.astype(float, order="C"), unweighted=True))
