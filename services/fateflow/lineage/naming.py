"""Reading the skeleton in the words of the clusters. Nothing here changes it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
import pandas as pd

from fateflow.lineage.directed import Directed

FILLS, NEIGHBOURING = 0.6, 1.5  # A cluster fills a node with this share of the labelled cells within so many edges.
FAR_COMMONER = 3
# The second share of a parent's cells, at least, lie before the first share of its child's.
BEGINNING, HEAD_START = 0.25, 0.4
LEAST_LABELLED = 0.3  # Of the usual share of cells that have a label. Fewer are strays, and name nothing.
LAST_SHARE = 1 / 3  # An end is named by at most this much of its stretch.
LEAST_ON_END = 1 / 3  # Of a fate's cells.
DOUBTED_CELLS = 10  # So many are taken to be of no label, or the last few would decide.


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
        group = self.directed.group
        nodes = group.homes(self.labels)
        for name, run in self._fates if len(self.directed.stretches) > 1 else ():
            if name in nodes and nodes[name] not in run[1:]:
                cells = self.tally[run[1:], self.labels.categories.get_loc(name)]
                nodes[name] = run[1 + (group.curves.along[np.ix_(run[1:], run[1:])] @ cells).argmin()]
        depths = pd.Series(self.directed.cell_depth).groupby(self._cell_labels, observed=True).mean()
        return dict(sorted(nodes.items(), key=lambda home: (self.directed.depth[home[1]], depths[home[0]])))

    def name_of(self, nodes: list[int], part: str) -> str:
        """The label that best fills the "first" or the "last" cells of a run of nodes.

        Each counts by the share of its cells that the run holds, so that another fate's strays at a tip name nothing.
        """
        own, progress = self.directed.group.progress_along(nodes)
        from_tip = 1 - progress if part == "last" else progress
        codes = self._cell_labels.codes[own][np.argsort(from_tip, kind="stable")]
        on_run = np.bincount(codes[codes >= 0], minlength=len(self.labels.categories))
        held = on_run / self.tally.sum(0).clip(1)
        codes = codes[: (from_tip < LAST_SHARE).sum() or None]
        if (codes >= 0).sum() <= LEAST_LABELLED * len(codes) * (self.labels.codes >= 0).mean():
            return "unlabelled"
        return self.labels.categories[_first_to_fill(codes[codes >= 0], held)]

    def name_near(self, node: int) -> str:
        """The commonest label among the cells nearest to a node."""
        return self.labels.categories[self.directed.group.around(self.tally)[node].argmax()]

    @cached_property
    def ends(self) -> list[str]:
        return [self.name_of(each.nodes, "last") for each in self.directed.ends]

    @cached_property
    def transitions(self) -> list[tuple[str, str]]:
        """Two clusters that begin together have the same parents. Unless they part, both lead on to the next."""
        parents: dict[str, list[str]] = {name: [] for name in self.homes}
        beside: dict[str, list[str]] = {name: [] for name in self.homes}
        for child in self.homes:
            for other in self._upstream(child):
                if not (parents[other] and self._begin_together(other, child)):
                    parents[child] += [other, *beside[other]]
                else:
                    parents[child] += parents[other]
                    beside[child] += [] if self._part(other, child) else [other, *beside[other]]
        return [(parent, child) for child, own in parents.items() for parent in dict.fromkeys(own)]

    @cached_property
    def _fates(self) -> list[tuple[str, list[int]]]:
        """The names of the ends, with their nodes. A stage on the way to others is no fate for having a twig."""
        node = self.directed.group.node
        return [
            (name, end.nodes)
            for name, end in zip(self.ends, self.directed.ends, strict=True)
            if (own := self._cell_labels == name).any() and np.isin(node[own], end.nodes).mean() >= LEAST_ON_END
        ]

    @cached_property
    def _cell_labels(self) -> pd.Categorical:
        return self.labels[self.directed.group.cells]

    def _begin_together(self, earlier: str, later: str) -> bool:
        first, second = (self.directed.cell_depth[self._cell_labels == name] for name in (earlier, later))
        return bool((first < np.quantile(second, BEGINNING)).mean() < HEAD_START)

    def _part(self, *pair: str) -> bool:
        """Whether the last cells of the two lie on different branches."""
        group, depth, nodes = self.directed.group, self.directed.cell_depth, []
        for own in (self._cell_labels == name for name in pair):
            last = group.node[own & (depth >= np.quantile(depth[own], 1 - BEGINNING))]
            nodes.append((group.curves.along @ np.bincount(last, minlength=len(self.tally))).argmin())
        return bool(group.curves.on_sister_branches(self.directed.depth)[*nodes])

    def leads_to(self, earlier: str, later: str) -> bool:
        """Whether both are in this group, and all of the way between them runs downstream."""
        if earlier not in self.homes or later not in self.homes:
            return False
        start, end = self.homes[earlier], self.homes[later]
        return bool(self.directed.runs_from(start)[self.directed.group.curves.between(start, end)].all())

    def _upstream(self, child: str) -> list[str]:
        """The first earlier cluster that has its middle at a node, or that fills it and is no end.

        A node takes in its neighbours' cells, so a crowded cluster must not hide the middle of a small one just ahead.
        """
        names, steps, curves = list(self.homes), self.directed.steps, self.directed.group.curves
        earlier, waiting, found = names[: names.index(child)], [self.homes[child]], []
        while waiting:
            node = waiting.pop()
            near = (curves.along[node] < NEIGHBOURING * curves.lengths.mean()) @ self.tally
            filling, before = self.labels.categories[near.argmax()], steps[steps[:, 1] == node, 0].tolist()
            fills = near.max() > FILLS * near.sum() and filling in earlier
            hides = fills and any(self.homes[name] in before for name in earlier[earlier.index(filling) :])
            if here := [name for name in earlier if self.homes[name] == node]:
                found.append(here[-1])
            elif fills and not hides and self._may_lead(filling, child):
                found.append(filling)
            else:
                waiting += before
        return list(dict.fromkeys(found))

    def _may_lead(self, parent: str, child: str) -> bool:
        """Two sisters both reach back past their fork. A parent is far commoner there than its child."""
        directed = self.directed
        rise = directed.depth[[self.homes[parent], self.homes[child]], None] - directed.depth
        before = np.isclose(rise, directed.group.curves.along[[self.homes[parent], self.homes[child]]])
        cells = self.tally[:, self.labels.categories.get_indexer([parent, child])]
        return (
            parent not in dict(self._fates) and cells[before[1], 0].sum() > FAR_COMMONER * cells[before.all(0), 1].sum()
        )


def _first_to_fill(codes: np.ndarray, weights: np.ndarray) -> int:
    """The label that first fills the `codes` so far, or else comes nearest to it. A cell has its label's weight."""
    own = pd.Series(weights[codes])
    shares = own * own.groupby(codes).cumsum() / (own.cumsum() + DOUBTED_CELLS)
    return codes[shares.clip(upper=FILLS).argmax()]


def show_steps(namings: list[Naming], steps: list[tuple[str, str]]) -> bool:
    """Whether the skeletons hold the user's lineage: each step, with its fates apart, and no end before a fate."""
    parents = {a for a, _ in steps}
    fates = {b for _, b in steps} - parents
    return (
        all(any(each.leads_to(*step) for each in namings) for step in steps)
        and not any(each.leads_to(*pair) for pair in permutations(fates, 2) for each in namings)
        and not any(parents & set(each.ends) for each in namings)
    )
