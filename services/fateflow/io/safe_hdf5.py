"""Writing HDF5 and h5ad files, so that a full disk is one plain error."""

import io
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
from anndata.io import write_elem
from scipy import sparse

from fateflow.core.matrices import layers_of
from fateflow.core.packed import PackedCounts, in_order, unpacked
from fateflow.errors import StorageError

LARGEST_METADATA_BYTES = 2**16
VALUES_PER_STORED_CHUNK = 2**18


class _Disk(io.FileIO):
    """HDF5 crashes the process once one of its writes has failed, so it is never told.

    After a failure the small writes stay in memory, since HDF5 reads its own indexes back. The bulk data are dropped.
    """

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
        self.failure: OSError | None = None
        self._unwritten: dict[int, bytes] = {}

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        if self.failure and len(data) <= LARGEST_METADATA_BYTES:
            self._unwritten.pop(start, None)  # So that they stay in the order of writing.
            self._unwritten[start] = bytes(data)
        self.seek(start + len(data))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer)
        view[:] = os.pread(self.fileno(), len(view), start).ljust(len(view), b"\0")
        for place, data in self._unwritten.items():
            first, last = max(start, place), min(start + len(view), place + len(data))
            if first < last:
                view[first - start : last - start] = data[first - place : last - place]
        self.seek(start + len(view))
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
        return size or 0


@contextmanager
def writing_hdf5(path: Path, mode: str = "w") -> Iterator[h5py.File]:
    """`h5py.File` in the mode "w" or "r+". If the disk fills, the block ends with a StorageError."""
    with _Disk(path, "w+" if mode == "w" else mode) as disk:
        try:
            with h5py.File(disk, mode) as file, anndata.settings.override(allow_write_nullable_strings=True):
                yield file
        finally:
            if disk.failure:
                raise StorageError(f"Cannot write {path.name}: {disk.failure.strerror}.") from None


def write_h5ad(adata: anndata.AnnData, path: Path, **compression: Any) -> None:
    """As `adata.write_h5ad`, which takes only a path, and so cannot be guarded."""
    adata.strings_to_categoricals()
    parts = {"X": adata.X, "raw": adata.raw, "obs": adata.obs, "var": adata.var}
    for name in ("obsm", "varm", "obsp", "varp", "uns"):
        parts[name] = dict(getattr(adata, name))
    layers = {name: adata.layers[name] for name in layers_of(adata)}
    with writing_hdf5(path) as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(file, "layers", {})
        for group, entries in ((file, parts), (file["layers"], layers)):
            for name, part in entries.items():
                if isinstance(part, PackedCounts):
                    write_rows(group, name, map(in_order, unpacked(part)), part.shape, np.int32)
                elif part is not None:
                    write_elem(group, name, part, dataset_kwargs=compression)


def write_rows(
    parent: h5py.Group, name: str, chunks: Iterable[sparse.csr_matrix], shape: tuple[int, int], kind: type[np.integer]
) -> None:
    """anndata's CSR matrix, from a few rows of int32 at a time. It is stored as `kind`, if that holds every count."""
    group = parent.create_group(name)
    lengths: list[np.ndarray] = [np.zeros(1, np.int64)]
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape})
    growing = {"maxshape": (None,), "chunks": (min(VALUES_PER_STORED_CHUNK, math.prod(shape)),)}
    data, indices = (
        group.create_dataset(part, (0,), own, **growing) for part, own in (("data", kind), ("indices", "i4"))
    )
    for chunk in chunks:
        if chunk.data.max(initial=0) > np.iinfo(data.dtype).max:
            del group["data"]
            narrow, data = data, group.create_dataset("data", data.shape, "i4", **growing)
            for start in range(0, len(narrow), VALUES_PER_STORED_CHUNK):
                span = slice(start, start + VALUES_PER_STORED_CHUNK)
                data[span] = narrow[span].astype(data.dtype)
        for stored, values in ((data, chunk.data), (indices, chunk.indices)):
            stored.resize((len(stored) + chunk.nnz,))
            stored[len(stored) - chunk.nnz :] = values.astype(stored.dtype, copy=False)
        lengths.append(np.diff(chunk.indptr))
    # scipy cannot slice a matrix whose two kinds of index differ in type.
    group["indptr"] = np.concatenate(lengths).cumsum().astype(np.int32 if len(data) < 2**31 else np.int64)
