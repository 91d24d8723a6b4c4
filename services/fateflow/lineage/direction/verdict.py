"""The verdict: do the counts hold a direction, and do the fitted times and the user's knowledge follow it?"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import networkx as nx
import numpy as np

from fateflow.lineage.direction.contacts import Clusters, Contacts
from fateflow.lineage.direction.lineage import Knowledge, Lineage
from fateflow.lineage.direction.pair_order import share_later

Verdict = Literal["supported", "no_evidence", "conflict"]

NAMED_GENES = 10
GENE_LEAN = 2.0  # A gene counts for or against a transition beyond this z.


@dataclass(frozen=True)
class Evidence:
    """All that is known of the direction before the fit."""

    clusters: Clusters
    contacts: Contacts
    lineage: Lineage
    known: Knowledge

    @property
    def has_timed_step(self) -> bool:
        return any(self.known.orders(self.clusters, a, b) for a, b in self.lineage.steps)

    def rerooted(self, cluster: int | None) -> "Evidence":
        return self if cluster is None else replace(self, lineage=self.lineage.rerooted(cluster))


def judge(evidence: Evidence, time: np.ndarray, genes: np.ndarray) -> dict[str, Any]:
    """The `direction` of `summary.json`, given each cell's fitted time and the genes' names."""
    clusters, contacts, lineage = evidence.clusters, evidence.contacts, evidence.lineage
    names = clusters.names
    transitions = [_transition(evidence, a, b, time, genes) for a, b in lineage.transitions]
    supported = [row for row in transitions if row["verdict"] == "supported"]
    conflicts = [row["conflict"] for row in transitions if row["conflict"]]
    # Sister fates touch too, but neither turns into the other, so these get a score and no verdict.
    others = {
        (a, b): lag.z
        for (a, b), lag in contacts.lags.items()
        if (lag.z, a < b) > (0, False) and not {(a, b), (b, a)} & set(lineage.transitions)
    }
    gaps = {(a, b) if z >= 0 else (b, a): abs(z) for (a, b), z in lineage.gaps.items()}
    conflicts += filter(None, (_contradiction(evidence, *pair, z) for pair, z in (others | gaps).items()))
    if lineage.cycle:
        ring = " -> ".join(names[cluster] for cluster in [*lineage.cycle, lineage.cycle[0]])
        conflicts.insert(0, f"The counts run in a cycle ({ring}), and one time axis cannot hold a cycle.")

    verdict: Verdict = "conflict" if conflicts else "supported" if supported else "no_evidence"
    vouched = {names.index(row[end]) for row in supported for end in ("from", "to")}
    return {
        "verdict": verdict,
        "message": " ".join(conflicts) or _message(evidence, len(supported), len(transitions)),
        "threshold_z": contacts.threshold,
        "oriented_by": _oriented_by(evidence),
        "roots": [names[cluster] for cluster in lineage.roots],
        "cycle": [names[cluster] for cluster in lineage.cycle],
        "supported_share_of_transitions": len(supported) / max(len(transitions), 1),
        "supported_share_of_cells": sum(len(clusters.members[cluster]) for cluster in vouched) / len(time),
        "transitions": transitions,
        "other_contacts": [{"from": names[a], "to": names[b], "z": z} for (a, b), z in others.items()],
        "gaps": [{"from": names[a], "to": names[b], "z": z} for (a, b), z in gaps.items()],
    }


def _contradiction(evidence: Evidence, early: int, late: int, z: float, fit_follows: bool = True) -> str | None:
    """What, if anything, significant evidence from `early` to `late` runs against."""
    known, names = evidence.known, evidence.clusters.names
    if z <= evidence.contacts.threshold:
        return None
    upstream = nx.ancestors(evidence.lineage.forest, early) | {early}
    if known.orders(evidence.clusters, early, late) < 0:
        against = "the capture times"
    elif (late in upstream and upstream & set(known.roots)) or (late in known.roots and early not in known.roots):
        against = "the root that was given"
    elif late in upstream or not fit_follows:
        against = "the fitted times"
    else:
        return None
    return f"The counts run from {names[early]} to {names[late]} (z = {z:.1f}), against {against}."


def _transition(evidence: Evidence, parent: int, child: int, time: np.ndarray, genes: np.ndarray) -> dict[str, Any]:
    clusters, threshold = evidence.clusters, evidence.contacts.threshold
    later = share_later(time[clusters.members[parent]], time[clusters.members[child]])
    source, target = (parent, child) if later >= 0.5 else (child, parent)
    lag = evidence.contacts.lags[source, target]

    early, late = (source, target) if lag.z > 0 else (target, source)
    conflict = _contradiction(evidence, early, late, abs(lag.z), fit_follows=lag.z > 0)

    ranked = np.argsort(-lag.gene_z, kind="stable")
    leaning = {"for": ranked[lag.gene_z[ranked] > GENE_LEAN], "against": ranked[lag.gene_z[ranked] < -GENE_LEAN][::-1]}
    return {
        "from": clusters.names[source],
        "to": clusters.names[target],
        "z": lag.z,
        "verdict": "conflict" if conflict else "supported" if lag.z > threshold else "no_evidence",
        "conflict": conflict,
        "share_later": max(later, 1 - later),
        **{f"count_{side}": len(indices) for side, indices in leaning.items()},
        **{f"genes_{side}": genes[indices[:NAMED_GENES]].tolist() for side, indices in leaning.items()},
    }


def _oriented_by(evidence: Evidence) -> list[str]:
    return ["root"] * bool(evidence.known.roots) + ["time_key"] * evidence.has_timed_step or ["counts"]


def _message(evidence: Evidence, supported: int, transitions: int) -> str:
    if supported:
        rest = (
            "" if supported == transitions else " The rest only point away from the root, which the counts may not fix."
        )
        return f"{supported} of {transitions} transitions have evidence of their own, and the fit follows it.{rest}"
    reason = "No transition shows a significant lag" if transitions else "No two clusters touch"
    if evidence.known.roots or evidence.has_timed_step:
        return f"{reason}. The direction of the fit comes from what you gave, not from the counts."
    return f"{reason}. Do not read a direction from this fit."
