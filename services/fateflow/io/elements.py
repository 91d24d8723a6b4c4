"""The matrices and tables inside an h5ad or a zarr store, in every encoding, checked before memory is spent on them.

A node is a group or an array of h5py or of zarr. A `ValueError` says what is damaged.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem
from scipy import sparse

R_MISSING_INTEGER = -(2**31)
# An array can declare any size and store nothing. gzip packs at most 1,032 bytes into one.
MOST_COMPRESSION = 2000
BYTES_TAKEN_ON_TRUST = 2**26


def is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def is_sparse(node: Any) -> bool:
    return not is_array(node) and all(part in node for part in ("data", "indices", "indptr"))


def is_table(node: Any) -> bool:
    return bool(node.dtype.names) if is_array(node) else "_index" in node.attrs or "_index" in node


class StoredMatrix:
    """A matrix that stays in its file. A slice of rows is an array if it is stored dense, and otherwise CSR."""

    def __init__(
        self,
        node: Any,
        shape: tuple[int, int] | None,
        reading: Callable[[], AbstractContextManager[None]],
        *,
        transposed: bool = False,
    ) -> None:
        """`shape` is what the names of its cells and genes make. `reading` turns failures into messages.

        A `transposed` one is stored dense, with a row for each gene.
        """
        self._node, self._reading, self._transposed = node, reading, transposed
        if is_array(node):
            self.format, declared, self.dtype = "dense", node.shape[:: -1 if transposed else 1], node.dtype
        else:
            self.format = _attribute(node, "encoding-type", "h5sparse_format")[:3]
            declared, self.dtype = node.attrs.get("shape", node.attrs.get("h5sparse_shape")), node["data"].dtype
        self.shape = tuple(int(size) for size in declared)
        if shape and self.shape != shape:
            found = " x ".join(f"{size:,}" for size in self.shape)
            raise ValueError(f"{node.name} is {found}, but the names make {shape[0]:,} x {shape[1]:,}")
        if self.format not in ("dense", "csr", "csc") or self.dtype.kind not in "biuf":
            raise ValueError(f"{node.name} is not a matrix of numbers")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        start, stop, _ = rows.indices(len(self))
        with self._reading():
            if self.format == "dense":
                return _native(self._node[:, start:stop].T if self._transposed else self._node[start:stop])
            if self.format == "csr":
                return self._compressed(start, stop, self.shape[1])
            return self._by_row if stop - start == len(self) else self._by_row[start:stop]

    @cached_property
    def _by_row(self) -> sparse.csr_matrix:
        """A matrix that is stored gene by gene has to be read whole."""
        return self._compressed(0, self.shape[1], self.shape[0]).T.tocsr()

    @cached_property
    def _starts(self) -> np.ndarray:
        lines, width = self.shape if self.format == "csr" else self.shape[::-1]
        data, indices, starts = (self._node[part] for part in ("data", "indices", "indptr"))
        require_stored(self._node)
        if starts.shape == (lines + 1,) and data.shape == indices.shape:
            starts = starts[:].astype(np.int64)
            lengths = np.diff(starts)
            if starts[0] == 0 and starts[-1] <= data.shape[0] and ((lengths >= 0) & (lengths <= width)).all():
                return starts
        raise ValueError(f"the indptr of {self._node.name} does not fit its shape and values")

    def _compressed(self, start: int, stop: int, width: int) -> sparse.csr_matrix:
        starts = self._starts[start : stop + 1]
        data, indices = (_native(self._node[part][starts[0] : starts[-1]]) for part in ("data", "indices"))
        if len(indices) and not 0 <= indices.min() <= indices.max() < width:
            raise ValueError(f"the indices of {self._node.name} point outside the matrix")
        return sparse.csr_matrix((data, indices, starts - starts[0]), shape=(stop - start, width))


def require_stored(node: Any) -> None:
    """Refuse a node in which an array declares far more than the file holds of it."""
    if not is_array(node):
        for key in node:
            require_stored(node[key])
    elif (declared := np.prod(node.shape or (), dtype=float) * node.dtype.itemsize) > BYTES_TAKEN_ON_TRUST:
        stored = node.id.get_storage_size() if isinstance(node, h5py.Dataset) else node.nbytes_stored()
        if declared > MOST_COMPRESSION * stored:
            raise ValueError(f"{node.name} declares the shape {node.shape}, but holds next to nothing")


def read_names(node: Any) -> pd.Index:
    """The index of a table, alone."""
    if is_array(node):
        require_stored(node)
        key, names = node.dtype.names[0], _decoded(node[:][node.dtype.names[0]])
    else:
        key = _attribute(node, "_index") or "_index"
        if key not in node:
            raise ValueError(f"{node.name} holds no names")
        require_stored(node[key])
        names = _read_column(node[key], None)
    return pd.Index(np.asarray(names).astype(str), dtype=object, name=None if key in ("_index", "index") else key)


def read_table(node: Any, names: pd.Index, uns: Mapping[str, Any]) -> pd.DataFrame:
    """The table with these `names`. anndata before 0.7 kept records, with their categories in `uns`."""
    require_stored(node)
    if is_array(node):
        records = node[:]
        columns = {
            key: _as_column(_decoded(records[key]), uns.get(f"{key}_categories"))
            for key in records.dtype.names[1:]
            if records[key].ndim == 1
        }
    else:
        index = _attribute(node, "_index") or "_index"
        listed = _decoded(np.atleast_1d(node.attrs.get("column-order", list(node))))
        # SeuratDisk keeps a factor's levels here, without the link to them that anndata looks for.
        levels = node.get("__categories", {})
        columns = {
            key: _read_column(node[key], levels.get(key)) for key in listed if key not in (index, "__categories")
        }
    for key, column in columns.items():
        if len(column) != len(names):
            raise ValueError(f"{node.name}/{key} has {len(column):,} values for {len(names):,} names")
    return pd.DataFrame(columns, index=pd.RangeIndex(len(names))).set_axis(names)


def _read_column(node: Any, levels: Any) -> Any:
    if not is_array(node):
        if "codes" in node:
            return _as_column(node["codes"][:], node["categories"], bool(node.attrs.get("ordered", False)))
        column = read_elem(node)
        return column if column.dtype.kind in "biuf" else column.to_numpy(object, na_value=np.nan)
    values = _decoded(node[:])
    truths: dict[str, int] = (isinstance(node, h5py.Dataset) and h5py.check_enum_dtype(node.dtype)) or {}
    if truths.keys() >= {"TRUE", "NA"}:
        return pd.arrays.BooleanArray(values == truths["TRUE"], values == truths["NA"])  # R's logical, from hdf5r.
    if levels is not None and "categories" not in node.attrs and values.max(initial=0) == len(levels):
        values = values.astype(np.int64) - 1  # Early releases of SeuratDisk kept R's codes, which start at 1.
    return _as_column(values, levels, levels is not None and bool(levels.attrs.get("ordered", False)))


def _as_column(values: np.ndarray, levels: Any, ordered: bool = False) -> Any:
    if levels is not None and values.dtype.kind in "iu":
        listed = np.atleast_1d(levels[...] if is_array(levels) else read_elem(levels))
        merged, categories = pd.factorize(_decoded(listed))  # R allows a level that is missing or repeated.
        if (values >= len(merged)).any():
            raise ValueError(f"a column has more categories than {levels.name} names")
        return pd.Categorical.from_codes(np.append(merged, -1)[values.astype(np.int64).clip(-1)], categories, ordered)
    if values.dtype.kind == "i" and values.dtype.itemsize >= 4 and (missing := values == R_MISSING_INTEGER).any():
        return pd.arrays.IntegerArray(values, missing)
    return values


def _attribute(node: Any, *keys: str) -> str:
    """The first of these attributes, as text. R writes one string as an array of one."""
    return next((str(_decoded(np.atleast_1d(node.attrs[key]))[0]) for key in keys if key in node.attrs), "")


def _decoded(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "biufc":
        return _native(values)
    return np.array([each.decode() if isinstance(each, bytes) else each for each in values.tolist()], object)


def _native(values: np.ndarray) -> np.ndarray:
    """scipy and pandas take neither half precision nor another byte order."""
    kind = values.dtype.newbyteorder("=")
    return values.astype(np.float32 if kind == np.float16 else kind, copy=False)
