"""Reading tables as people and spreadsheets save them."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import pandas as pd

from fateflow.errors import InputError

DELIMITERS = "\t;,"  # Of two that fit equally the first wins, since commas also occur inside values.
HEADER_SEARCH_ROWS = 50

Row = tuple[int, list[str]]  # The line number, and the cells.


def read_sheet(
    path: Path, expected_columns: Iterable[str], *, row_names: bool = False, name: str | None = None
) -> pd.DataFrame:
    """Read a table of text, indexed by each row's line number in the file. Empty cells are "".

    Commas, semicolons or tabs may separate the cells; padding, blank rows and a title above the header are dropped.
    `expected_columns` find the header and get the spelling given here, but none has to be present. A column with
    values and no name is called `column_N`. With `row_names`, the header may lack its first cell, as R writes it.
    `name` is what the user calls the file, where that is not its path.
    """
    expected = {_column_key(name): name for name in expected_columns}
    source = name or str(path)
    text = _read_text(path, source)
    try:
        delimiter, header_line = _find_header(text, expected, source)
        (_, header), *rows = (row for row in _rows(text, delimiter) if row[0] >= header_line)
    except csv.Error as error:
        raise InputError(f"{source} cannot be read as a table ({error}). Save it as CSV UTF-8.") from None
    width = len(header)
    if row_names and all(len(cells) == width + 1 for _, cells in rows) and any(cells[-1] for _, cells in rows):
        header, width = ["", *header], width + 1
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{source}, line {line}: {len(cells)} values under {width} column names. "
                f"Name every column, and put quotes around a value that holds {delimiter!r}."
            )
    table = pd.DataFrame(
        [cells[:width] + [""] * (width - len(cells)) for _, cells in rows],
        index=pd.Index([line for line, _ in rows], name="line", dtype=int),
        columns=[expected.get(_column_key(name), name) or f"column_{i}" for i, name in enumerate(header, start=1)],
        dtype=str,
    )
    table = table.loc[:, [bool(name) or (table.iloc[:, i] != "").any() for i, name in enumerate(header)]]
    for column, count in Counter(table.columns).items():
        if count > 1:
            raise InputError(
                f"{source}, line {header_line}: {count} columns are named '{column}'. Rename or remove one."
            )
    return table


def read_rows(path: Path, name: str, delimiters: str = DELIMITERS) -> list[Row]:
    """The rows of a list that may have no header, split at whichever of `delimiters` splits the most of them."""
    text = _read_text(path, name)
    try:
        readings = [list(_rows(text, delimiter)) for delimiter in delimiters]
    except csv.Error as error:
        raise InputError(f"{name} cannot be read as a table ({error}). Save it as CSV UTF-8.") from None
    return max(readings, key=lambda rows: sum(len(cells) > 1 for _, cells in rows))


@contextmanager
def open_text(path: Path, name: str) -> Iterator[TextIO]:
    """Open the file that the user calls `name`, gzipped if that ends in .gz. A failure to read it is an InputError."""
    try:
        with (gzip.open if name.endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}. Check the file.") from None


def _column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _read_text(path: Path, name: str) -> str:
    with open_text(path, name) as file:
        text = file.read().replace("\N{NO-BREAK SPACE}", " ")  # Pasted from the web, it makes twins of a label.
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{name}, line {line}: a NUL character, which is not text. Save the table as CSV UTF-8.")
    return text


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield reader.line_num, stripped


def _find_header(text: str, expected: Mapping[str, str], name: str) -> tuple[str, int]:
    """The delimiter and line that name the most expected columns, or else that head the longest regular table."""
    scores = {}
    for delimiter in DELIMITERS:
        rows = list(islice(_rows(text, delimiter), HEADER_SEARCH_ROWS))
        for position, (line, cells) in enumerate(rows):
            known = len(expected.keys() & map(_column_key, cells))
            fitting = sum(len(below) - len(cells) in (0, 1) for _, below in rows[position + 1 :])
            scores[delimiter, line] = (known, any(cells[1:]), fitting)
    if not scores:
        raise InputError(f"{name} is empty. It needs a row of column names, and the rows below it.")
    return max(scores, key=scores.__getitem__)
