"""The course of the cells: their skeletons, the direction of each, and the evidence for it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fateflow.core.dataset import Dataset
from fateflow.core.labels import find_labels
from fateflow.lineage.cycle import Cycle
from fateflow.lineage.directed import Directed
from fateflow.lineage.geometry import Geometry
from fateflow.lineage.group import Group
from fateflow.lineage.hints import DirectionHints
from fateflow.lineage.lag import Lag, Shares
from fateflow.lineage.layout import cells_on_stretches
from fateflow.lineage.naming import Naming
from fateflow.lineage.orientation import Evidence
from fateflow.lineage.rings import find_ring
from fateflow.lineage.steps import Step
from fateflow.lineage.survey import Draft, steady_survey, survey
from fateflow.settings.spelling import option

SAME_CELLS = 0.95
LAG_KEPT = 0.85  # Of its z, which a skeleton must keep when its twigs are moved.
PARTS_OF_RING = 5  # Our own clusters, if there is nothing else.


@dataclass(frozen=True)
class Course:
    components: np.ndarray  # (cells, components) principal components, with the samples allowed for
    points: np.ndarray  # (cells, dimensions) where the skeletons lie
    hints: DirectionHints
    clusters: pd.Categorical  # The user's, or else our own.
    lineages: list[Directed]
    unaided: list[Directed]  # As the cells alone have them, if the user gave a lineage. It is checked against these.
    cycle: Cycle | None  # It has been set aside in `points`.

    @cached_property
    def namings(self) -> list[Naming]:
        return [Naming(each, self.clusters) for each in self.lineages]

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's stretch, or -1 for an outlier, and its way along that."""
        return cells_on_stretches(self.lineages, len(self.points))

    @cached_property
    def transitions(self) -> list[tuple[Naming, str, str]]:
        """The user's steps, and then the skeleton's into the clusters that those leave out. None is round a ring."""
        given, found = self.hints.steps, []
        named, later = {name for step in given for name in step}, {b for _, b in given}
        on_ring = {a for a, _ in self.cycle.steps(self.clusters)} if self.cycle else set()
        for naming in (each for each in self.namings if not only_cycles(each.directed.group, self.cycle)):
            own = [(a, b) for a, b in naming.transitions if not {a, b} <= named and b not in later | on_ring]
            if self.cycle and on_ring & set(naming.homes):
                last, reached = self.cycle.last_cluster(self.clusters), on_ring | later | {b for _, b in own}
                leaving = [(last, b) for b in self.cycle.clusters(self.clusters) if b not in reached]
                own = leaving + [(last if a in on_ring else a, b) for a, b in own]
            found += [(naming, a, b) for a, b in (*given, *own) if a in naming.homes and b in naming.homes]
        return found

    @property
    def steps(self) -> list[Step]:
        cells = {name: np.flatnonzero(self.clusters == name) for _, *step in self.transitions for name in step}
        return [Step(a, b, cells[a], cells[b]) for _, a, b in self.transitions]


def find_course(dataset: Dataset, hints: DirectionHints, embedding: np.ndarray | None) -> Course:
    """`dataset` has the fitted genes. `embedding` is the user's own, to use in place of our components."""
    counts = dataset.counts
    geometry = Geometry.of(counts) if embedding is None else Geometry.of(counts).on(embedding)
    drafts = survey(geometry, hints)
    groups = [draft.as_grown(geometry.points) for draft in drafts]
    known_shares: list[tuple[np.ndarray, Shares]] = []

    def shares_of(group: Group) -> Shares:
        """They are the slow part, and serve any skeleton of much the same cells."""
        for cells, shares in known_shares:
            if np.isin(group.cells, cells).sum() > SAME_CELLS * max(len(cells), len(group.cells)):
                return shares.among(group.cells)
        known_shares.append((group.cells, Shares.of(group.cells, group.feet.edge, counts, geometry.capture)))
        return known_shares[-1][1]

    cycle, division = None, np.stack([hints.division, counts.layer_totals.sum(0)])
    if rings := [(ring, each) for each in groups if (ring := find_ring(each, geometry.points, shares_of(each)))]:
        strays = np.setdiff1d(np.flatnonzero(geometry.is_placed), np.concatenate([each.cells for each in groups]))
        cycle = Cycle.of(*max(rings, key=lambda found: found[0].merit), geometry.points, strays)
        geometry, division[0] = (
            replace(geometry, points=cycle.set_aside(geometry.points)),
            cycle.is_cycling * division[1],
        )

    def evidence(group: Group, tests: int) -> tuple[Group, Evidence]:
        group = group.unbranched(geometry.points, cycle.is_cycling) if cycle and only_cycles(group, cycle) else group
        shares = shares_of(group)
        # The lag of cycling cells runs round the ring, and says nothing of the way out of it.
        if cycle and not cycle.is_cycling[shares.cells].all():
            shares = shares.among(np.flatnonzero(~cycle.is_cycling))
        lag = Lag.along(group.curves, group.curves.feet(geometry.points[shares.cells]), shares)
        return group, Evidence(group.curves, lag, tests)

    def finished(draft: Draft) -> tuple[Group, Evidence]:
        """Twigs move only where the lag shows the start, and not at the lag's cost. The user's hints have no say."""
        grown, before = evidence(draft.as_grown(geometry.points), len(drafts))
        starts = before.curves.nodes[list(before.free.sources) if before.has_lag else []]
        group, after = evidence(draft.finished(geometry.points, starts), len(drafts))
        is_worse = before.has_lag and after.z <= max(LAG_KEPT * before.z, after.threshold)
        return (grown, before) if is_worse else (group, after)

    if not cycle or cycle.has_exit:
        drafts = steady_survey(geometry, hints, None if cycle else drafts)
        found = [finished(draft) for draft in drafts]
    else:
        found = [evidence(group, len(groups)) for group in groups]
    clusters = (
        _own_clusters([group for group, _ in found], cycle, counts.cells) if hints.labels is None else hints.labels
    )
    roots = find_labels(hints.roots, list(clusters.categories), option("root"), dataset.name)

    unaided = []
    if hints.steps:
        unaided = [Directed.of(*pair, clusters, [], [], None, division) for pair in found]
        drafts = survey(geometry, hints, follow_steps=True)
        found = [evidence(draft.as_grown(geometry.points), len(drafts)) for draft in drafts]
    lineages = [Directed.of(*pair, clusters, roots, hints.steps, hints.capture_time, division) for pair in found]
    return Course(geometry.components, geometry.points, hints, clusters, lineages, unaided, cycle)


def only_cycles(group: Group, cycle: Cycle | None) -> bool:
    """Whether the group is a ring with no exit. Its skeleton then holds nothing but noise."""
    return cycle is not None and not cycle.has_exit and cycle.is_cycling[group.cells].mean() > 0.5


def _own_clusters(groups: list[Group], cycle: Cycle | None, cells: int) -> pd.Categorical:
    """Numbered from the largest. An outlier has none."""
    piece = np.full(cells, -1)
    for group in groups:
        piece[group.cells] = piece.max() + 1 + group.pieces()
    if cycle:
        parts = cycle.phase[cycle.is_cycling] * (0 if cycle.has_exit else PARTS_OF_RING) // (2 * np.pi)
        piece[cycle.is_cycling] = piece.max() + 1 + parts
    by_size = (
        pd.Series(piece[piece >= 0]).value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
    )
    return pd.Categorical.from_codes(by_size.index.get_indexer(piece), [str(at) for at in range(len(by_size))])
