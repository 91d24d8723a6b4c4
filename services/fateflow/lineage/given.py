"""Checking what the user gave against the cells and their counts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fateflow.core.messages import listing
from fateflow.lineage.course import Course
from fateflow.lineage.naming import Naming
from fateflow.lineage.orientation import CONFLICT_Z, Reading

# The share of a step's way that runs upstream, if it is backwards, and if it crosses over to a sister branch.
BACKWARDS, ACROSS = 0.8, 0.5
GIVEN = {"root": "the root that was given", "time_key": "the capture times", "lineage": "the lineage that was given"}

Pair = tuple[str, str]


@dataclass(frozen=True)
class StepCheck:
    """The user's steps, and those that follow from them, on the skeletons that the cells alone give."""

    objections: dict[Pair, str]  # To those that the counts run against.
    apart: list[Pair]  # The cells show no way for these,
    across: list[Pair]  # nor for these, which lead from one sister branch into another.

    @classmethod
    def of(cls, course: Course) -> Self:
        namings, given = [Naming(each, course.clusters) for each in course.unaided], course.hints.steps
        ring, check = course.stations, cls({}, [], [])
        for a, b in dict.fromkeys([*given, *((a, b) for _, a, b in course.transitions if given)]):
            if course.cycle and a in ring and b in ring:
                if (a, b) in given and _turns_back(ring, given, a, b):
                    check.objections[a, b] = _objection(b, a, course.cycle.ring.z, ["lineage"])
            elif naming := next((each for each in namings if {a, b} <= set(each.homes)), None):
                directed, start, end = naming.directed, naming.homes[a], naming.homes[b]
                way = directed.group.curves.lengths * directed.group.curves.between(start, end)
                upstream = way @ ~directed.runs_from(start) / max(way.sum(), 1e-9)
                z, verdict = directed.judged(end, start)
                if upstream > BACKWARDS and verdict == "supported" and z > CONFLICT_Z and (a, b) in given:
                    check.objections[a, b] = _objection(b, a, z, ["lineage"])
                elif ACROSS < upstream <= BACKWARDS or (upstream and _are_sisters(naming, a, b)):
                    check.across.append((a, b))
            else:
                check.apart.append((a, b))
        return check

    def shows_no_way(self, a: str, b: str) -> bool:
        return bool({(a, b), (b, a)} & {*self.apart, *self.across})

    def unseen(self, given: list[Pair]) -> str:
        """A list in words, or nothing."""
        steps = [f"{a} -> {b}" for a, b in given if self.shows_no_way(a, b)]
        return listing(steps) if steps else ""

    def marked(self, course: Course) -> Course:
        """A skeleton that was bent to lead across has a lag along it, which is no evidence for the step."""
        if not (across := [step for step in self.across if step in course.hints.steps]):
            return course
        lineages = []
        for naming in course.namings:
            each, homes = naming.directed, naming.homes
            imposed = np.zeros(len(each.steps), bool)
            for start, end in ((homes[a], homes[b]) for a, b in across if a in homes and b in homes):
                imposed |= each.group.curves.between(start, end) & each.runs_from(start)
            lineages.append(replace(each, imposed=imposed))
        return replace(course, lineages=lineages)


def against_hints(course: Course) -> Iterator[str]:
    for naming in course.namings:
        each = naming.directed
        for reading, sources in ((each.reading, list(each.oriented_by)), (each.overruled_times, ["time_key"])):
            if reading is not None and (z := each.objection_to(reading)):
                yield _objection(*_turned_part(naming, reading), z, sources)


def _turns_back(ring: list[str], given: list[Pair], a: str, b: str) -> bool:
    """Any step can be made round a ring, but not past a cluster that the user puts before or after it."""
    onwards = ring[ring.index(a) + 1 :] + ring[: ring.index(a)]
    passed = onwards[: onwards.index(b)]
    return any(a in _onwards(given, name) or name in _onwards(given, b) for name in passed)


def _are_sisters(naming: Naming, a: str, b: str) -> bool:
    is_line = a in _onwards(naming.transitions, b) or b in _onwards(naming.transitions, a)
    return not is_line or {a, b} <= set(naming.ends)


def _onwards(steps: list[Pair], first: str) -> set[str]:
    """The clusters that the steps lead to from the `first`."""
    reached = {first}
    while more := {b for a, b in steps if a in reached} - reached:
        reached |= more
    return reached


def _turned_part(naming: Naming, reading: Reading) -> Pair:
    """The first and the last cluster, as the counts run, of the latest part that the `reading` turns round."""
    curves, signs = naming.directed.group.curves, naming.directed.evidence.free.signs
    nodes, depth = np.unique(curves.edges[signs != reading.signs]), curves.depths(signs)
    last = nodes[depth[nodes].argmax()]
    upstream = nodes[np.isclose(depth[last] - depth[nodes], curves.along[last, nodes], atol=1e-3)]
    return naming.name_near(upstream[depth[upstream].argmin()]), naming.name_near(last)


def _objection(early: str, late: str, z: float, sources: list[str]) -> str:
    way = f"from {early} to {late}" if early != late else f"the other way through {early}"
    return f"The counts run {way} (z = {z:.1f}), against {' and '.join(GIVEN[name] for name in sources)}."
