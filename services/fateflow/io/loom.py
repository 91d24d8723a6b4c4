"""Reading loom files, as velocyto, kb-python and anndata write them: dense genes x cells matrices in HDF5."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd

from fateflow.core.genes import ID_COLUMNS, SYMBOL_COLUMNS
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.elements import StoredMatrix, require_stored
from fateflow.io.hdf5 import checked_hdf5, reading

CELL_ATTRIBUTES = ("cellid", "obs_names", "barcode", "cell_id")
GENE_ATTRIBUTES = ("var_names", *SYMBOL_COLUMNS, *ID_COLUMNS, "target_name")


@contextmanager
def open_loom(path: Path, name: str) -> Iterator[SimpleNamespace]:
    """Yields the attributes of an AnnData. The matrices stay in the file."""
    guard = partial(reading, "loom", name)
    with checked_hdf5(path, "loom", name) as file:
        with guard():
            obs, obsm = _read_attributes(file["col_attrs"], CELL_ATTRIBUTES, name)
            var, _ = _read_attributes(file["row_attrs"], GENE_ATTRIBUTES, name)
            stored = partial(StoredMatrix, shape=(len(obs), len(var)), reading=guard, transposed=True)
            layers = {key: stored(node) for key, node in file.get("layers", {}).items()}
            loom = SimpleNamespace(
                X=stored(file["matrix"]), layers=layers, obs=obs, var=var, obsm=obsm, varm={}, uns={}
            )
        yield loom


def _read_attributes(
    group: h5py.Group, index_names: tuple[str, ...], name: str
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """The table of those with one value a row, and the arrays of numbers."""
    require_stored(group)
    columns, arrays = {}, {}
    for key, values in group.items():
        if values.ndim == 1 and h5py.check_string_dtype(values.dtype):
            columns[key] = [html.unescape(text) for text in values.asstr("utf-8")[()]]  # Loom escapes non-ASCII.
        elif values.ndim == 1 and not values.dtype.names:
            columns[key] = values[()]
        elif values.dtype.kind in "fiu":
            arrays[key] = values[()]
    index = next((key for wanted in index_names for key in columns if key.casefold() == wanted), None)
    if index is None:
        raise InputError(
            f"{name} has no names in {group.name} (found: {listing(columns)}). Call one of them {listing(index_names)}."
        )
    names = pd.Index(columns.pop(index)).astype(str)
    if any(array.shape[:1] != names.shape for array in arrays.values()):
        raise ValueError(f"the attributes in {group.name} differ in length")
    return pd.DataFrame(columns, index=names), arrays
