"""Reading tables as people and spreadsheets save them: the delimiter, the header, and each row's line number."""

import csv
import gzip
import io
import re
import statistics
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, TextIO

import pandas as pd

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.settings.spelling import option

DELIMITERS = "\t;,"  # Of two that fit equally the first wins, since commas also occur inside values.
HEADER_SEARCH_ROWS = 50
LONGEST_LINE = 2**26  # Characters: room for a row of three million cells. A damaged file may have no line end at all.
EXCEL_ROWS = 2**20
WORKBOOKS = (".xlsx", ".xlsm")

Row = tuple[int, list[str]]  # The line number, and the cells.


class NamedFile(Protocol):
    """A file and what the user calls it, as a job has them."""

    @property
    def path(self) -> Path: ...

    @property
    def name(self) -> str: ...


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
    if not (found := list(text_rows(path, source, expected))):
        raise InputError(f"{source} is empty. It needs a row of column names, and the rows below it.")
    (header_line, header), *rows = found[header_position(found[:HEADER_SEARCH_ROWS], expected) :]
    width = len(header)
    if row_names and all(len(cells) == width + 1 for _, cells in rows) and any(cells[-1] for _, cells in rows):
        header, width = ["", *header], width + 1
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{source}, line {line}: {len(cells)} values under {width} column names. "
                "Name every column, and put quotes around a value that holds the separator."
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
    lines = list(text_lines(path, name))
    readings = [list(_split(lines, delimiter, name)) for delimiter in delimiters]
    return max(readings, key=lambda rows: sum(len(cells) > 1 for _, cells in rows))


def text_rows(path: Path, name: str, expected: Collection[str] = (), *, spaces: bool = False) -> Iterator[Row]:
    """The rows that are not blank, one at a time. With `spaces`, those separate the cells if nothing else does."""
    lines, head, filled = text_lines(path, name), [], 0
    while filled < HEADER_SEARCH_ROWS and (line := next(lines, None)):
        head.append(line)
        filled += bool(line.strip(DELIMITERS + " \n"))
    return _split(chain(head, lines), _delimiter(head, expected, spaces), name)


def workbook_rows(path: Path, name: str, sheet: str | None) -> Iterator[Row]:
    """As `text_rows`, from an Excel workbook. `sheet` may be None if only one is in use."""
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # Of styles that it cannot keep.
            chosen = _choose_sheet(openpyxl.load_workbook(file, read_only=True, data_only=True), name, sheet)
            for line, cells in enumerate(_cells(chosen), start=1):
                if any(texts := ["" if cell is None else _plain_spaces(str(cell)).strip() for cell in cells]):
                    yield line, texts
    except (InputError, MemoryError):
        raise
    except Exception as error:  # What openpyxl raises at a damaged file is of no one type.
        raise InputError(f"{name} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV.") from None


def header_position(rows: Sequence[Row], expected: Collection[str] = ()) -> int:
    """Of a table's first rows, the one that names the most expected columns, or else the first that is no title."""
    # A header's corner may be empty.
    widths = [sum(map(bool, cells)) + (not cells[0] and any(cells[1:2])) for _, cells in rows]
    usual = statistics.median(sum(map(bool, cells)) for _, cells in rows)
    # R writes no name over its row names, and a wide table may have a few columns with none.
    spans = [2 * width > max(usual, 2) and width >= min(usual - 1, 0.75 * usual) for width in widths]
    return max(range(len(rows)), key=lambda at: (_known(rows[at][1], expected), spans[at]))


def text_lines(path: Path, name: str) -> Iterator[str]:
    """The lines of a file that must be text."""
    with open_text(path, name) as file:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), start=1):
            if "\0" in line:
                raise InputError(f"{name}, line {number}: a NUL character, which is not text. Save it as CSV UTF-8.")
            if len(line) == LONGEST_LINE:
                raise InputError(f"{name}, line {number}: over {LONGEST_LINE:,} characters. The file is damaged.")
            yield _plain_spaces(line)


@contextmanager
def open_bytes(path: Path, name: str) -> Iterator[Any]:
    """Open the file that the user calls `name`, gzipped if that ends in .gz. A failure to read it is an InputError."""
    try:
        with gzip.open(path) if name.lower().endswith(".gz") else path.open("rb") as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is truncated, damaged or not gzipped ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}. Check the file.") from None


@contextmanager
def open_text(path: Path, name: str) -> Iterator[TextIO]:
    """As `open_bytes`, for UTF-8 text with any line ends."""
    try:
        with open_bytes(path, name) as file, io.TextIOWrapper(file, encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise InputError(
            f"{name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8), or if it is gzipped, end its "
            "name in .gz."
        ) from None


def _column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _known(cells: list[str], expected: Collection[str]) -> int:
    return len(set(map(_column_key, cells)).intersection(expected)) if expected else 0


def _plain_spaces(text: str) -> str:
    return text.replace("\N{NO-BREAK SPACE}", " ")  # Pasted from the web, it makes twins of a label.


def _split(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Row]:
    # Not by pandas, whose reader cannot tell a row's line, and takes no rows of unequal length.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}. Look for a stray quote.") from None


def _delimiter(lines: list[str], expected: Collection[str], spaces: bool) -> str:
    """The one whose header names the most expected columns, or else heads the longest regular table."""
    scores = dict.fromkeys(DELIMITERS, (0, False, False, 0))
    for delimiter in DELIMITERS:
        rows: list[Row] = []
        with suppress(InputError):  # Under the wrong delimiter, a long line is one cell too large for the reader.
            rows.extend(islice(_split(lines, delimiter, ""), HEADER_SEARCH_ROWS))
        if rows:
            header, *below = (cells for _, cells in rows[header_position(rows, expected) :])
            splits = statistics.median(len(cells) for _, cells in rows) > 1
            fitting = sum(abs(len(cells) - len(header)) <= 1 and len(cells) > 1 for cells in below)
            scores[delimiter] = _known(header, expected), splits, any(header[1:]), fitting
    best = max(scores, key=scores.__getitem__)
    return " " if spaces and not scores[best][1] else best


def _cells(sheet: Any) -> Iterator[tuple[object, ...]]:
    rows = sheet.iter_rows(values_only=True)  # It makes up every empty row before the one that the file names.
    yield from islice(rows, EXCEL_ROWS)
    if next(rows, None) is not None:
        raise ValueError("it has more rows than Excel allows")


def _choose_sheet(workbook: Any, name: str, wanted: str | None) -> Any:
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.
    used = {sheet.title: sheet for sheet in workbook.worksheets if any(map(any, _cells(sheet)))}
    if wanted is None and len(used) <= 1:
        return next(iter(used.values()), workbook.active)
    for title, sheet in used.items():  # Excel allows no two titles that differ only in case.
        if wanted and title.strip().casefold() == wanted.strip().casefold():
            return sheet
    raise InputError(f"{name} has the sheets {listing(used)}. Choose one of them with {option('sheet')}.")
