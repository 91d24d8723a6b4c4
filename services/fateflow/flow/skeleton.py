"""The stretches of the lineage, between its starts, forks, merges and ends, and the cells on each."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fateflow.core.columns import as_labels
from fateflow.core.fit_view import FitView
from fateflow.flow.lineages import Lineages, descent

# An end was taken out if it has fewer cells of its own name, and kept a smaller share of its cells than this, beside
# the best kept end. The second share holds where the clusters have been renamed, so that names prove nothing.
LEAST_NAMED_CELLS, LEAST_KEPT, LEAST_KEPT_IF_RENAMED = 3, 0.75, 0.1


@dataclass(frozen=True)
class Skeleton:
    stretches: pd.DataFrame  # `name`, `group` (the connected lineage), `is_start`, `is_end` and `verdict`
    reaches: np.ndarray  # (stretches, stretches) whether one is, or leads on to, another
    stretch: np.ndarray  # (cells,) its row of `stretches`, or -1 for an outlier

    @classmethod
    def of(cls, view: FitView) -> "Skeleton":
        table, column = view.of_fit("uns", "direction").get("stretches"), view.of_fit("obs", "stretch")
        if table is None or column is None:
            parents = view.of_fit("uns", "modules")["follows"].to_numpy()
            table, stretch = _stretches_of_modules(parents, Lineages.of(view).stage)
            table["verdict"] = _verdicts_of_transitions(view, stretch, len(table))
        else:
            stretch = pd.Index(table["stretch"].astype(str)).get_indexer(pd.Index(as_labels(column).astype(object)))
        if view.of_fit("uns", "projection") is not None and (is_novel := view.of_fit("obs", "is_novel")) is not None:
            stretch = np.where(is_novel, -1, stretch)
        table = table.reset_index(drop=True).astype({"name": str, "verdict": str})
        if view.verdict == "no_evidence":  # No part is surer than the whole.
            table["verdict"] = view.verdict
        return cls(table, descent(table["to_node"].to_numpy()[:, None] == table["from_node"].to_numpy()), stretch)

    @classmethod
    def for_fates(cls, view: FitView) -> "Skeleton":
        """Less the ends whose cells were taken out after the fit.

        Cells near the fork stay behind on such a stretch, though they are a sister's. They go back to the fork.
        """
        skeleton = cls.of(view)
        table, stretch = skeleton.stretches, skeleton.stretch
        if "is_resting" in table and table["is_resting"].all():  # Where nothing moves, each state is its own fate.
            return replace(skeleton, stretches=table.assign(is_start=True, is_end=True))
        if "cells" not in table or view.of_fit("uns", "projection") is not None:  # Its numbers are of other cells.
            return skeleton
        labels = pd.Series(view.clusters.astype(object)).fillna("unlabelled").to_numpy()
        is_own = (labels == table["name"].to_numpy()[stretch]) & (stretch >= 0)
        is_named = np.bincount(stretch[is_own], minlength=len(table)) >= LEAST_NAMED_CELLS
        kept = np.bincount(stretch[stretch >= 0], minlength=len(table)) / table["cells"].to_numpy().clip(1)
        for _, ends in table[table["is_end"] & ~table["is_start"]].groupby("group"):
            least = LEAST_KEPT if is_named[ends.index].any() else LEAST_KEPT_IF_RENAMED
            for end in ends.index[~is_named[ends.index] & (kept[ends.index] < least * kept[ends.index].max())]:
                before = np.flatnonzero(table["to_node"] == table["from_node"][end])[0]
                stretch = np.where(stretch == end, before, stretch)
        return replace(skeleton, stretch=stretch)

    @property
    def supported(self) -> np.ndarray:
        """(cells,) whether the counts support the direction of a cell's stretch."""
        return np.append(self.stretches["verdict"] == "supported", False)[self.stretch]

    @property
    def rests(self) -> np.ndarray:
        """(cells,) whether each is in a group at rest."""
        return np.append(self.stretches.get("is_resting", np.zeros(len(self.reaches), bool)), False)[self.stretch]

    @property
    def on_a_course(self) -> np.ndarray:
        """(cells,) false for an outlier, and at rest unless no other cells are left."""
        moves = (self.stretch >= 0) & ~self.rests
        return moves if moves.any() else self.stretch >= 0

    @property
    def group(self) -> np.ndarray:
        """(cells,) the connected lineage, or -1 for an outlier."""
        return np.append(pd.factorize(self.stretches["group"])[0], -1)[self.stretch]


def _stretches_of_modules(parents: np.ndarray, stage: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """For a fit of format 1, which has no skeleton: a stretch is a run of modules with no fork in it."""
    modules = np.arange(len(parents))
    below = descent(parents[None] == modules[:, None])
    used = below[:, np.unique(stage)].any(1)  # A branch with no cells makes no fork.
    followers = np.bincount(parents[used] + 1, minlength=len(parents) + 1)[1:]
    first = modules.copy()  # Of each module's run.
    for module in modules[used & (parents >= 0)]:
        if followers[parents[module]] == 1:
            first[module] = first[parents[module]]
    runs = np.unique(first[used])
    is_start = parents[runs] < 0
    from_node = np.where(is_start, -1 - runs, first[parents[runs]])
    table = pd.DataFrame(
        {
            "name": [f"module {module}" for module in runs],
            "group": below[:, runs].argmax(0),
            "from_node": from_node,
            "to_node": runs,
            "is_start": is_start,
            "is_end": ~np.isin(runs, from_node),
        }
    )
    return table, np.searchsorted(runs, first[stage])


def _verdicts_of_transitions(view: FitView, stretch: np.ndarray, stretches: int) -> np.ndarray:
    """For a fit of format 1: a transition speaks for the stretch that holds most of the cluster that it leads to."""
    steps, verdicts = view.of_fit("uns", "direction")["transitions"], np.full(stretches, "no_evidence")
    for verdict in ("supported", "conflict"):
        for cluster in view.clusters.categories.intersection(steps["to"][steps["verdict"] == verdict]):
            verdicts[np.bincount(stretch[view.clusters == cluster]).argmax()] = verdict
    return verdicts
