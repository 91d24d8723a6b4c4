"""Reading the skeleton in the words of the clusters. Nothing here changes it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fateflow.lineage.directed import Directed

FILLS, NEIGHBOURING = 0.6, 1.5  # A cluster fills a node with this share of the labelled cells within so many edges.
FAR_COMMONER = 3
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
        """The middle node of each cluster in this group, the earliest cluster first.

        A fate's cells often reach back past its fork, so its home is on the stretch that it names.
        """
        group, stretches = self.directed.group, self.directed.stretches
        nodes = group.homes(self.labels)
        for run in (each.nodes for each in self.directed.ends if len(stretches) > 1):
            if (name := self.name_of(run, "last")) in nodes and nodes[name] not in run[1:]:
                cells = self.tally[run[1:], self.labels.categories.get_loc(name)]
                nodes[name] = run[1 + (group.curves.along[np.ix_(run[1:], run[1:])] @ cells).argmin()]
        depths = pd.Series(self.directed.cell_depth).groupby(self.labels[group.cells], observed=True).mean()
        return dict(sorted(nodes.items(), key=lambda home: (self.directed.depth[home[1]], depths[home[0]])))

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
        return [self.name_of(each.nodes, "last") for each in self.directed.ends]

    @cached_property
    def transitions(self) -> list[tuple[str, str]]:
        return [(parent, child) for child in self.homes for parent in self._parents(child)]

    def _parents(self, child: str) -> list[str]:
        """Upstream, the first earlier cluster that has its middle at a node, or that fills it and is no end."""
        names, steps = list(self.homes), self.directed.steps
        earlier, waiting, found = names[: names.index(child)], [self.homes[child]], []
        while waiting:
            node = waiting.pop()
            near = (
                self.directed.group.curves.along[node] < NEIGHBOURING * self.directed.group.curves.lengths.mean()
            ) @ self.tally
            filling = self.labels.categories[near.argmax()]
            here = [name for name in earlier if self.homes[name] == node]
            if here or (near.max() > FILLS * near.sum() and filling in earlier and self._may_lead(filling, child)):
                found.append(here[-1] if here else filling)
            else:
                waiting += steps[steps[:, 1] == node, 0].tolist()
        return list(dict.fromkeys(found))

    def _may_lead(self, parent: str, child: str) -> bool:
        """Two sisters both reach back past their fork. A parent is far commoner there than its child."""
        directed = self.directed
        rise = directed.depth[[self.homes[parent], self.homes[child]], None] - directed.depth
        before = np.isclose(rise, directed.group.curves.along[[self.homes[parent], self.homes[child]]])
        cells = self.tally[:, self.labels.categories.get_indexer([parent, child])]
        return parent not in self.ends and cells[before[1], 0].sum() > FAR_COMMONER * cells[before.all(0), 1].sum()
