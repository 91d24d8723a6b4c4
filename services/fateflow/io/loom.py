"""Reading loom files, as velocyto, kb-python and anndata write them: dense genes x cells matrices in HDF5."""

import html
from pathlib import Path

import h5py
import pandas as pd
from anndata import AnnData
from scipy import sparse

from fateflow.core.genes import ID_COLUMNS, SYMBOL_COLUMNS, with_ids_and_symbols
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.qc.layers import choose_layers, whole_counts
from fateflow.settings.prepare import PrepareSettings

CELL_ATTRIBUTES = ("cellid", "obs_names", "barcode", "cell_id")
GENE_ATTRIBUTES = ("var_names", *SYMBOL_COLUMNS, *ID_COLUMNS, "target_name")
CELLS_PER_READ = 512  # A multiple of loompy's chunk of 64, so that no chunk is unpacked twice.


def read_loom(path: Path, settings: PrepareSettings) -> AnnData:
    with open_hdf5(path, "loom") as file:
        stored = dict(file.get("layers", {})) | {"X": file["matrix"]}
        chosen = choose_layers(stored, settings, str(path))
        obs = _read_attributes(file["col_attrs"], CELL_ATTRIBUTES, path)
        var = _read_attributes(file["row_attrs"], GENE_ATTRIBUTES, path)
        layers = {
            layer: whole_counts(_read_sparse(stored[key]), key, str(path), settings) for layer, key in chosen.items()
        }
        return AnnData(obs=obs, var=with_ids_and_symbols(var), layers=layers)


def _read_attributes(group: h5py.Group, index_names: tuple[str, ...], path: Path) -> pd.DataFrame:
    columns = {}
    for name, values in group.items():
        if values.ndim == 1 and h5py.check_string_dtype(values.dtype):
            columns[name] = [html.unescape(text) for text in values.asstr("utf-8")[()]]  # Loom escapes non-ASCII.
        elif values.ndim == 1:
            columns[name] = values[()]
    index = next((name for wanted in index_names for name in columns if name.casefold() == wanted), None)
    if index is None:
        raise InputError(
            f"{path} has no names in {group.name} (found: {listing(columns)}). Call one of them {listing(index_names)}."
        )
    names = pd.Index(columns.pop(index)).astype(str)
    return pd.DataFrame(columns, index=names)


def _read_sparse(matrix: h5py.Dataset) -> sparse.csr_matrix:
    starts = range(0, max(matrix.shape[1], 1), CELLS_PER_READ)
    return sparse.vstack([sparse.csr_matrix(matrix[:, i : i + CELLS_PER_READ].T) for i in starts], format="csr")
