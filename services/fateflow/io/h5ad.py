"""Reading named parts of an AnnData from an h5ad of any age or maker, a zarr store, or the RNA of an h5mu."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata.io import read_elem

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.containers import is_zarr
from fateflow.io.elements import StoredMatrix, is_array, is_sparse, is_table, read_names, read_table, require_stored
from fateflow.io.hdf5 import checked_hdf5, reading

RNA_MODALITIES = ("rna", "gex", "gene_expression", "gene expression")


@contextmanager
def open_anndata(path: Path, name: str | None = None) -> Iterator["StoredAnnData"]:
    """The content decides the format, and not the suffix. `name` is what the user calls the file, if not its path."""
    name = name or str(path)
    if is_zarr(path):
        import zarr

        with reading("a zarr store", name):
            stored = StoredAnnData(zarr.open_group(path, mode="r"), "a zarr store", name)
        yield stored
    else:
        kind = "h5mu" if name.lower().endswith(".h5mu") else "h5ad"
        with checked_hdf5(path, kind, name) as file:
            with reading(kind, name):
                stored = StoredAnnData(file, kind, name)
            yield stored


class StoredAnnData:
    """The attributes of an AnnData, each read and checked when it is asked for. Damage is an InputError.

    `X` and the `layers` stay in the file, as `StoredMatrix`. A key such as "uns/fit/seed" works with `in` and `read`.
    """

    def __init__(self, root: Any, kind: str, name: str) -> None:
        self.name, self._kind = name, kind
        self._all_modalities: Any = root if "mod" in root else None
        self._root = _rna_modality(root["mod"], name) if "mod" in root else root
        if "obs" not in self._root or "var" not in self._root:
            raise InputError(f"{name} is not {'an h5ad' if kind == 'h5ad' else 'an AnnData'}: {_other_format(root)}")

    def __contains__(self, key: str) -> bool:
        with self._reading():
            return key in self._root

    def read(self, key: str) -> Any:
        with self._reading():
            return self._element(self._root[key])

    def keys(self, group: str) -> list[str]:
        with self._reading():
            node = self._root.get(group, ())
            return list(node.dtype.names or () if is_array(node) else node)

    @cached_property
    def obs_names(self) -> pd.Index:
        with self._reading():
            return read_names(self._root["obs"])

    @cached_property
    def var_names(self) -> pd.Index:
        with self._reading():
            return read_names(self._root["var"])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.obs_names), len(self.var_names)

    @cached_property
    def obs(self) -> pd.DataFrame:
        """In an h5mu, it has the columns that all modalities share too."""
        obs = self._table(self._root["obs"], self.obs_names)
        if (rows := self._shared_rows) is not None:
            shared = self._table(self._all_modalities["obs"]).iloc[rows]
            obs = obs.assign(**{key: shared[key].array for key in shared if key not in obs and ":" not in key})
        return obs

    @cached_property
    def var(self) -> pd.DataFrame:
        return self._table(self._root["var"], self.var_names)

    @property
    def X(self) -> StoredMatrix | None:
        with self._reading():
            node = self._root.get("X")
            return None if node is None or node.attrs.get("encoding-type") == "null" else self._matrix(node, self.shape)

    @property
    def layers(self) -> Mapping[str, StoredMatrix]:
        return self._entries(self.keys("layers"), lambda key: self._matrix(self._root["layers"][key], self.shape))

    def raw(self) -> tuple[StoredMatrix, pd.DataFrame] | None:
        """The matrix of `raw`, and its genes."""
        prefix = next((prefix for prefix in ("raw/", "raw.") if f"{prefix}X" in self), None)
        if prefix is None:
            return None
        with self._reading():
            var = self._table(self._root[f"{prefix}var"])
            return self._matrix(self._root[f"{prefix}X"], (self.shape[0], len(var))), var

    @property
    def obsm(self) -> Mapping[str, Any]:
        own, shared = self.keys("obsm"), []
        if (rows := self._shared_rows) is not None:
            with self._reading():
                group = self._all_modalities.get("obsm", {})
                shared = [key for key in group if key.startswith("X_") and key not in own and is_array(group[key])]

        def entry(key: str) -> Any:
            return self._aligned("obsm", key, self.obs_names) if key in own else self._element(group[key])[rows]

        return self._entries(own + shared, entry)

    @property
    def varm(self) -> Mapping[str, Any]:
        return self._entries(self.keys("varm"), lambda key: self._aligned("varm", key, self.var_names))

    @property
    def obsp(self) -> Mapping[str, Any]:
        square = (self.shape[0],) * 2
        return self._entries(self.keys("obsp"), lambda key: self._matrix(self._root["obsp"][key], square)[:])

    @property
    def uns(self) -> Mapping[str, Any]:
        return self._entries(self.keys("uns"), lambda key: self.read(f"uns/{key}"))

    def _reading(self) -> AbstractContextManager[None]:
        return reading(self._kind, self.name)

    def _entries(self, keys: list[str], read: Callable[[str], Any]) -> Mapping[str, Any]:
        return _LazyEntries(keys, read, self._reading)

    def _matrix(self, node: Any, shape: Any) -> StoredMatrix:
        return StoredMatrix(node, shape, self._reading)

    def _table(self, node: Any, names: pd.Index | None = None) -> pd.DataFrame:
        with self._reading():
            return read_table(node, read_names(node) if names is None else names, self._root.get("uns", {}))

    def _element(self, node: Any) -> Any:
        require_stored(node)
        return self._matrix(node, None)[:] if is_sparse(node) else read_elem(node)

    def _aligned(self, group: str, key: str, names: pd.Index) -> Any:
        parent = self._root[group]
        if is_array(parent):  # anndata before 0.7 kept all entries as the fields of one array.
            require_stored(parent)
            entry = parent[:][key]
        else:
            entry = self._table(node) if not is_array(node := parent[key]) and is_table(node) else self._element(node)
        if (rows := entry.shape[0]) != len(names):
            raise ValueError(f"{group}/{key} has {rows:,} rows for {len(names):,} names")
        return entry.set_axis(names) if isinstance(entry, pd.DataFrame) else entry

    @cached_property
    def _shared_rows(self) -> np.ndarray | None:
        """In an h5mu, where each cell is among those of all modalities."""
        with self._reading():
            if self._all_modalities is None or "obs" not in self._all_modalities:
                return None
            names = read_names(self._all_modalities["obs"])
        if names.equals(self.obs_names):
            return np.arange(len(names))
        return names.get_indexer(self.obs_names) if names.is_unique and self.obs_names.isin(names).all() else None


class _LazyEntries(Mapping[str, Any]):
    def __init__(
        self, keys: list[str], read: Callable[[str], Any], reading: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._keys, self._read, self._reading = keys, read, reading

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        with self._reading():
            return self._read(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def _rna_modality(modalities: Any, name: str) -> Any:
    keys = list(modalities)
    with_introns = [key for key in keys if "layers/unspliced" in modalities[key]]
    for found in (with_introns, [key for key in keys if key.casefold() in RNA_MODALITIES], keys):
        if len(found) == 1:
            return modalities[found[0]]
    raise InputError(
        f"{name} is a MuData file, and it is not plain which of {listing(keys)} is the RNA. "
        "Save that one as an h5ad: mudata.read(FILE)[MODALITY].write_h5ad(OUT)."
    )


def _other_format(root: Any) -> str:
    if "col_attrs" in root:
        return "it is a loom. 'fateflow prepare' reads it, under a name that ends in .loom, and writes an h5ad."
    if "assays" in root:
        return 'it is an h5Seurat. In R, SeuratDisk::Convert(FILE, dest = "h5ad") makes one.'
    if "matrix/barcodes" in root:
        return "it is a matrix of Cell Ranger or Space Ranger. scanpy.read_10x_h5(FILE).write_h5ad(OUT) makes one."
    return f"it has no tables 'obs' and 'var' (found: {listing(root)})."
