"""The verdict as tables, in types that an h5ad can hold."""

from typing import Any

import pandas as pd


def direction_record(direction: dict[str, Any]) -> dict[str, Any]:
    """The verdict in types that an h5ad can hold."""
    plain = {key: direction[key] for key in ("verdict", "message", "threshold_z", "oriented_by", "roots", "caveats")}
    shares = {
        f"unspliced_share_{key}": pd.DataFrame({"unspliced_share": direction["unspliced_share"][key]})
        for key in ("by_sample", "by_cluster")
    }
    return plain | shares | {"transitions": transition_table(direction).rename(index=str)}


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
