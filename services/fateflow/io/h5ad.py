"""Opening the h5ad files that users bring, and telling raw counts from anything else."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from fateflow.errors import InputError
from fateflow.io.paths import require_regular_file


@contextmanager
def open_hdf5(path: Path, kind: str, name: str | None = None) -> Iterator[h5py.File]:
    """Open an HDF5 file of some `kind` ("h5ad", "loom"). A failure to read it, in the block too, is an InputError.

    `name` is what the user calls the file, where that is not its path.
    """
    name = name or str(path)
    require_regular_file(path, name)
    try:
        with h5py.File(path, "r") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # anndata warns of old encodings and repeated names, which we accept.
            _require_self_contained(file, name)
            yield file
    except (OSError, KeyError, RuntimeError) as error:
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


def as_raw_counts(matrix: Any, layer: str, name: str) -> sparse.csr_matrix:
    """Return a layer of the file `name` as int32 CSR with no stored zeros, or refuse it if it holds no raw counts."""
    counts = sparse.csr_matrix(matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix)
    counts.sum_duplicates()
    values = counts.data
    wrong = ~np.isfinite(values) | (values < 0) | (values > np.iinfo(np.int32).max)
    if values.dtype.kind == "f":
        wrong |= values != np.rint(values)
    if wrong.any():
        raise InputError(
            f"{name}: layer '{layer}' does not hold raw counts (it has values such as {values[wrong][0]:.4g}). "
            "It looks normalised or logged. Use the file as it was before preprocessing."
        )
    counts = counts.astype(np.int32, copy=False)
    counts.eliminate_zeros()
    return counts
