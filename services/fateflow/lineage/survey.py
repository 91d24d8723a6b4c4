"""From the cells' places to their groups and skeletons."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from fateflow.core.counts import Counts
from fateflow.core.neighbours import nearest_among
from fateflow.lineage.curves import Curves, Links, most_typical, squared_distances
from fateflow.lineage.geometry import COMPONENTS, Geometry
from fateflow.lineage.grafting import regrafted
from fateflow.lineage.group import Group, are_much_the_same
from fateflow.lineage.growth import Growth
from fateflow.lineage.hints import DirectionHints
from fateflow.lineage.landmarks import Landmarks
from fateflow.lineage.snapshots import with_stages_in_order

AGREEING_DRAWS, MOST_DRAWS = 3, 5
# A separate group takes up one component for its place, and about one for how its own cells differ.
COMPONENTS_PER_GROUP, LEAST_FREE_COMPONENTS = 2, 14
LEAST_CELLS = 20  # A smaller island has no skeleton, unless it is the largest or the user named it.
DOUBTFUL = 0.15  # The chance of being a doublet. It is low, as one left in a void does harm, and a cell left out none.
LEAST_DOUBLETS = 2  # One cell in transit may be deep by chance.
FEW_DOUBLETS, FEW_DOUBLETS_SHARE = 10, 0.01  # Under either.
WHOLE_LINEAGE = 0.9  # A lineage that names this share of the cells has the start and the ends. Another may lie between.


@dataclass(frozen=True)
class Draft:
    """The skeleton of a group, as it grew."""

    growth: Growth
    curves: Curves
    points: np.ndarray  # Of all cells.
    cells: np.ndarray

    @cached_property
    def as_grown(self) -> Group:
        return Group.on(self.curves, self.points, self.cells)

    def finished(self, others: list["Draft"], starts: np.ndarray) -> Group:
        """Moving twigs finds only a local optimum, so it is done on each draw, and the odd ones are passed over."""
        spacing, draws = self.growth.spacing, (self, *others)
        moved = [regrafted(each.curves, each.growth.landmarks, spacing, starts) for each in draws]
        return Group.on(most_typical(moved, self.growth.landmarks.centres), self.points, self.cells)


def first_survey(counts: Counts, hints: DirectionHints, embedding: np.ndarray | None) -> tuple[Geometry, list[Draft]]:
    """If many separate groups leave a lineage too few components, the geometry is made again with more."""
    components = COMPONENTS
    while True:
        geometry = Geometry.of(counts, components)
        geometry = without_doublets(geometry if embedding is None else geometry.on(embedding))
        drafts = survey(geometry, hints)
        if embedding is not None or components - COMPONENTS_PER_GROUP * len(drafts) >= LEAST_FREE_COMPONENTS:
            return geometry, drafts
        components = COMPONENTS + COMPONENTS_PER_GROUP * len(drafts)


def without_doublets(geometry: Geometry) -> Geometry:
    """A few doublets can bridge a void, but shape nothing else. So a few that bridge none are let be."""
    is_single, likely = geometry.doublet < DOUBTFUL, (geometry.doublet > 0.5).sum()
    if likely < LEAST_DOUBLETS:
        return geometry
    if likely < max(FEW_DOUBLETS, FEW_DOUBLETS_SHARE * len(is_single)):
        landmarks = Landmarks.among(geometry.points[geometry.sketch], seed=0)
        singles = Landmarks.numbered(landmarks.points[is_single], landmarks.of_cell[is_single])
        if _lineages(singles) <= _lineages(landmarks):
            return geometry
    return geometry.shaped_by(is_single)


def _lineages(landmarks: Landmarks) -> int:
    return int((np.bincount(landmarks.groups(lambda near, far: False), landmarks.sizes) >= LEAST_CELLS).sum())


def steady_survey(
    geometry: Geometry, hints: DirectionHints, first: list[Draft] | None = None
) -> list[tuple[Draft, list[Draft]]]:
    """Of several draws of the landmarks, the earliest that has the usual tips. `first` is that of seed 0.

    Each of its drafts comes with those of the same cells from the other draws with these tips.
    """
    surveys, tips = [], []
    for seed in range(MOST_DRAWS):
        surveys.append(first if first and not seed else survey(geometry, hints, seed=seed))
        tips.append(np.concatenate([draft.curves.nodes[draft.curves.degree == 1] for draft in surveys[-1]]))
        differences = np.array([[_unmatched(own, other) for other in tips] for own in tips])
        if (differences[-1] == 0).sum() == AGREEING_DRAWS:
            break
    usual = differences.sum(1).argmin()
    alike = [draft for at in np.flatnonzero(differences[usual] == 0) if at != usual for draft in surveys[at]]
    return [
        (draft, [other for other in alike if are_much_the_same(draft.cells, other.cells)]) for draft in surveys[usual]
    ]


def _unmatched(tips: np.ndarray, others: np.ndarray) -> int:
    """How many tips of either are not each other's nearest."""
    distances = squared_distances(tips, others)
    is_mutual = distances.argmin(0)[distances.argmin(1)] == np.arange(len(tips))
    return len(tips) + len(others) - 2 * int(is_mutual.sum())


def survey(geometry: Geometry, hints: DirectionHints, follow_steps: bool = False, seed: int = 0) -> list[Draft]:
    """The largest group first. With `follow_steps`, the skeletons are built on the user's lineage."""
    points, steps = geometry.points[geometry.sketch], hints.steps if follow_steps else []
    landmarks, label = Landmarks.among(points, seed), np.full(len(points), -1)
    names = list(dict.fromkeys(name for step in steps for name in step))
    if steps and hints.labels is not None:
        label = pd.Index(names).get_indexer(pd.Index(hints.labels[geometry.sketch].astype(object)))
        landmarks = Landmarks.numbered(points, landmarks.of_cell * (len(names) + 1) + label)
    pairs = [(a, b) for a, b in ((names.index(a), names.index(b)) for a, b in steps) if {a, b} <= set(label)]

    def are_joined(near: np.ndarray, far: np.ndarray) -> bool:
        held = [
            {name for name in range(len(names)) if (label[side] == name).sum() >= (label == name).sum() / 2}
            for side in (near, far)
        ]
        return any(set(pair) & held[0] and set(pair) & held[1] for pair in pairs)

    part = landmarks.groups(are_joined)
    may_hop = part[:, None] == part
    if hints.capture_time is not None:
        may_hop = with_stages_in_order(may_hop, landmarks, hints.capture_time[geometry.sketch])
    group_of = csgraph.connected_components(may_hop)[1]
    in_sketch, of_all = group_of[landmarks.of_cell], np.full(len(geometry.points), -1)
    of_all[geometry.sketch] = in_sketch
    if (rest := np.flatnonzero(geometry.is_placed & (of_all < 0))).size:
        of_all[rest] = group_of[nearest_among(geometry.points[rest], landmarks.centres, 1)[0][:, 0]]

    expression, sizes = landmarks.means(geometry.logged), np.bincount(in_sketch)
    noise = np.sqrt(np.maximum(landmarks.means(geometry.shallowness), 1))[:, None] * geometry.gene_noise
    drafts: list[Draft] = []
    homes = [np.bincount(in_sketch[label == name], minlength=1).argmax() for name in range(len(names))]
    for at in np.argsort(-sizes, kind="stable"):
        own_pairs = [(a, b) for a, b in pairs if homes[a] == homes[b] == at]
        if not drafts or own_pairs or sizes[at] >= LEAST_CELLS:
            own = Landmarks.numbered(points[in_sketch == at], landmarks.of_cell[in_sketch == at])
            inside = group_of == at
            growth = Growth(own, expression[inside], noise[inside], may_hop[np.ix_(inside, inside)] | bool(own_pairs))
            named = np.empty(len(own.sizes), int)
            named[own.of_cell] = label[in_sketch == at]
            is_whole = bool((label[in_sketch == at] >= 0).mean() > WHOLE_LINEAGE)
            curves = growth.skeleton(_given_links(growth, named, own_pairs, is_whole), (named < 0) | (not is_whole))
            drafts.append(Draft(growth, curves, geometry.points, np.flatnonzero(of_all == at)))
    return drafts


def _given_links(growth: Growth, named: np.ndarray, pairs: list[tuple[int, int]], is_whole: bool) -> Links:
    """A way through the landmarks for each of the user's steps. `named` is each landmark's cluster."""
    sizes = growth.landmarks.sizes
    links: Links = []

    def middle(name: int) -> int:
        own = np.flatnonzero(named == name)
        return int(own[(growth.costs[np.ix_(own, own)] @ sizes[own]).argmin()])

    def goal(name: int) -> int:
        """The middle of a stage, and the far side of a start or an end."""
        if len(others := [sum(pair) - name for pair in pairs if name in pair]) > 1 or not is_whole:
            return middle(name)
        return int(
            np.where(named == name, growth.costs[middle(others[0])] * (1e-3 + growth.landmarks.is_solid), -1).argmax()
        )

    used: list[int] = []
    for known, new in _outwards(pairs):
        if not used:
            used.append(goal(new))
        else:
            starts = [landmark for landmark in used if known is None or named[landmark] == known]
            barred = np.r_[used, np.flatnonzero((named >= 0) & (named != new) & (named != known))]
            way = growth.way_from(starts, np.zeros(len(starts)), goal(new), barred)
            links, used = links + way, used + [landmark for _, landmark in way]
    return links


def _outwards(pairs: list[tuple[int, int]]) -> Iterator[tuple[int | None, int]]:
    """Each cluster, after one that it has a step with. The first of each tree has none."""
    seen: list[int] = []
    while waiting := [pair for pair in pairs if not set(pair) <= set(seen)]:
        touching = [(a, b) if a in seen else (b, a) for a, b in waiting if a in seen or b in seen]
        step = touching[0] if touching else (None, waiting[0][0])
        seen.append(step[1])
        yield step
