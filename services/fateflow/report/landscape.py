"""The uncertainty landscape as a surface that the reader can turn. `landscape.js` draws it."""

import csv
import json

import numpy as np

from fateflow.errors import InputError
from fateflow.report.results import Step

LETTERS_PER_NAME = 20


def landscape_scene(step: Step, measure: str) -> str:
    """As JSON, in a unit cube. Extrapolated nodes have no height, so no hill stands where no cell is."""
    path, summary = step.folder / "landscape.csv", step.summary
    try:
        with path.open(encoding="utf-8", newline="") as file:  # pandas would take longer to import than to use.
            nodes = [row for row in csv.DictReader(file) if row["measure"] == measure]
        points = np.array([[row["x"], row["y"], row["height_bits"]] for row in nodes], float)
        shown = np.array([row["extrapolated"] == "False" for row in nodes])
        low = np.array([*points[:, :2].min(axis=0), points[shown, 2].min()])
    except (OSError, ValueError, LookupError, csv.Error):
        raise InputError(f"{path} is missing or damaged. Run uncertainty again.") from None
    span = np.array([*np.ptp(points[:, :2], axis=0), np.ptp(points[shown, 2]) or 1])
    heights = np.where(shown, ((points - low) / span)[:, 2].round(3).astype(object), np.array(None))
    names = [cluster["name"] for cluster in summary["clusters"]]
    centres = (np.array([cluster["on_landscape"][measure] for cluster in summary["clusters"]]) - low) / span
    scene = {
        "heights": heights.reshape(int(len(points) ** 0.5), -1).tolist(),
        "ticks": [f"{low[2] + share * span[2]:,.0f} bits" for share in (0, 0.5, 1)],
        "axes": [f"{summary['settings']['embedding'] or 'PC'} {axis}" for axis in (1, 2)],
        "clusters": [
            {"name": name[:LETTERS_PER_NAME], "at": centre}
            for name, centre in zip(names, centres.clip(0, 1).round(3).tolist(), strict=True)
        ],
        "edges": [[names.index(edge["from"]), names.index(edge["to"])] for edge in summary["edges"]],
    }
    return json.dumps(scene, separators=(",", ":"))
