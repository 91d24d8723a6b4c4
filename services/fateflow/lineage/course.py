"""The course of the cells: their skeletons, the direction of each, and the evidence for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fateflow.core.dataset import Dataset
from fateflow.core.labels import find_labels
from fateflow.lineage.directed import Directed
from fateflow.lineage.geometry import Geometry
from fateflow.lineage.group import Group
from fateflow.lineage.hints import DirectionHints
from fateflow.lineage.lag import Lag
from fateflow.lineage.layout import cells_on_stretches
from fateflow.lineage.naming import Naming
from fateflow.lineage.orientation import Evidence
from fateflow.lineage.steps import Step
from fateflow.lineage.survey import survey
from fateflow.settings.spelling import option


@dataclass(frozen=True)
class Course:
    components: np.ndarray  # (cells, components) principal components, with the samples allowed for
    points: np.ndarray  # (cells, dimensions) where the skeletons lie
    hints: DirectionHints
    clusters: pd.Categorical  # The user's, or else our own.
    lineages: list[Directed]
    unaided: list[Directed]  # As the cells alone have them, if the user gave a lineage. It is checked against these.

    @cached_property
    def namings(self) -> list[Naming]:
        return [Naming(each, self.clusters) for each in self.lineages]

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's stretch, or -1 for an outlier, and its way along that."""
        return cells_on_stretches(self.lineages, len(self.points))

    @cached_property
    def transitions(self) -> list[tuple[Naming, str, str]]:
        """The user's steps, and then the skeleton's into the clusters that those leave out."""
        named, later = {name for step in self.hints.steps for name in step}, {b for _, b in self.hints.steps}
        return [
            (naming, a, b)
            for naming in self.namings
            for a, b in (
                *self.hints.steps,
                *(step for step in naming.transitions if not set(step) <= named and step[1] not in later),
            )
            if a in naming.homes and b in naming.homes
        ]

    @property
    def steps(self) -> list[Step]:
        cells = {name: np.flatnonzero(self.clusters == name) for _, *step in self.transitions for name in step}
        return [Step(a, b, cells[a], cells[b]) for _, a, b in self.transitions]


def find_course(dataset: Dataset, hints: DirectionHints, embedding: np.ndarray | None) -> Course:
    """`dataset` has the fitted genes. `embedding` is the user's own, to use in place of our components."""
    counts = dataset.counts
    geometry = Geometry.of(counts) if embedding is None else Geometry.of(counts).on(embedding)
    groups = survey(geometry, hints)
    clusters = _own_clusters(groups, counts.cells) if hints.labels is None else hints.labels
    roots = find_labels(hints.roots, list(clusters.categories), option("root"), dataset.name)
    division = np.stack([hints.division, counts.layer_totals.sum(0)])

    def evidence(groups: list[Group]) -> Iterator[tuple[Group, Evidence]]:
        for each in groups:
            lag = Lag.along(each.curves, each.feet, each.cells, counts, geometry.capture)
            yield each, Evidence(each.curves, lag, len(groups))

    unaided = []
    if hints.steps:
        unaided = [Directed.of(*pair, clusters, [], [], None, division) for pair in evidence(groups)]
        groups = survey(geometry, hints, follow_steps=True)
    lineages = [
        Directed.of(*pair, clusters, roots, hints.steps, hints.capture_time, division) for pair in evidence(groups)
    ]
    return Course(geometry.components, geometry.points, hints, clusters, lineages, unaided)


def _own_clusters(groups: list[Group], cells: int) -> pd.Categorical:
    """Numbered from the largest. An outlier has none."""
    piece = np.full(cells, -1)
    for group in groups:
        piece[group.cells] = piece.max() + 1 + group.pieces()
    by_size = (
        pd.Series(piece[piece >= 0]).value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
    )
    return pd.Categorical.from_codes(by_size.index.get_indexer(piece), [str(at) for at in range(len(by_size))])
