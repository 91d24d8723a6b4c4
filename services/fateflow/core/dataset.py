"""Checking the cells that a fit is given. Nothing here is slow to import, so bad input is refused at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.columns import as_labels, require_column
from fateflow.core.compact import CompactRows
from fateflow.core.counts import LAYERS, Counts, chunks
from fateflow.core.limits import MIN_CELLS
from fateflow.core.matrices import as_raw_counts
from fateflow.errors import InputError

MAX_BATCHES = 500  # Each has an ambient level for every gene.
# Of the mean over genes. A gene that no empty droplet happened to show is rare there, not absent.
LEAST_AMBIENT_SHARE = 0.02


@dataclass(frozen=True)
class Dataset:
    name: str  # What the user calls the file.
    obs: pd.DataFrame
    var: pd.DataFrame
    obsm: dict[str, Any]
    colours: dict[str, Any]  # scanpy's `<column>_colors`, from `uns`
    batch_key: str | None
    batch_names: list[str]
    counts: Counts


def checked_dataset(parts: Any, name: str, batch_key: str | None) -> Dataset:
    """`parts` is an AnnData, or has its attributes, with layers that give a few rows at a time."""
    _require_layers([layer for layer in parts.layers if layer], name)
    obs, var, obsm = parts.obs, parts.var, dict(parts.obsm)
    unspliced, spliced = (_compact_counts(parts.layers[layer], layer, name) for layer in LAYERS)
    colours = {key: value for key, value in parts.uns.items() if key.endswith("_colors")}
    ambient = [parts.varm.get(f"ambient_{layer}") for layer in LAYERS]
    if len(obs) < MIN_CELLS:
        raise InputError(f"{name} has too few cells to fit: {len(obs)}, where at least {MIN_CELLS} are needed.")
    if not any((unspliced[cells] != spliced[cells]).nnz for cells in chunks(len(obs))):
        raise InputError(f"{name}: the layers 'spliced' and 'unspliced' are the same. One is a copy: count them again.")
    batch_key = chosen_column(obs, batch_key, "sample")
    batches = pd.Categorical(["all"] * len(obs))
    if batch_key:
        batches = as_labels(require_column(obs, batch_key, "--batch-key", name))
        require_few_labels(batches, MAX_BATCHES, batch_key, "--batch-key", name)
        if batches.isna().any():
            raise InputError(f"{name}: {batches.isna().sum()} cells have no '{batch_key}'. Fill it in, or drop them.")
    names = list(batches.categories)
    counts = Counts(unspliced, spliced, batches.codes.astype(np.int64), _empty_droplets(ambient, names, len(var)))
    return Dataset(name, obs, var, obsm, colours, batch_key, names, counts)


def chosen_column(obs: pd.DataFrame, key: str | None, usual: str) -> str | None:
    """The column that an option names, or else the usual one if it is there. 'none' asks for no column."""
    if key:
        return None if key == "none" and key not in obs else key
    return usual if usual in obs else None


def require_few_labels(labels: pd.Categorical, most: int, key: str, option: str, name: str) -> None:
    if len(labels.categories) > min(most, len(labels) // 2):
        raise InputError(
            f"{name}: the column '{key}' has {len(labels.categories):,} different values among {len(labels):,} cells, "
            f"and the fit takes at most {min(most, len(labels) // 2)}. Give {option} another, or 'none'."
        )


def _require_layers(found: list[str], name: str) -> None:
    if missing := [f"'{layer}'" for layer in sorted(LAYERS) if layer not in found]:
        raise InputError(
            f"{name} has no {' or '.join(missing)} layer (found: {', '.join(found) or 'none'}). Velocity needs "
            "intronic counts: start from FASTQ, or name your layers to 'fateflow prepare'."
        )


def _compact_counts(rows: Any, layer: str, name: str) -> CompactRows:
    rows = rows.tocsr() if sparse.issparse(rows) else rows
    spans = chunks(rows.shape[0]) or [slice(0, 0)]
    counts = CompactRows((as_raw_counts(rows[cells], layer, name) for cells in spans), rows.shape[1])
    if not counts.nnz:
        raise InputError(f"{name}: the layer '{layer}' holds no counts. Velocity needs both: count with introns.")
    return counts


def _empty_droplets(tables: list[Any], batches: list[str], genes: int) -> np.ndarray:
    """(batches, 2, genes) from the genes x samples tables that `prepare` writes. NaN where there is no measurement."""
    profiles = np.full((len(batches), len(LAYERS), genes), np.nan, np.float32)
    for layer, table in enumerate(tables):
        if isinstance(table, pd.DataFrame):
            for batch, profile in enumerate(table.reindex(columns=batches).to_numpy(float).T):
                if np.isfinite(profile).all() and profile.min() >= 0 and profile.any():
                    profiles[batch, layer] = profile + LEAST_AMBIENT_SHARE * profile.mean()
    return profiles
