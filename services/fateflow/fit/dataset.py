"""Reading and checking the h5ad of a fit. Nothing here is slow to import, so bad input is refused at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem, sparse_dataset

from fateflow.core.columns import as_labels, require_column
from fateflow.core.compact import CompactRows
from fateflow.core.counts import LAYERS, Counts, chunks
from fateflow.core.limits import MIN_CELLS
from fateflow.errors import InputError
from fateflow.io.h5ad import as_raw_counts, open_hdf5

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


def read_dataset(path: Path, name: str, batch_key: str | None) -> Dataset:
    with open_hdf5(path, "h5ad", name) as file:
        if not isinstance(file.get("obs"), h5py.Group) or "var" not in file:
            raise InputError(
                f"{name} is not an h5ad of anndata 0.7 or later. 'fateflow prepare' reads other formats and writes one."
            )
        _require_layers(list(file.get("layers", ())), name)
        obs, var = read_elem(file["obs"]), read_elem(file["var"])
        unspliced, spliced = (_read_counts(file["layers"][layer], layer, name) for layer in LAYERS)
        obsm = read_elem(file["obsm"]) if "obsm" in file else {}
        colours = {key: read_elem(file["uns"][key]) for key in file.get("uns", ()) if key.endswith("_colors")}
        ambient = [read_elem(file[key]) if (key := f"varm/ambient_{layer}") in file else None for layer in LAYERS]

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


def _read_counts(stored: h5py.Group | h5py.Dataset, layer: str, name: str) -> CompactRows:
    """A few cells at a time, unless the file holds them gene by gene."""
    rows: Any = stored
    if isinstance(stored, h5py.Group):
        rows = (
            sparse_dataset(stored) if stored.attrs.get("encoding-type") == "csr_matrix" else read_elem(stored).tocsr()
        )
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
