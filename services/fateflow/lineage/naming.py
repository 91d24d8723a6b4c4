"""Reading the skeleton in the words of the clusters. Nothing here changes it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fateflow.lineage.directed import Directed, home_nodes

LAST_SHARE = 1 / 3  # An end is named by this much of its stretch.


@dataclass(frozen=True)
class Naming:
    directed: Directed
    labels: pd.Categorical

    @cached_property
    def tally(self) -> np.ndarray:
        return self.directed.group.tally(self.labels)

    @cached_property
    def homes(self) -> dict[str, int]:
        """The middle node of each cluster that has most of its cells in this group, the earliest cluster first."""
        here = self.tally.sum(0) > np.bincount(self.labels.codes + 1, minlength=self.tally.shape[1] + 1)[1:] / 2
        nodes = dict(zip(self.labels.categories[here], home_nodes(self.directed.group, self.tally)[here], strict=True))
        depths = pd.Series(self.directed.cell_depth).groupby(self.labels[self.directed.group.cells], observed=True)
        return {name: int(nodes[name]) for name in depths.mean().sort_values(kind="stable").index if name in nodes}

    def name_of(self, nodes: list[int], part: str = "all") -> str:
        """The commonest label on a run of nodes, or on its "first" or "last" cells."""
        own, progress = self.directed.group.progress_along(nodes)
        chosen = {"all": progress >= 0, "first": progress < LAST_SHARE, "last": progress > 1 - LAST_SHARE}[part]
        codes = self.labels.codes[self.directed.group.cells[own]]
        for some in (codes[chosen], codes):
            if (some >= 0).any():
                return self.labels.categories[np.bincount(some[some >= 0]).argmax()]
        return "unlabelled"

    def name_near(self, node: int) -> str:
        """The commonest label among the cells nearest to a node."""
        along = self.directed.group.curves.along
        return self.labels.categories[(np.exp(-along[node] / (0.05 * along.max())) @ self.tally).argmax()]

    @cached_property
    def ends(self) -> list[str]:
        starts = {stretch.nodes[0] for stretch in self.directed.stretches}
        return [self.name_of(each.nodes, "last") for each in self.directed.stretches if each.nodes[-1] not in starts]

    @cached_property
    def transitions(self) -> list[tuple[str, str]]:
        return [(parent, child) for child in self.homes for parent in self._parents(child)]

    def _parents(self, child: str) -> list[str]:
        """Upstream, the first earlier cluster that has its middle at a node, or that fills it and is no end."""
        names, steps = list(self.homes), self.directed.steps
        earlier, waiting, found = names[: names.index(child)], [self.homes[child]], []
        while waiting:
            node = waiting.pop()
            filling = self.labels.categories[self.tally[node].argmax()]
            here = [name for name in earlier if self.homes[name] == node]
            if here or (self.tally[node].any() and filling in earlier and filling not in self.ends):
                found.append(here[-1] if here else filling)
            else:
                waiting += steps[steps[:, 1] == node, 0].tolist()
        return list(dict.fromkeys(found))
