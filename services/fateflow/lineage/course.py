"""The course of the cells: their skeletons, the direction of each, and the evidence for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fateflow.core.dataset import Dataset
from fateflow.core.labels import find_labels
from fateflow.lineage.cycle import Cycle
from fateflow.lineage.cycling import LEAST_CYCLING, clearest_cycle
from fateflow.lineage.directed import Directed
from fateflow.lineage.group import Group
from fateflow.lineage.hints import DirectionHints
from fateflow.lineage.layout import cells_on_stretches
from fateflow.lineage.naming import Naming, show_steps
from fateflow.lineage.steps import Step
from fateflow.lineage.survey import first_survey, steady_survey, survey
from fateflow.lineage.weighing import Scales, Weighed, only_cycles
from fateflow.settings.spelling import option

# Our own clusters: to the longest way, to all ways together, and to a ring if there is nothing else.
PIECES_ALONG, MOST_PIECES, PARTS_OF_RING = 7, 40, 5
# Of a lineage that has a direction. A group with none and under this share of its length would earn a single module.
# It is taken for a cell type at rest, since the cells of a real one always differ a little.
SLIGHT = 1 / 6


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

    @property
    def moving(self) -> list[Naming]:
        """Those of the groups that have a way from a start to an end."""
        groups = [each.group for each in self.lineages]
        return [
            own
            for own, group in zip(self.namings, groups, strict=True)
            if not (group.is_resting or only_cycles(group, self.cycle))
        ]

    def is_under_way(self, lineage: Directed) -> bool:
        """Along its skeleton, or round the ring."""
        turns = self.cycle is not None and int(self.cycle.is_cycling[lineage.group.cells].sum()) >= LEAST_CYCLING
        return lineage.has_direction or (turns and not lineage.group.is_resting)

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's stretch, or -1 for an outlier, and its way along that."""
        return cells_on_stretches(self.lineages, len(self.points))

    @cached_property
    def stations(self) -> list[str]:
        """The clusters that have steps round the ring, in their order."""
        return self.cycle.stations(self.clusters) if self.cycle else []

    @cached_property
    def transitions(self) -> list[tuple[Naming, str, str]]:
        """The user's steps, and then the skeleton's into the clusters that those leave out. None is round a ring."""
        given, found = self.hints.steps, []
        named, later = {name for step in given for name in step}, {b for _, b in given}
        on_ring = set(self.stations)
        for naming in self.moving:
            own = [(a, b) for a, b in naming.transitions if not {a, b} <= named and b not in later | on_ring]
            if self.cycle and on_ring & set(naming.homes):
                last, reached = self.cycle.last_cluster(self.clusters), on_ring | later | {b for _, b in own}
                leaving = [(last, b) for b in self.cycle.clusters(self.clusters) if b not in reached]
                own = leaving + [(last if a in on_ring else a, b) for a, b in own]
            found += [
                (naming, a, b) for a, b in dict.fromkeys([*given, *own]) if a in naming.homes and b in naming.homes
            ]
        return found

    @property
    def steps(self) -> list[Step]:
        cells = {name: np.flatnonzero(self.clusters == name) for _, *step in self.transitions for name in step}
        return [Step(a, b, cells[a], cells[b]) for _, a, b in self.transitions]


@threadpool_limits.wrap(1)  # More threads round differently, which moves the landmarks and so the forks.
def find_course(dataset: Dataset, hints: DirectionHints, embedding: np.ndarray | None) -> Course:
    """`dataset` has the fitted genes. `embedding` is the user's own, to use in place of our components."""
    counts = dataset.counts
    geometry, drafts = first_survey(counts, hints, embedding)
    scales = Scales(counts, geometry)
    division = np.stack([hints.division, counts.layer_totals.sum(0)])
    if cycle := clearest_cycle([draft.as_grown for draft in drafts], scales):
        geometry = replace(geometry, points=cycle.set_aside(geometry.points))
        scales, division[0] = replace(scales, geometry=geometry, cycle=cycle), cycle.is_cycling * division[1]
    if not (cycle and cycle.is_bare):
        found = scales.finished(steady_survey(geometry, hints, None if cycle else drafts))
        if cycle and not (
            cycle.has_exit or _asks_for_a_lineage(hints, cycle) or any(each.evidence.has_lag for each in found)
        ):
            # A cell line's cells differ in more than their phase, but nothing shows them to move along that tube.
            scales = replace(scales, cycle=(cycle := replace(cycle, travels=False)))
    if cycle and cycle.is_bare:
        found = scales.as_grown(drafts)
    clusters = hints.labels
    if clusters is None:
        clusters = _own_clusters([each.group for each in found], cycle, counts.cells)
    roots = find_labels(hints.roots, list(clusters.categories), option("root"), dataset.name)
    on_ring = set(cycle.stations(clusters) if cycle else ())
    steps = [step for step in hints.steps if not set(step) <= on_ring]  # Those round a ring direct no skeleton.
    at_ring = cycle.is_cycling if cycle and not cycle.travels else np.zeros(counts.cells, bool)

    def directed(skeletons: list[Weighed]) -> list[Directed]:
        return [Directed.of(*each, clusters, roots, steps, hints.capture_time, division, at_ring) for each in skeletons]

    lineages = directed(found)
    unaided = [Directed.of(*each, clusters, [], [], None, division, at_ring) for each in found if hints.steps]
    if steps and not show_steps([Naming(each, clusters) for each in lineages], steps):
        lineages = directed(scales.as_grown(survey(geometry, replace(hints, steps=steps), follow_steps=True)))
    longest = max((each.group.longest_weight for each in lineages if each.has_direction), default=0)
    for at, each in enumerate(lineages):
        is_slight = each.group.longest_weight < SLIGHT * longest and not (each.has_direction or each.group.is_resting)
        if is_slight and scales.may_rest(each.group, each.evidence):
            (lineages[at],) = directed([scales.at_rest(each.group)])
    return Course(geometry.components, geometry.points, hints, clusters, lineages, unaided, cycle)


def _asks_for_a_lineage(hints: DirectionHints, cycle: Cycle) -> bool:
    on_ring = set(() if hints.labels is None else cycle.stations(hints.labels))
    return hints.capture_time is not None or not on_ring.issuperset(chain(hints.roots, *hints.steps))


def _own_clusters(groups: list[Group], cycle: Cycle | None, cells: int) -> pd.Categorical:
    """Numbered from the largest. An outlier has none."""
    piece, whole = np.full(cells, -1), sum(group.weights.sum() for group in groups)
    weight = max(max(group.longest_weight for group in groups) / PIECES_ALONG, whole / MOST_PIECES)
    for group in groups:
        piece[group.cells] = piece.max() + 1 + group.pieces(weight)
    if cycle and not cycle.travels:
        parts = cycle.phase[cycle.is_cycling] * (0 if cycle.has_exit else PARTS_OF_RING) // (2 * np.pi)
        piece[cycle.is_cycling] = piece.max() + 1 + parts
    by_size = (
        pd.Series(piece[piece >= 0]).value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
    )
    return pd.Categorical.from_codes(by_size.index.get_indexer(piece), [str(at) for at in range(len(by_size))])
