"""The user's own embeddings and components, wherever they keep them and whatever they call them."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fateflow.core.matrices import as_points
from fateflow.core.metadata import writable_entries

# As Seurat, Loupe, scanpy's write_csvs and Bioconductor head their columns: UMAP_1, UMAP-1, X_umap1, UMAP.1, PC1.
COORDINATE = re.compile(r"(?:x[-_. ])?(umap|pca?|t-?sne|harmony)[-_. ]?(\d+|[xy])", re.IGNORECASE)
KEYS = {"umap": "X_umap", "pc": "X_pca", "pca": "X_pca", "tsne": "X_tsne", "harmony": "X_harmony"}


def coordinate_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    """For each embedding that a table holds as two or more columns, its key and those columns in order."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for name in table:
        if parts := COORDINATE.fullmatch(str(name)):
            axis = int(parts[2]) if parts[2].isdigit() else 1 + (parts[2].lower() == "y")
            found[KEYS[parts[1].lower().replace("-", "")]].setdefault(axis, name)
    return {key: [axes[axis] for axis in sorted(axes)] for key, axes in found.items() if len(axes) > 1}


def given_embeddings(obs: pd.DataFrame, obsm: Mapping[str, Any], warn: Callable[[str], None]) -> dict[str, Any]:
    """All of `obsm`, with embeddings as arrays. Those under R's names, or in `obs`, get scanpy's keys as well."""
    entries = writable_entries(obsm, obs.index, warn)
    for key, entry in list(entries.items()):
        usual = KEYS.get(key.casefold().removeprefix("x_"))
        if (usual or key.startswith("X_")) and (points := as_points(entry)) is not None:
            entries[key] = points
            entries.setdefault(usual or key, points)
    for key, columns in coordinate_columns(obs).items():
        if (points := as_points(obs[columns])) is not None and points.shape[1] == len(columns):
            entries.setdefault(key, points)
    return entries


def set_aside_broken(obsm: dict[str, Any], warn: Callable[[str], None]) -> None:
    """An `X_pca` or `X_umap` that does not place every cell makes way for a new one."""
    for key in ("X_pca", "X_umap"):
        if key in obsm:
            points = as_points(obsm[key])
            if points is None or points.shape[1] < 2 or not np.isfinite(points).all() or not np.ptp(points, 0).any():
                warn(f"Your {key} does not place every cell, so a new one was computed. Yours is now {key}_input.")
                obsm[f"{key}_input"] = obsm.pop(key)
