"""The verdict as tables and columns, in types that an h5ad can hold."""

from typing import Any

import numpy as np
import pandas as pd

from fateflow.lineage.course import Course
from fateflow.lineage.problem import FitProblem

VERDICTS = ("supported", "no_evidence", "conflict")
PLAIN_KEYS = ("verdict", "message", "z", "threshold_z", "oriented_by", "roots", "ends", "cycle", "caveats")


def direction_record(direction: dict[str, Any]) -> dict[str, Any]:
    shares = {
        f"unspliced_share_{key}": pd.DataFrame({"unspliced_share": direction["unspliced_share"][key]})
        for key in ("by_sample", "by_cluster")
    }
    tables = {"transitions": transition_table(direction), "stretches": pd.DataFrame(direction["stretches"])}
    plain = {key: direction[key] for key in PLAIN_KEYS}
    return plain | shares | {key: table.rename(index=str) for key, table in tables.items()}


def cell_columns(problem: FitProblem, course: Course, direction: dict[str, Any]) -> dict[str, Any]:
    """Each cell's stretch, the verdict on it, and its phase. Also our clusters, if none were given."""
    stretch, rows = course.places[0], direction["stretches"]
    phase = course.cycle.phase if course.cycle else np.full(len(stretch), np.nan)
    if course.cycle and not course.cycle.travels:
        stretch = np.where(np.isnan(phase) | (stretch < 0), stretch, rows[-1]["stretch"])
    at = pd.Index([row["stretch"] for row in rows]).get_indexer(stretch)
    verdicts = np.array([*(VERDICTS.index(row["verdict"]) for row in rows), -1])
    return {
        "stretch": pd.Categorical.from_codes(at, [str(row["stretch"]) for row in rows]),
        "direction": pd.Categorical.from_codes(verdicts[at], VERDICTS),
        "cycle_phase": phase.astype(np.float32),
    } | ({problem.cluster_key: course.clusters} if problem.hints.labels is None else {})


def transition_table(direction: dict[str, Any]) -> pd.DataFrame:
    kinds = {
        "from": str,
        "to": str,
        "z": float,
        "verdict": str,
        "share_later": float,
        "count_for": int,
        "count_against": int,
    }
    table = pd.DataFrame(direction["transitions"], columns=list(kinds)).astype(kinds)
    for name in ("genes_for", "genes_against"):
        table[name] = pd.Series([", ".join(row[name]) for row in direction["transitions"]], dtype=str)
    return table
