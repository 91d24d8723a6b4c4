"""The verdict: do the counts hold a direction, and do the user's knowledge and the fitted times follow it?"""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from fateflow.core.messages import listing
from fateflow.core.ranks import share_later
from fateflow.lineage.course import Course
from fateflow.lineage.given import GIVEN, StepCheck, against_hints
from fateflow.lineage.naming import Naming
from fateflow.lineage.orientation import CONFLICT_Z, STEP_Z
from fateflow.lineage.rings import LEAST_Z
from fateflow.lineage.weighing import only_cycles

NAMED_GENES = 10
GENE_LEAN = 2.0  # A gene counts for or against a transition beyond this z.
FIT_RUNS_BACK = -0.3  # The rank correlation of the fitted times with the way along a stretch.
GUESSES = {"dividing_cells": "where the cells divide", "lean": "the way that the counts lean"}


def judge(course: Course, genes: np.ndarray, time: np.ndarray | None = None) -> dict[str, Any]:
    """The `direction` of `summary.json`. Without the fitted `time`, cells are ordered along the skeleton."""
    course, on_ring = (check := StepCheck.of(course)).marked(course), set(course.stations)
    stretches, conflicts = _stretches(course), [*against_hints(course)]
    if time is None:
        time = np.zeros(len(course.points))
        for each in course.lineages:
            time[each.group.cells] = each.cell_depth
    for row in _turned_by_the_fit(course, stretches, time):
        row["verdict"] = "conflict"
        conflicts.append(
            f"The counts run forwards through {row['name']} (z = {row['z']:.1f}), against the fitted times."
        )
    stretches = _with_ring(course, stretches)
    conflicts += check.objections.values()

    supported = [row for row in stretches if row["verdict"] == "supported"]
    verdict = "conflict" if conflicts else "supported" if supported else "no_evidence"
    main = max((each.evidence for each in course.lineages), key=lambda evidence: evidence.z - evidence.threshold)
    steps = [(naming, a, b) for naming, a, b in course.transitions if not {a, b} <= on_ring]
    transitions = [_transition(*step, time, genes) for step in steps]
    for row in transitions:
        if objection := check.objections.get((row["from"], row["to"])):
            row |= {"verdict": "conflict", "conflict": objection}
        elif row["verdict"] == "conflict":
            row["conflict"] = conflicts[0]
        elif check.shows_no_way(row["from"], row["to"]):
            row |= _row(row["from"], row["to"], 0.0, "no_evidence", row["share_later"], np.zeros(len(genes)), genes)
    gaps = [row for row, step in zip(transitions, steps, strict=True) if _crosses_a_void(*step)]
    transitions = [*_round_the_ring(course, genes), *transitions]
    if verdict == "no_evidence":  # No part is surer than the whole.
        for row in transitions:
            row |= {"verdict": verdict, "z": min(row["z"], STEP_Z)}
    used = [name for name in GIVEN if any(name in each.oriented_by for each in course.lineages if each.has_direction)]
    children, stretch, cycle = {b for _, _, b in course.transitions}, course.places[0], course.cycle
    namings, resting = course.moving, sum(each.group.is_resting for each in course.lineages)
    ring = cycle.ring if cycle and not cycle.travels else None  # That of a tube is no stretch of its own.
    # An island of one cluster is the start of nothing.
    leading = [each for each in namings if len(each.homes) > 1] or namings
    starts = [name for naming in leading for name in naming.homes if name not in children | on_ring]
    unseen = check.unseen(course.hints.steps)
    caveats = [*_caveats(course, used, unseen, gaps), *outlier_caveats(int((stretch < 0).sum()))]
    guess = namings[0].directed.guessed_from if namings else None
    message = _message(course, len(supported), len(stretches) - resting, bool(used), guess, unseen)
    return {
        "verdict": verdict,
        "message": " ".join(conflicts) or message,
        "z": max(main.z, ring.z) if ring else main.z,
        "overall_threshold_z": LEAST_Z if ring and not main.has_lag else main.threshold,
        "threshold_z": STEP_Z if main.has_lag or ring else main.threshold,
        "oriented_by": used or ["counts"],
        "guessed_from": guess,
        "roots": [cycle.last_cluster(course.clusters), *starts] if cycle and on_ring and not cycle.is_bare else starts,
        "ends": list(dict.fromkeys(name for naming in namings for name in naming.ends)),
        "cycle": cycle.clusters(course.clusters) if cycle and ring else course.stations,
        "cycling_cells": int(cycle.is_cycling.sum()) if cycle else 0,
        "supported_share_of_transitions": sum(row["verdict"] == "supported" for row in transitions)
        / max(len(transitions), 1),
        "supported_share_of_cells": sum(row["cells"] for row in supported) / len(stretch),
        "outliers": int((stretch < 0).sum()),
        "stretches": stretches,
        "transitions": transitions,
        "other_contacts": [*_sisters(course)],
        "gaps": [{key: row[key] for key in ("from", "to", "z")} for row in gaps],
        "caveats": caveats,
    }


def _caveats(course: Course, used: list[str], unseen: str, gaps: list[dict[str, Any]]) -> Iterator[str]:
    """On what the user gave."""
    if unseen:
        yield f"The cells show no way for {unseen}: they lie apart, or on sister branches. The fit follows you."
    if course.hints.capture_time is not None and "time_key" not in used:
        yield "The capture times do not rise along the skeleton from its start, and were not used."
    elif "time_key" in used and (steps := [f"{row['from']} -> {row['to']}" for row in gaps]) and not unseen:
        yield f"No cells lie on the way for {listing(steps)}, so those steps may rest on the capture times alone."
    if z := max((each.lean_against(each.reading) for each in course.lineages if not each.objection), default=0):
        yield f"The counts lean against what you gave (z = {z:.1f}), but across voids, where they can mislead."
    resting = (name for each in course.namings if each.directed.group.is_resting for name in each.homes)
    if idle := [name for name in resting if name in course.hints.roots]:
        yield f"No lineage starts at {listing(idle)}. Its cells lie apart, and show no sign of a course."


def outlier_caveats(outliers: int) -> list[str]:
    text = (
        f"{outliers:,} cells lie on no lineage: they are outliers, doublets, in small islands or nearly empty. "
        "Their times and arrows mean little, and they get no fate."
    )
    one = "One cell is an outlier, and lies on no lineage. Its time and its arrow mean little, and it gets no fate."
    return [one if outliers == 1 else text] if outliers else []


def _stretches(course: Course) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    first = 0
    for group, naming in enumerate(course.namings):
        stretches, rests = naming.directed.stretches, naming.directed.group.is_resting
        for nodes, z, verdict in stretches:
            is_end = any(other.nodes == nodes for other in naming.directed.ends)
            is_start = all(other.nodes[-1] != nodes[0] for other in stretches)
            ends = [naming.name_of(nodes, part) for part in ("first", "last")]
            rows.append(
                {
                    "stretch": len(rows),
                    "name": ends[1] if is_end else " to ".join(dict.fromkeys(ends)),
                    "group": group,
                    "from_node": first + nodes[0],
                    "to_node": first + nodes[-1],
                    "is_start": is_start and not rests,
                    "is_end": is_end and not rests,
                    "is_resting": rests,
                    "cells": int((course.places[0] == len(rows)).sum()),
                    "z": z,
                    "verdict": verdict,
                }
            )
        first += len(naming.directed.depth)
    return rows


def _with_ring(course: Course, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The ring is a last stretch, which leads back to itself, and into the stretch that its cells were taken from."""
    if not (cycle := course.cycle) or cycle.travels:
        return rows
    stretch = course.places[0][cycle.is_cycling]
    taken = np.bincount(stretch[stretch >= 0], minlength=len(rows))
    host = rows[taken.argmax()]
    ring = host | {"stretch": len(rows), "name": "cycle", "to_node": host["from_node"], "is_end": False}
    ring |= {"cells": int(taken.sum()), "z": cycle.ring.z, "verdict": "supported", "is_resting": False}
    rows = [row | {"cells": row["cells"] - int(cells)} for row, cells in zip(rows, taken, strict=True)]
    return [*(row for row in rows if not only_cycles(course.lineages[row["group"]].group, cycle)), ring]


def _round_the_ring(course: Course, genes: np.ndarray) -> Iterator[dict[str, Any]]:
    if cycle := course.cycle:
        for a, b in pairwise(course.stations + course.stations[:1]):
            arrows = [np.exp(1j * cycle.phase[(course.clusters == name) & cycle.is_cycling]) for name in (a, b)]
            middle = np.sqrt(arrows[1].mean() / arrows[0].mean()) * arrows[0].mean()
            later = share_later(*(np.angle(each / middle) for each in arrows))
            yield _row(a, b, cycle.ring.z, "supported", later, cycle.ring.gene_z, genes)


def _turned_by_the_fit(course: Course, stretches: list[dict[str, Any]], time: np.ndarray) -> list[dict[str, Any]]:
    stretch, progress = course.places
    ranks = pd.DataFrame({"way": progress, "time": time}).groupby(stretch).rank()
    agreement = ranks.groupby(stretch).corr().xs("way", level=1)["time"]
    by_chance = -CONFLICT_Z / np.sqrt(ranks.groupby(stretch).size())
    turned = agreement.index[agreement < by_chance.clip(upper=FIT_RUNS_BACK)]
    return [row for row in stretches if row["verdict"] == "supported" and row["stretch"] in turned]


def _transition(naming: Naming, a: str, b: str, time: np.ndarray, genes: np.ndarray) -> dict[str, Any]:
    directed, start, end = naming.directed, naming.homes[a], naming.homes[b]
    (z, verdict), curves = directed.judged_within_stretches(start, end), directed.group.curves
    gene_z = directed.evidence.lag.own_gene_z(curves.away_from(start), curves.between(start, end))
    later = share_later(time[naming.labels == a], time[naming.labels == b])
    if later < 0.5:
        a, b, z, gene_z, verdict = b, a, min(-z, STEP_Z), -gene_z, "no_evidence"
    return _row(a, b, z, verdict, later, gene_z, genes)


def _row(a: str, b: str, z: float, verdict: str, later: float, gene_z: np.ndarray, genes: np.ndarray) -> dict[str, Any]:
    ranked = np.argsort(-gene_z, kind="stable")
    leaning = {"for": ranked[gene_z[ranked] > GENE_LEAN], "against": ranked[gene_z[ranked] < -GENE_LEAN][::-1]}
    return {
        "from": a,
        "to": b,
        "z": z + 0.0,
        "verdict": verdict,
        "conflict": None,
        "share_later": max(later, 1 - later),
        **{f"count_{side}": len(indices) for side, indices in leaning.items()},
        **{f"genes_{side}": genes[indices[:NAMED_GENES]].tolist() for side, indices in leaning.items()},
    }


def _sisters(course: Course) -> Iterator[dict[str, Any]]:
    """Neither of two sisters turns into the other, so the way between them gets a score and no verdict."""
    for (naming, parent, a), (_, other, b) in combinations(course.transitions, 2):
        if parent == other:
            curves, evidence, start = naming.directed.group.curves, naming.directed.evidence, naming.homes[a]
            z = evidence.z_of(evidence.lag.gene_z(curves.away_from(start) * curves.between(start, naming.homes[b])))
            yield {"from": a, "to": b, "z": z} if z >= 0 else {"from": b, "to": a, "z": -z}


def _crosses_a_void(naming: Naming, a: str, b: str) -> bool:
    group = naming.directed.group
    return bool((group.curves.between(naming.homes[a], naming.homes[b]) & group.is_empty).any())


def _message(course: Course, supported: int, stretches: int, is_given: bool, guess: str | None, unseen: str) -> str:
    guessed = f" The start is a guess, from {GUESSES[guess]}." if guess else ""
    if course.cycle:
        guessed += " Cells run round a cycle." if course.cycle.is_bare else " Cells also run round a cycle."
        if len(course.cycle.groups) > 1:
            guessed += f" They do so in {len(course.cycle.groups)} separate groups, which share one clock."
    if islands := sum(each.group.is_resting for each in course.lineages):
        subject = "One group of cells lies" if islands == 1 else f"{islands} groups of cells lie"
        guessed += f" {subject} apart, with no sign of a course."
    if supported and unseen:
        return f"The counts support the direction of {supported} of {stretches} stretches, but not {unseen}.{guessed}"
    if supported and supported == stretches:
        return f"The counts support the direction of the whole lineage.{guessed}"
    if supported:
        return (
            f"The counts support the direction of {supported} of {stretches} stretches. "
            f"The rest only point away from the start.{guessed}"
        )
    reason = "The counts do not fix the direction of any stretch."
    if is_given:
        return f"{reason} The direction of the fit comes from what you gave."
    return f"{reason}{guessed} Do not read a direction from this fit."
