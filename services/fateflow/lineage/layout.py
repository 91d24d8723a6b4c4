"""Laying modules along the skeleton: which module follows which, and where each cell starts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fateflow.core.progress import Listener
from fateflow.lineage.budget import Budget
from fateflow.lineage.directed import Directed
from fateflow.lineage.group import Group, feet_in_chunks
from fateflow.settings.spelling import option

if TYPE_CHECKING:
    from fateflow.lineage.course import Course

NO_PARENT = -1
# Along the longest way. With too few modules for its bends, the genes' rates bend instead. So the number grows with
# the square root of the cells, within this range.
MODULES_ALONG, CELLS_PER_SQUARED_MODULE = (6, 9), 16
SHORTEST_LINK = 0.7  # Of a module. A whole one on a shorter link between forks would hold back the fates beyond it.
# Of the other modules' spans. A module leads the cells from the state before to its own, but the first has none before.
# Given a whole span, it would bend the genes' rates to make cells that differ out of one signature.
ROOT_SPAN = 0.4
SETTLED = 0.99  # The way through a span, for cells that lie at its end.
MODULES_IN_A_FATE = 2  # At least. With one, no gene could rise sharply and late, as hormones do.


@dataclass(frozen=True)
class Layout:
    parents: list[int]  # The earlier module that each one follows, or NO_PARENT.
    module: np.ndarray  # (cells,) the module in whose span a cell lies
    progress: np.ndarray  # (cells,) its way through that span, in [0, 1)
    outlier: np.ndarray | None = None  # (cells,) true for a cell that is on no skeleton, and is given the nearest span
    phase: np.ndarray | None = None  # (cells,) radians, or NaN for a cell that does not cycle. None without a cycle.
    ring_is_one_state: bool = False  # Its cells lie at one place of the lineage, and differ only in their phase.
    bystanders: tuple[int, ...] = ()  # The first modules of the groups that must not shape the genes' rates.


def lay_out(course: "Course", modules: int | None, branching: bool, listener: Listener) -> Layout:
    """Without `branching`, or with too few modules for it, the stretches follow one another on one chain."""
    lineages, points, phase = course.lineages, course.points, course.cycle.phase if course.cycle else None
    stretch, progress, parents, weights = _stretches(lineages, len(points))
    outlier = stretch < 0
    if outlier.any():
        stretch[outlier], progress[outlier] = _nearest_stretches(lineages, points[outlier]), 0.5

    groups = [each.group for each in lineages]
    rests, goes = np.array([each.is_resting for each in groups]), np.array(list(map(course.is_under_way, lineages)))
    extras = ~goes if goes.any() else rests
    per_module = _weights_per_module(groups, extras, len(points))
    group = np.repeat(np.arange(len(groups)), [len(each.stretches) for each in lineages])  # Of each stretch.
    progress[rests[group[stretch]]] = SETTLED  # They have no order, and at time zero they would pass for progenitors.

    if branching:
        stretch, progress, parents, kept = _without_short_links(
            stretch, progress, parents, weights, SHORTEST_LINK * per_module[group]
        )
        weights, group = weights[kept], group[kept]
    is_resting, is_extra = rests[group], extras[group]
    least = np.where(np.isin(np.arange(len(parents)), parents) | (not branching), 1, MODULES_IN_A_FATE)
    needs = np.maximum(weights / per_module[group], least)
    needs[is_resting & branching] = 1
    if course.cycle and course.cycle.is_bare:  # Beside a bare ring, more modules would find only noise.
        cells, cycling = (np.bincount(stretch, counted, len(needs)) for counted in (None, course.cycle.is_cycling))
        needs[cycling > cells / 2] = 1
    budget = Budget(needs, is_extra, is_resting)
    is_given, modules = bool(modules), modules or (budget.on_a_tree if branching else budget.on_a_chain)
    if not is_given and modules < budget.served_first:
        listener.warn(
            f"The data suggest {budget.served_first} modules, and the fit has {modules}. Set {option('modules')}."
        )
    if branching and modules < len(parents):
        listener.warn(f"{modules} modules are too few for {len(parents)} stretches, so they lie one after another.")
    is_one_state = course.cycle is not None and not course.cycle.travels
    root_span = 1.0 if is_one_state else ROOT_SPAN  # A ring's cells crowd a whole span.
    if not branching or modules < len(parents):
        order, before = _depth_first(parents, NO_PARENT), np.zeros(len(parents))
        before[order] = np.cumsum(weights[order]) - weights[order]
        place = _in_modules((before[stretch] + progress * weights[stretch]) / weights.sum(), modules, root_span)
        return Layout(list(range(NO_PARENT, modules - 1)), place.astype(int), place % 1, outlier, phase, is_one_state)

    counts = budget.shared(modules)
    is_root = np.array(parents) == NO_PARENT
    if (is_root & (counts < least) & (needs > 1) & ~is_extra).any():
        listener.warn(
            f"A lineage got only one of the {modules} modules, and so has no velocity. Raise {option('modules')}."
        )
    first, follows = np.cumsum(counts) - counts, []
    for at, parent in enumerate(parents):
        follows += [NO_PARENT if parent == NO_PARENT else int(first[parent] + counts[parent] - 1)]
        follows += range(first[at], first[at] + counts[at] - 1)
    first_span = np.where(is_root, root_span, 1)
    place = first[stretch] + _in_modules(progress, counts[stretch], first_span[stretch])
    bystanders = first[is_root & is_extra][int(is_extra.all()) :]  # Some group must give the genes their capture.
    return Layout(follows, place.astype(int), place % 1, outlier, phase, is_one_state, tuple(bystanders.tolist()))


def _weights_per_module(groups: list[Group], is_extra: np.ndarray, cells: int) -> np.ndarray:
    """For each group. A lineage gets the modules that it would have alone, however large the extra groups are."""
    longest, sizes = np.array([(each.longest_weight, len(each.cells)) for each in groups]).T
    counted = np.where(is_extra, cells, cells - sizes[is_extra].sum())
    along = np.clip(np.sqrt(counted / CELLS_PER_SQUARED_MODULE), *MODULES_ALONG)
    return np.where(is_extra, longest.max(), longest[~is_extra].max(initial=0)) / along


def _in_modules(progress: np.ndarray, modules: np.ndarray | int, first_span: np.ndarray | float) -> np.ndarray:
    """How many of a stretch's `modules` lie behind each cell."""
    way = progress * (modules - 1 + first_span)
    return np.where(way < first_span, way / first_span, way - first_span + 1)


def cells_on_stretches(lineages: list[Directed], cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's stretch, counted through all lineages, or -1, and its way along that."""
    stretch, progress = np.full(cells, -1), np.full(cells, np.nan)
    for at, (group, run) in enumerate((each.group, part.nodes) for each in lineages for part in each.stretches):
        own, way = group.progress_along(run)
        stretch[group.cells[own]], progress[group.cells[own]] = at, way
    return stretch, progress


def _stretches(lineages: list[Directed], cells: int) -> tuple[np.ndarray, np.ndarray, list[int], np.ndarray]:
    """Also each stretch's parent and weight. A module follows one other, so after a merge that is the longer way in."""
    parents: list[int] = []
    weights: list[float] = []
    reached: list[float] = []
    for each in lineages:
        first = len(parents)
        for stretch in each.stretches:
            inflows = [first + at for at, other in enumerate(each.stretches) if other.nodes[-1] == stretch.nodes[0]]
            parents.append(max(inflows, key=reached.__getitem__, default=NO_PARENT))
            weights.append(each.group.weights @ each.group.curves.between(stretch.nodes[0], stretch.nodes[-1]))
            reached.append(weights[-1] + (reached[parents[-1]] if inflows else 0))
    return *cells_on_stretches(lineages, cells), parents, np.array(weights)


def _without_short_links(
    stretch: np.ndarray, progress: np.ndarray, parents: list[int], weights: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[int], np.ndarray]:
    """Two forks with less than `least` between them become one, and the cells between lie just before it.

    Last comes a mask of the stretches that stay.
    """
    short = np.array(
        [weights[at] < least[at] and at in parents and parent != NO_PARENT for at, parent in enumerate(parents)]
    )
    home = np.cumsum(~short) - 1
    for at in np.flatnonzero(short):
        home[at] = home[parents[at]]
    kept = [NO_PARENT if parent == NO_PARENT else int(home[parent]) for parent in np.array(parents)[~short]]
    return home[stretch], np.where(short[stretch], SETTLED, progress), kept, ~short


def _nearest_stretches(lineages: list[Directed], points: np.ndarray) -> np.ndarray:
    stretches, distances, first = [], [], 0
    for each in lineages:
        curves = each.group.curves
        of_edge = np.array([curves.between(part.nodes[0], part.nodes[-1]) for part in each.stretches]).argmax(0)
        feet = feet_in_chunks(curves, points)
        stretches.append(first + of_edge[feet.edge])
        distances.append(feet.distance)
        first += len(each.stretches)
    return np.array(stretches)[np.argmin(distances, axis=0), np.arange(len(points))]


def _depth_first(parents: list[int], top: int) -> list[int]:
    return [each for at, parent in enumerate(parents) if parent == top for each in (at, *_depth_first(parents, at))]
