"""A group of cells with its direction: from the user where they gave one, from the lag, or else a guess."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fateflow.lineage.curves import unbranched_runs
from fateflow.lineage.cycle import ON_RING
from fateflow.lineage.group import Group
from fateflow.lineage.orientation import CONFLICT_Z, STEP_Z, Evidence, Reading

LEAST_SHARE_OF_ROOT = 0.2  # Of a root cluster's cells, for a group to be rooted in it.
COMMON = 0.2  # Of the commonest label near a node.
# Capture times direct a group if they rise along it with this rank correlation, at this z.
LEAST_TIME_CORRELATION, LEAST_TIME_Z = 0.15, 4.0
TIME_TOLERANCE = 0.1  # Readings whose correlation is within this of the best agree with the capture times.
# Dividing cells mark a start if that quarter of the way has this many counts of their genes, at twice the share.
NEAR_TIP, LEAST_DIVISION_COUNTS, DIVISION_FOLD = 0.25, 30, 2.0


class Stretch(NamedTuple):
    """From one start, fork, merge or end to the next."""

    nodes: list[int]
    z: float
    verdict: str


@dataclass(frozen=True)
class Directed:
    group: Group
    evidence: Evidence
    reading: Reading
    oriented_by: tuple[str, ...]  # What the user gave that was used.
    guessed_from: str | None  # What chose the start, if neither the user nor the lag did.
    overruled_times: Reading | None = None  # That of the capture times alone, if it could not be followed.
    imposed: np.ndarray | None = None  # (edges,) those that carry a given step from one sister branch into another

    @classmethod
    def of(
        cls,
        group: Group,
        evidence: Evidence,
        labels: pd.Categorical,
        roots: list[str],
        steps: list[tuple[str, str]],
        capture_time: np.ndarray | None,
        division: np.ndarray,
        at_ring: np.ndarray,
    ) -> Self:
        """`division` is (2, cells): counts of the genes of division, and all. Cells `at_ring` cycle at one place."""
        # A second start is for the lag to find. It must not serve to reconcile a hint with the counts.
        allowed, used = [each for each in evidence.readings if len(each.sources) == 1 or each is evidence.free], []
        overruled_times = None
        if starts := [_with_ring(group, nodes, at_ring) for nodes in _start_nodes(group, evidence, labels, roots)]:
            agreeing = [each for each in allowed if all(set(each.sources) & set(nodes) for nodes in starts)]
            allowed, used = agreeing or [evidence.reading(tuple(dict.fromkeys(nodes[0] for nodes in starts)))], ["root"]
        if following := _following_steps(group, evidence, labels, steps, allowed):
            allowed, used = following, [*used, "lineage"]
        if capture_time is not None:
            times, free = capture_time[group.cells], evidence.free
            if timed := _agreeing_with_times(group, allowed, times):
                if evidence.has_lag and _times_allow(group, free, evidence.best_of(timed), times):
                    timed += [each for each in allowed if each is free]
                allowed, used = timed, [*used, "time_key"]
            elif _agreeing_with_times(group, [free], -times):
                # On a tree, a reading from one start cannot turn all the branches round.
                overruled_times = Reading(free.sources, -free.signs, -free.gene_z)
            elif used:
                alone = cls.of(group, evidence, labels, [], [], capture_time, division, at_ring)
                overruled_times = alone.reading if alone.oriented_by else None
        if used and all(each is not evidence.free for each in allowed):  # No compromise between a hint and the lag.
            allowed = [each for each in allowed if group.curves.degree[each.sources[0]] == 1] or allowed
        reading, guessed_from = evidence.best_of(allowed), None
        if not used and len(open_starts := evidence.open_starts(allowed)) > 1:
            dividing = _where_cells_divide(group, open_starts, division[:, group.cells])
            reading, guessed_from = (dividing, "dividing_cells") if dividing else (reading, "lean")
        return cls(group, evidence, reading, tuple(used), guessed_from, overruled_times)

    @cached_property
    def depth(self) -> np.ndarray:
        """(nodes,) from 0, along the skeleton."""
        depths = self.group.curves.depths(self.reading.signs)
        return depths - depths.min()

    @cached_property
    def cell_depth(self) -> np.ndarray:
        return self.group.curves.at(self.group.feet, self.depth)

    @cached_property
    def steps(self) -> np.ndarray:
        """(edges, 2) each from its earlier node to its later one."""
        edges = self.group.curves.edges
        return np.where(self.reading.signs[:, None] > 0, edges, edges[:, ::-1])

    @property
    def has_direction(self) -> bool:
        """From the lag or from the user, and not from a guess."""
        return not self.group.is_resting and (self.evidence.has_lag or bool(self.oriented_by))

    @property
    def objection(self) -> float:
        return self.objection_to(self.reading)

    def objection_to(self, reading: Reading) -> float:
        """The `lean_against` it, unless the part in question is mostly void.

        There the skeleton is a chord, which the cells at either side need not move along.
        """
        turned = self.group.curves.lengths * (self.evidence.free.signs != reading.signs)
        return self.lean_against(reading) if turned @ self.group.is_empty <= turned.sum() / 2 else 0.0

    def lean_against(self, reading: Reading) -> float:
        """The z by which the lag prefers its own reading, if that is significant, or else 0."""
        lead = self.evidence.lead(self.evidence.free, reading)
        return lead if self.evidence.has_lag and lead > CONFLICT_Z else 0.0

    @cached_property
    def stretches(self) -> list[Stretch]:
        """Each after those that it follows."""
        runs = []
        for run in unbranched_runs(self.group.curves.edges):
            turns = np.flatnonzero(np.diff(np.sign(np.diff(self.depth[run])))) + 1
            parts = [run[a : b + 1] for a, b in zip([0, *turns], [*turns, len(run)], strict=True)]
            runs += [sorted(part, key=self.depth.__getitem__) for part in parts]
        runs.sort(key=lambda run: self.depth[run[0]])
        return [Stretch(run, *self.judged(run[0], run[-1])) for run in runs]

    @property
    def ends(self) -> list[Stretch]:
        starts = {stretch.nodes[0] for stretch in self.stretches}
        return [stretch for stretch in self.stretches if stretch.nodes[-1] not in starts]

    def runs_from(self, node: int) -> np.ndarray:
        """(edges,) whether each runs away from the node."""
        return self.group.curves.away_from(node) == self.reading.signs

    def judged_within_stretches(self, start: int, end: int) -> tuple[float, str]:
        """As `judged`, but no surer than the best of the stretches that the way passes."""
        curves, (z, verdict) = self.group.curves, self.judged(start, end)
        passed = [
            each
            for each in self.stretches
            if (curves.between(each.nodes[0], each.nodes[-1]) & curves.between(start, end)).any()
        ]
        if verdict == "supported" and all(each.verdict != verdict for each in passed):
            return max(each.z for each in passed), "no_evidence"
        return z, verdict

    def judged(self, start: int, end: int) -> tuple[float, str]:
        """The z and the verdict of the way between two nodes, as far as it runs downstream."""
        edges = self.group.curves.between(start, end) & self.runs_from(start)
        z = self.evidence.support(self.reading, edges) if edges.any() else 0.0
        if self.objection and z < -STEP_Z:
            return z, "conflict"
        if self.imposed is not None and (edges & self.imposed).any():
            return min(z, 0.0), "no_evidence"
        return z, "supported" if self.evidence.has_lag and z > STEP_Z else "no_evidence"


def _start_nodes(group: Group, evidence: Evidence, labels: pd.Categorical, roots: list[str]) -> list[list[int]]:
    """For each root in this group: the tips where it is the commonest label, or else its middle.

    Then the lag's own starts, if the root is common there. A root with no tip joins an earlier one that it touches.
    """
    curves, tally, codes = group.curves, group.tally(labels), labels.categories.get_indexer(roots)
    nearby, depth = group.around(tally), curves.depths(evidence.free.signs)
    is_common, middles = nearby > COMMON * nearby.max(1, keepdims=True), (curves.along @ tally).argmin(0)
    here = [root for root in codes if tally[:, root].sum() >= LEAST_SHARE_OF_ROOT * (labels.codes == root).sum()]
    tips = {root: np.flatnonzero((curves.degree == 1) & (nearby.argmax(1) == root)) for root in here}
    holds_roots, starts = is_common[:, codes].any(1), list[list[int]]()
    for root in sorted(tips, key=lambda root: -np.inf if len(tips[root]) else depth[middles[root]]):
        own = tips[root][np.argsort(-nearby[tips[root], root])].tolist()
        of_lag = [at for at in evidence.free.sources if is_common[at, root]]
        touched = [each for each in starts if holds_roots[curves.edges[curves.between(each[0], middles[root])]].all()]
        if own or not touched:
            starts.append((own or [int(middles[root])]) + of_lag)
        elif curves.degree[touched[0][0]] > 1:  # A root that has a tip starts there, or it could become an end.
            touched[0] += of_lag
    return starts


def _with_ring(group: Group, starts: list[int], at_ring: np.ndarray) -> list[int]:
    """The cells of a ring are one state, and no fate. So a start with only those beyond it moves to their tip."""
    curves = group.curves
    for tip in np.flatnonzero(curves.degree == 1).tolist():
        beyond = at_ring[group.cells[curves.between(tip, starts[0])[group.feet.edge]]]
        if curves.degree[starts[0]] > 1 and beyond.sum() > ON_RING * len(beyond):
            return [tip]
    return starts


def _following_steps(
    group: Group, evidence: Evidence, labels: pd.Categorical, steps: list[tuple[str, str]], readings: list[Reading]
) -> list[Reading]:
    """Those in which all the steps in this group run downstream, or else one from their first clusters."""
    curves, homes = group.curves, group.homes(labels)
    if not (own := [(a, b) for a, b in steps if a in homes and b in homes]):
        return []
    ways = [(curves.lengths * curves.between(homes[a], homes[b]), curves.away_from(homes[a])) for a, b in own]
    following = [each for each in readings if all(way @ (each.signs * signs) >= 0 for way, signs in ways)]
    firsts = _start_nodes(group, evidence, labels, [a for a, _ in own if all(a != b for _, b in own)])
    return following or [evidence.reading(tuple(dict.fromkeys(nodes[0] for nodes in firsts)))]


def _agreeing_with_times(group: Group, readings: list[Reading], times: np.ndarray) -> list[Reading]:
    """Empty if the capture times hardly follow the skeleton at all."""
    if len(np.unique(times)) < 2:
        return []
    depths = group.curves.depths(np.array([each.signs for each in readings]))
    ranks, cells = pd.Series(times).rank().to_numpy(), np.bincount(group.node, minlength=depths.shape[1])
    depths -= (depths @ cells / cells.sum())[:, None]
    covariances = depths @ np.bincount(group.node, ranks - ranks.mean(), len(cells)) / len(ranks)
    correlations = covariances / ranks.std() / np.sqrt(np.square(depths) @ cells / cells.sum() + 1e-12)
    if correlations.max() < max(LEAST_TIME_CORRELATION, LEAST_TIME_Z / np.sqrt(len(ranks))):
        return []
    return [readings[at] for at in np.flatnonzero(correlations > correlations.max() - TIME_TOLERANCE)]


def _times_allow(group: Group, reading: Reading, best: Reading, times: np.ndarray) -> bool:
    """A stage that is all of one capture says nothing of its direction, though the `best` correlation may turn it."""
    turned = (reading.signs != best.signs)[group.feet.edge]
    fall = _agreeing_with_times(group.only(turned), [reading], -times[turned])
    return not fall and bool(_agreeing_with_times(group, [reading], times))


def _where_cells_divide(group: Group, readings: list[Reading], division: np.ndarray) -> Reading | None:
    along = group.curves.along
    sums = np.array([division @ (along[each.sources[0], group.node] < NEAR_TIP * along.max()) for each in readings])
    shares = sums[:, 0] / sums[:, 1].clip(1)
    second, first = np.argsort(shares)[-2:]
    is_clear = sums[first, 0] >= LEAST_DIVISION_COUNTS and shares[first] > DIVISION_FOLD * shares[second]
    return readings[first] if is_clear else None
