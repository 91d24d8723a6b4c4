"""The body of a table as numbers, with whatever is not a number kept beside them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fateflow.errors import InputError
from fateflow.io.tables import Row

DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
# As qPCR instruments and their users write it.
NOT_DETECTED = {
    "undetermined",
    "undet.",
    "undet",
    "undetected",
    "not detected",
    "n.d.",
    "nd",
    "no ct",
    "no cq",
    "no amp",
}
NOT_DETECTED_CT = 999.0
EMPTY_PLACES = 10_000_000  # More than these, and than it has values, and a file is no table.


@dataclass
class Body:
    """Everything under the header. Its first column is also kept as text, as it may hold names such as 007."""

    header: list[str]
    margin: int  # Empty columns to its left in the file.
    lines: list[int] = field(default_factory=list)
    first_column: list[str] = field(default_factory=list)
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0))  # (rows, columns), NaN where there is text.
    texts: dict[tuple[int, int], str] = field(default_factory=dict)  # By row and column. Empty cells are absent.
    commas: dict[bool, tuple[int, str]] = field(default_factory=dict)  # An example, by whether it could be thousands.


def read_body(rows: Iterator[Row], margin: int, name: str, *, ct: bool, labels: str | None = None) -> Body:
    """`labels` names a column or a row whose values are names, though they may look like numbers."""
    body, key = Body(next(rows)[1], margin), labels.casefold() if labels else None
    parsed: list[np.ndarray] = []
    spelled: dict[tuple[int, int], str] = {}
    # The next column too, as the header may turn out to lack a name for the first.
    columns = [at + shift for at, text in enumerate(body.header) if text.casefold() == key for shift in (0, 1)]
    for line, cells in rows:
        body.lines.append(line)
        body.first_column.append(cells[0])
        wanted = range(1, len(cells)) if cells[0].casefold() == key else columns
        spelled |= {(len(parsed), at): cells[at] for at in wanted if at < len(cells) and cells[at]}
        parsed.append(_parse_row(cells, body, ct))
    if not parsed:
        raise InputError(f"{name} has a header and no rows under it. Check the file.")
    if all(len(row) == len(body.header) + 1 for row in parsed) and np.isfinite([row[-1] for row in parsed]).any():
        body.header.insert(0, "")  # R writes no name over its row names.
    body.header += [""] * (max(map(len, parsed)) - len(body.header))
    if len(parsed) * len(body.header) > 2 * sum(map(len, parsed)) + EMPTY_PLACES:
        raise InputError(f"{name} spans {len(body.header):,} columns, and most rows end far earlier. Check the file.")
    body.numbers = np.full((len(parsed), len(body.header)), np.nan)
    for position, row in enumerate(parsed):
        body.numbers[position, : len(row)] = row
    spelled = {
        at: text
        for at, text in spelled.items()
        if key in (body.first_column[at[0]].casefold(), body.header[at[1]].casefold())
    }
    if len({body.texts.get(at, body.numbers[at]) for at in spelled}) < len(set(spelled.values())):  # As 1.1 and 1.10.
        body.texts |= spelled
    return body


def refuse_thousands(body: Body, counts: np.ndarray, name: str) -> None:
    """Among whole numbers, 3.491 may be 3491 as a German spreadsheet shows it, and 3,491 as an English one does."""
    seen = counts[counts > 0]
    fractional = seen[seen != np.rint(seen)]
    if set(body.commas) == {True}:
        example = "line {}: the comma in '{}'".format(*body.commas[True])
    elif 0 < 2 * len(fractional) < len(seen) and fractional.min() > 1 and seen.max() < 1000 and not body.commas:
        if not np.allclose(fractional, fractional.round(3), rtol=0, atol=1e-9):
            return
        example = f"the point in '{fractional[0]:.3f}'"
    else:
        return
    raise InputError(
        f"{name}, {example} may mark decimals or thousands. Save the table with no thousands separators and, if it "
        "has decimals, with points."
    )


def _parse_row(cells: list[str], body: Body, ct: bool) -> np.ndarray:
    """Most rows hold a name and then plain numbers, which numpy reads at once."""
    first = _parse_cell(cells[0], 0, body, ct)
    if "_" not in "".join(cells[1:]):
        with suppress(ValueError):
            return np.append(first, np.array(cells[1:], float))
    rest = enumerate(cells[1:], start=1)
    return np.array(
        [first, *(float(text) if text.isdecimal() else _parse_cell(text, at, body, ct) for at, text in rest)]
    )


def _parse_cell(text: str, column: int, body: Body, ct: bool) -> float:
    number = text.replace("\N{MINUS SIGN}", "-")
    if "," in number and DECIMAL_COMMA.fullmatch(number):
        body.commas.setdefault(bool(THOUSANDS.fullmatch(number)), (body.lines[-1], text))
        number = number.replace(",", ".")
    try:
        return float(number.replace("_", " "))  # Python would read the label 1_2 as 12.
    except ValueError:
        if ct and text.casefold() in NOT_DETECTED:
            return NOT_DETECTED_CT
        if text:
            body.texts[len(body.lines) - 1, column] = text
        return np.nan
