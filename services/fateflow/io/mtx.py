"""Matrix Market files and the lists of barcodes and genes beside them, plain or gzipped."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import scipy.io
from scipy import sparse

from fateflow.errors import InputError


def find_file(folder: Path, *names: str) -> Path | None:
    """The first of `names` that `folder` holds, plain or gzipped."""
    candidates = (folder / f"{name}{ending}" for name in names for ending in ("", ".gz"))
    return next((path for path in candidates if path.is_file()), None)


def require_file(folder: Path, *names: str) -> Path:
    path = find_file(folder, *names)
    if path is None:
        raise InputError(f"{folder} has no {names[0]} or {names[0]}.gz. Give the whole folder, as it was written.")
    return path


def read_labels(path: Path, name: str | None = None) -> pd.DataFrame:
    """A list of barcodes or genes: tab-separated text with no header. `name` is what the user calls the file."""
    with _reading(path, name or str(path)) as file:
        return pd.read_csv(file, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE)


def read_mtx(path: Path, shape: tuple[int, int], name: str | None = None) -> sparse.coo_matrix:
    """Read a matrix, whose lists of labels have the lengths `shape`."""
    name = name or str(path)
    with _reading(path, name) as file:
        matrix = sparse.coo_matrix(scipy.io.mmread(file))
    if matrix.shape != shape:
        raise InputError(
            f"{name} is {matrix.shape[0]:,} x {matrix.shape[1]:,}, but the lists of barcodes and genes beside it "
            f"make {shape[0]:,} x {shape[1]:,}. A file is truncated or from another run: copy the folder again."
        )
    return matrix


@contextmanager
def _reading(path: Path, name: str) -> Iterator[Any]:
    try:
        # Not closed by hand: scipy's reader seeks in it when it is collected, and aborts if it cannot.
        yield gzip.open(path) if name.endswith(".gz") else path  # noqa: SIM115
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise InputError(
            f"{name} cannot be read ({str(error).strip()}). It is empty, truncated or damaged: copy it again."
        ) from None
