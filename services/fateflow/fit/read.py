"""Reading the h5ad of a fit."""

from pathlib import Path
from types import SimpleNamespace

import h5py
from anndata.io import read_elem, sparse_dataset

from fateflow.core.dataset import Dataset, checked_dataset
from fateflow.io.hdf5 import open_hdf5


def read_dataset(path: Path, name: str, batch_key: str | None) -> Dataset:
    with open_hdf5(path, "h5ad", name) as file:
        parts = {key: read_elem(file[key]) if key in file else {} for key in ("obs", "var", "obsm", "varm", "uns")}
        layers = {
            key: stored if isinstance(stored, h5py.Dataset) else sparse_dataset(stored)
            for key, stored in file.get("layers", {}).items()
        }
        return checked_dataset(SimpleNamespace(layers=layers, **parts), name, batch_key)
