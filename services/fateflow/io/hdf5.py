"""Opening the HDF5 files that users bring."""

import io
import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py

from fateflow.errors import FateflowError, InputError
from fateflow.io.paths import require_regular_file

HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
HEAP_ENTRY = struct.Struct("<H6xQ")  # Its number and size. The header of a heap has its size in the same place.


@contextmanager
def open_hdf5(path: Path, kind: str, name: str | None = None) -> Iterator[h5py.File]:
    """Open an HDF5 file of some `kind` ("h5ad", "loom"). A failure to read it, in the block too, is an InputError.

    `name` is what the user calls the file, where that is not its path.
    """
    name = name or str(path)
    with checked_hdf5(path, kind, name) as file, reading(kind, name):
        yield file


@contextmanager
def checked_hdf5(path: Path, kind: str, name: str) -> Iterator[h5py.File]:
    """As `open_hdf5`, but what the block raises passes unchanged."""
    require_regular_file(path, name)
    with ExitStack() as opened:
        with reading(kind, name):
            disk = opened.enter_context(_HeapChecker(io.FileIO(path)))
            file = opened.enter_context(h5py.File(disk, "r"))
            _require_self_contained(file, name)
        yield file


class _HeapChecker(io.BufferedReader):
    """HDF5 keeps text in "global heaps", and loops for ever, beyond any signal, on one with an entry of size zero."""

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer)
        if bytes(memoryview(buffer)[: len(HEAP_SIGNATURE)]) == HEAP_SIGNATURE and count >= HEAP_ENTRY.size:
            size, place = HEAP_ENTRY.unpack_from(buffer)[1], HEAP_ENTRY.size
            if start + size > os.fstat(self.fileno()).st_size:
                raise OSError("a block of text runs past the end")
            heap = os.pread(self.fileno(), size, start)
            while place + HEAP_ENTRY.size <= size:
                number, length = HEAP_ENTRY.unpack_from(heap, place)
                step = HEAP_ENTRY.size + -(-length // 8) * 8 if number else length  # Entry 0 is the free space.
                place += step
                if not step or place > size:
                    raise OSError("a block of text is corrupt")
        return count


@contextmanager
def reading(kind: str, name: str) -> Iterator[None]:
    """Whatever h5py, zarr or anndata raise at a damaged file, which is of no one type, becomes an InputError."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Of old encodings and repeated names, which we accept.
            yield
    except (FateflowError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{name} cannot be read as {kind} ({error}). It is truncated, damaged or in another format: "
            "copy or export it again."
        ) from None


def _require_self_contained(file: h5py.File, name: str) -> None:
    """HDF5 can point at any other file. A server must not read those, and no digest covers them."""
    links: list[tuple[bytes, int]] = [(b"/", h5py.h5l.TYPE_HARD)]
    file.id.links.visit(lambda key, link: links.append((key, link.type)), info=True)  # It follows only hard links.
    for key, kind in links:
        if kind != h5py.h5l.TYPE_SOFT and (kind != h5py.h5l.TYPE_HARD or _points_outside(file[key])):
            raise InputError(
                f"{name}: {key.decode(errors='replace')!r} points to data outside the file. "
                "Save a copy that holds all its data, with no external links or virtual datasets."
            )


def _points_outside(item: h5py.HLObject) -> bool:
    if isinstance(item, h5py.Dataset) and (item.is_virtual or item.external):
        return True
    # anndata follows a reference to an old file's categories. One to an object with no name would escape the check.
    references = (item.attrs[key] for key in item.attrs if item.attrs.get_id(key).get_type() == h5py.h5t.STD_REF_OBJ)
    return any(isinstance(each, h5py.Reference) and each and item.file[each].name is None for each in references)
