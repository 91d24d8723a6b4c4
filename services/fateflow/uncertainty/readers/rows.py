"""The rows of a text table or an Excel workbook, one at a time, since a table may hold many million values."""

import csv
import itertools
import statistics
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.tables import DELIMITERS, HEADER_SEARCH_ROWS, Row, open_text
from fateflow.uncertainty.readers.source import find_name

WORKBOOKS = (".xlsx", ".xlsm")
OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".loom", ".h5", ".rds", ".mtx", ".mtx.gz", ".zip")


def table_rows(path: Path, name: str, sheet: str | None) -> tuple[Iterator[Row], int]:
    """The header and the rows below it, with no title or blank rows, and the empty columns cut from their left."""
    if name.lower().endswith(OTHER_FORMATS):
        raise InputError(f"{name} is in a format that this step does not read. Save it as .xlsx, CSV or h5ad.")
    found = _workbook_rows(path, name, sheet) if name.lower().endswith(WORKBOOKS) else _text_rows(path, name)
    rows = (row for row in found if any(row[1]))
    head = list(itertools.islice(rows, HEADER_SEARCH_ROWS))
    if len(head) < 2:
        raise InputError(f"{name} holds no table. It needs a row of names, and rows of values below it.")
    filled = [sum(map(bool, cells)) for _, cells in head]
    header = next(position for position, count in enumerate(filled) if 2 * count > statistics.median(filled))
    margin = min(next(at for at, cell in enumerate(cells) if cell) for _, cells in head[header:])
    inside = ((line, cells[margin:]) for line, cells in itertools.chain(head[header:], rows))
    return (row for row in inside if any(row[1])), margin


def _text_rows(path: Path, name: str) -> Iterator[Row]:
    with open_text(path, name) as file:
        head = list(itertools.islice(file, HEADER_SEARCH_ROWS))
        if any("\0" in line for line in head):
            raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).")
        reader = csv.reader(itertools.chain(head, file), delimiter=_delimiter(head), skipinitialspace=True)
        try:
            for cells in reader:
                yield reader.line_num, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InputError(f"{name}, line {reader.line_num}: {error}. Look for a stray quote.") from None


def _delimiter(lines: list[str]) -> str:
    """Decimal commas can be as many as the true delimiters, but never twice as many. R separates by spaces."""
    lines = [line for line in lines if line.strip()] or [""]
    uses = {mark: statistics.median(line.count(mark) for line in lines) for mark in DELIMITERS}
    return next((mark for mark in DELIMITERS if 2 * uses[mark] > max(uses.values())), " ")


def _workbook_rows(path: Path, name: str, sheet: str | None) -> Iterator[Row]:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # Of styles that it cannot keep.
            chosen = _choose_sheet(openpyxl.load_workbook(file, read_only=True, data_only=True), name, sheet)
            for line, cells in enumerate(chosen.iter_rows(values_only=True), start=1):
                yield line, ["" if cell is None else str(cell).strip() for cell in cells]
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"{name} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV.") from None


def _choose_sheet(workbook: Any, name: str, wanted: str | None) -> Any:
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.
    used = {sheet.title: sheet for sheet in workbook.worksheets if any(map(any, sheet.iter_rows(values_only=True)))}
    if wanted is None and len(used) <= 1:
        return next(iter(used.values()), workbook.active)
    if (found := find_name(wanted or "", used)) is None:
        raise InputError(f"{name} has the sheets {listing(used)}. Choose one of them with --sheet.")
    return used[found]
