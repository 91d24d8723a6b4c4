"""Reading h5ad files: only the parts that are needed, since an analysed file can hold many dense matrices."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem

from fateflow.core.genes import with_ids_and_symbols
from fateflow.core.matrices import as_raw_counts
from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.qc.layers import choose_layers, whole_counts
from fateflow.settings.prepare import PrepareSettings


def read_h5ad(path: Path, settings: PrepareSettings) -> AnnData:
    """X is read only if fateflow's cell calling wrote it. In any other file it may be normalised, or one layer."""
    with open_hdf5(path, "h5ad") as file:
        obs, obsm = read_cells(file, path)
        stored = dict(file.get("layers", {})) | ({"X": file["X"]} if "X" in file else {})
        layers = {
            layer: whole_counts(read_elem(stored[key]), key, str(path), settings)
            for layer, key in choose_layers(stored, settings, str(path)).items()
        }
        counts = AnnData(obs=obs, var=with_ids_and_symbols(read_elem(file["var"])), obsm=obsm, layers=layers)
        if "uns/cell_calling" in file:
            counts.uns["cell_calling"] = True
            if "X" in file:
                counts.X = as_raw_counts(read_elem(file["X"]), "X", str(path))
        return counts


def read_cells(file: h5py.File, path: Path) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """The table of cells, and those of their embeddings that are plain arrays."""
    if isinstance(file["obs"], h5py.Dataset):
        raise InputError(f"{path} is in the format of anndata before 0.7. Read it with anndata, and write it again.")
    arrays = {key: array for key, array in file.get("obsm", {}).items() if isinstance(array, h5py.Dataset)}
    obsm = {key: array[()] for key, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "fiu"}
    return read_elem(file["obs"]).rename_axis(None), obsm
