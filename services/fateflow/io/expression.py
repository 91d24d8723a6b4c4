"""Expression from an h5ad. Only the one matrix is loaded."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem
from scipy import sparse

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.landscape.source import Source
from fateflow.settings.uncertainty import UncertaintySettings

ROWS_PER_BLOCK = 2048


def read_h5ad(path: Path, name: str, settings: UncertaintySettings) -> Source:
    with open_hdf5(path, "h5ad", name) as file:
        if not isinstance(file.get("obs"), h5py.Group) or "var" not in file:
            raise InputError(f"{name} is not an h5ad of anndata 0.7 or later. Read it and write it again with anndata.")
        obs, genes = read_elem(file["obs"]), read_elem(file["var"]).index.astype(str)
        values = _read_matrix(file[_matrix_key(file, name, settings)])
        embedding = read_embedding(file, settings.embedding)
    obs.index = obs.index.astype(str)
    if not np.isfinite([values.data.min(initial=0), values.data.max(initial=0)]).all():
        entry = np.isfinite(values.data).argmin()
        cell, gene = obs.index[np.searchsorted(values.indptr, entry, "right") - 1], genes[values.indices[entry]]
        raise InputError(f"{name}: the cell '{cell}' has no value for '{gene}'. Fill it in, or drop the cell or gene.")
    return Source(name, values, pd.Index(genes), obs, embedding=embedding)


def read_embedding(file: h5py.File, key: str | None) -> np.ndarray | None:
    found = [name for name in (key, f"X_{key}") if key and name in file.get("obsm", ())]
    return np.asarray(read_elem(file["obsm"][found[0]]), float)[:, :2] if found else None


def _matrix_key(file: h5py.File, name: str, settings: UncertaintySettings) -> str:
    keys = {layer: f"layers/{layer}" for layer in file.get("layers", ())} | ({"X": "X"} if "X" in file else {})
    wanted = settings.layer or ("counts" if settings.droplet and "counts" in keys else "X")
    if wanted not in keys:
        raise InputError(f"{name} has no matrix '{wanted}' (found: {listing(keys, 20)}). Name one with --layer.")
    return keys[wanted]


def _read_matrix(stored: Any) -> sparse.csr_matrix:
    if isinstance(stored, h5py.Dataset) and len(stored):  # Dense, and perhaps far larger than its values.
        starts = range(0, len(stored), ROWS_PER_BLOCK)
        kind = np.promote_types(stored.dtype, np.float32)
        return sparse.vstack([sparse.csr_matrix(stored[at : at + ROWS_PER_BLOCK].astype(kind)) for at in starts], "csr")
    values = sparse.csr_matrix(read_elem(stored))
    values.sum_duplicates()
    values.eliminate_zeros()
    return values
