"""Weighing the lag along the skeletons that are tried for one data set."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fateflow.core.counts import Counts
from fateflow.lineage.cycle import Cycle
from fateflow.lineage.geometry import Geometry
from fateflow.lineage.group import Group, are_much_the_same
from fateflow.lineage.lag import Lag, Shares
from fateflow.lineage.orientation import Evidence
from fateflow.lineage.rest import is_one_state
from fateflow.lineage.sisters import with_faint_sisters
from fateflow.lineage.survey import Draft
from fateflow.lineage.tips import LEAST_CELLS

LAG_KEPT = 0.85  # Of its z, which a skeleton must keep each time that its twigs are moved or split.


class Weighed(NamedTuple):
    group: Group
    evidence: Evidence


@dataclass(frozen=True)
class Scales:
    counts: Counts
    geometry: Geometry
    cycle: Cycle | None = None  # It has been set aside in the geometry.
    known_shares: list[tuple[np.ndarray, Shares]] = field(default_factory=list)

    def shares_of(self, group: Group) -> Shares:
        """They are the slow part, and serve any skeleton of much the same cells."""
        for cells, shares in self.known_shares:
            if are_much_the_same(group.cells, cells):
                return shares.among(group.cells)
        shares = Shares.of(group.cells, group.feet.edge, self.counts, self.geometry.capture)
        self.known_shares.append((group.cells, shares))
        return shares

    def weighed(self, group: Group, alarms: float) -> Weighed:
        points, cycle = self.geometry.points, self.cycle
        if cycle and only_cycles(group, cycle):
            group = group.unbranched(points, cycle.cycling_with(group.cells))
        elif cycle and not cycle.travels:
            group = group.without_twigs_of(cycle.is_cycling, points, LEAST_CELLS)
        shares = self.shares_of(group)
        # The lag of cycling cells runs round the ring, and says nothing of the way out of it.
        if cycle and not cycle.travels and not cycle.is_cycling[shares.cells].all():
            shares = shares.among(np.flatnonzero(~cycle.is_cycling))
        lag = Lag.along(group.curves, group.curves.feet(points[shares.cells]), shares)
        return Weighed(group, Evidence(group.curves, lag, alarms))

    def as_grown(self, drafts: list[Draft]) -> list[Weighed]:
        found = [self.weighed(each.as_grown, alarms) for each, alarms in zip(drafts, _alarms(drafts), strict=True)]
        rests = [
            len(found) > 1 and self.may_rest(*each) and is_one_state(self.geometry, each.group.cells) for each in found
        ]
        return [self.at_rest(each.group) if own else each for each, own in zip(found, rests, strict=True)]

    def finished(self, steady: list[tuple[Draft, list[Draft]]]) -> list[Weighed]:
        """From a `steady_survey`."""
        grown = self.as_grown([draft for draft, _ in steady])
        return [
            own if own.group.is_resting else self._finished(*each, own) for each, own in zip(steady, grown, strict=True)
        ]

    def may_rest(self, group: Group, evidence: Evidence) -> bool:
        return not (evidence.has_lag or (self.cycle and self.cycle.is_cycling[group.cells].mean() > 0.5))

    def at_rest(self, group: Group) -> Weighed:
        straight = group.unbranched(self.geometry.points, np.isin(np.arange(self.counts.cells), group.cells))
        return self.weighed(replace(straight, is_resting=True), alarms=0)

    def _finished(self, draft: Draft, others: list[Draft], best: Weighed) -> Weighed:
        """Twigs move and split only where the lag shows the start, and not at its cost. Hints have no say."""
        alarms = best.evidence.alarms
        starts = best.group.curves.nodes[list(best.evidence.free.sources) if best.evidence.has_lag else []]
        best = _unless_worse(self.weighed(draft.finished(others, starts), alarms), best)
        if not best.evidence.has_lag or self.geometry.is_given:
            return best
        may_tell = np.ones(self.counts.cells, bool) if self.cycle is None else ~self.cycle.is_cycling
        sources, spacing = best.evidence.free.sources, draft.growth.spacing
        parted = with_faint_sisters(best.group, sources, self.geometry, self.counts.batch, may_tell, spacing)
        if parted is None:
            return best
        return _unless_worse(self.weighed(Group.on(parted, draft.points, draft.cells), alarms), best)


def _alarms(drafts: list[Draft]) -> np.ndarray:
    """The groups share the chance of a false direction by their lengths, so that islands cost a lineage little."""
    lengths = np.array([draft.curves.lengths.sum() + 1 for draft in drafts])
    return lengths / lengths.sum()


def _unless_worse(changed: Weighed, before: Weighed) -> Weighed:
    least = max(LAG_KEPT * before.evidence.z, changed.evidence.threshold)
    return before if before.evidence.has_lag and changed.evidence.z <= least else changed


def only_cycles(group: Group, cycle: Cycle | None) -> bool:
    """Whether the group is a ring with no exit. Its skeleton then holds nothing but noise."""
    return cycle is not None and cycle.is_bare and cycle.is_cycling[group.cells].mean() > 0.5
