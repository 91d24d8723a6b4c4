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

MOST_GZIP_COMPRESSION = 1032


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
        rows, columns, entries, *_ = scipy.io.mminfo(file)  # The header alone, which decides what is allocated.
    if (rows, columns) != shape:
        raise InputError(
            f"{name} is {rows:,} x {columns:,}, but the lists of barcodes and genes beside it "
            f"make {shape[0]:,} x {shape[1]:,}. A file is truncated or from another run: copy the folder again."
        )
    with _reading(path, name) as file:
        if entries > path.stat().st_size * (MOST_GZIP_COMPRESSION if name.endswith(".gz") else 1):
            raise ValueError(f"it declares {entries:,} entries, and is too small to hold them")
        return sparse.coo_matrix(scipy.io.mmread(file))


@contextmanager
def _reading(path: Path, name: str) -> Iterator[Any]:
    try:
        # Not closed by hand: scipy's reader seeks in it when it is collected, and aborts if it cannot.
        yield gzip.open(path) if name.endswith(".gz") else path  # noqa: SIM115
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise InputError(
            f"{name} cannot be read ({str(error).strip()}). It is empty, truncated or damaged: copy it again."
        ) from None
