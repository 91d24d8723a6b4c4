"""Writing HDF5 and h5ad files, so that a full disk is one plain error."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata
import h5py
from anndata.io import write_elem

from fateflow.errors import StorageError

LARGEST_METADATA_BYTES = 2**16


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
    for name in ("obsm", "varm", "obsp", "varp", "layers", "uns"):  # anndata 0.13 lists X among the layers, as None.
        parts[name] = {key: value for key, value in getattr(adata, name).items() if key is not None}
    with writing_hdf5(path) as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        for name, part in parts.items():
            if part is not None:
                write_elem(file, name, part, dataset_kwargs=compression)
