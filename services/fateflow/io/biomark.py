"""The two exports of Fluidigm's Biomark, as the rows of a plain table of cells and genes."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from fateflow.errors import InputError
from fateflow.io.tables import Row

SAMPLE = re.compile(r"S\d+")
CHAMBER = re.compile(r"(S\d+)-(A\d+)")
CONTROLS = ("ntc", "blank", "nac", "nrc", "standard")  # The types of sample that are no cell.
CALLS = {"pass", "fail", "flag"}
NOT_DETECTED = "999"

Warn = Callable[[str], None]


def is_biomark(head: Sequence[Row]) -> bool:
    """By the lines above the table or, where the user has cut those, by its two rows of names."""
    starts = [[cell.casefold() for cell in cells[:3]] for _, cells in head]
    has_samples = any(SAMPLE.match(cells[0]) for _, cells in head)
    return has_samples and any(
        start[0] == "chip run info" or start[:2] == ["chamber", "sample"] or start == ["", "", "a01"]
        for start in starts
    )


def biomark_rows(rows: Iterable[Row], name: str, warn: Warn) -> list[Row]:
    """A Ct that the instrument failed becomes "not detected"."""
    rows = list(rows)
    by_chamber = any(CHAMBER.fullmatch(cells[0]) for _, cells in rows)
    table, calls = _from_chambers(rows, name, warn) if by_chamber else _from_heat_map(rows, name)
    failed = 0
    for (_, cells), own_calls in zip(table[1:], calls, strict=True):
        for at, call in enumerate(own_calls[: len(cells) - 1], start=1):
            if call.casefold() == "fail" and not cells[at].startswith(NOT_DETECTED):
                cells[at], failed = NOT_DETECTED, failed + 1
    if failed:
        warn(f"{failed:,} Ct values of {name} failed the Biomark's quality call, and count as not detected.")
    return table


def _from_heat_map(rows: list[Row], name: str) -> tuple[list[Row], list[list[str]]]:
    """Blocks of samples by assays. The first holds the Ct values, and a later one may hold the calls."""
    runs = [(found, list(run)) for found, run in groupby(rows, lambda row: bool(SAMPLE.fullmatch(row[1][0])))]
    if len(runs) < 2 or runs[0][0] or any((header := runs[0][1][-1])[1][:2]):
        raise _not_an_export(name)
    values, *later = (run for found, run in runs if found)
    if sum(cells[0].casefold() == "chip run info" for _, cells in rows) > 1:
        raise InputError(f"{name} holds several Biomark runs. Join them in one plain table, with a row for each cell.")
    calls = {cells[0]: cells[2:] for run in later for _, cells in run if CALLS & set(map(str.casefold, cells[2:]))}
    table = [(line, ["".join(cells[1:2]) or cells[0], *cells[2:]]) for line, cells in values]
    return [(header[0], ["cell", *header[1][2:]]), *table], [calls.get(cells[0], []) for _, cells in values]


def _from_chambers(rows: list[Row], name: str, warn: Warn) -> tuple[list[Row], list[list[str]]]:
    """A row for each chamber, under a row of groups and a row of names. The assays' group is named after their dye."""
    first = next(at for at, (_, cells) in enumerate(rows) if CHAMBER.fullmatch(cells[0]))
    names = [(a.casefold(), b.casefold()) for a, b in zip(rows[first - 2][1], rows[first - 1][1], strict=False)]
    assay = next((at for at, (group, column) in enumerate(names) if column == "name" and group != "sample"), None)
    if first < 2 or assay is None or not {("sample", "name"), ("ct", "value")} <= set(names):
        raise _not_an_export(name)
    samples: dict[str, tuple[int, str]] = {}
    genes: dict[str, str] = {}
    chambers: dict[tuple[str, str], dict[tuple[str, str], str]] = {}
    controls = set()
    for line, cells in rows[first:]:
        if not (place := CHAMBER.fullmatch(cells[0])) or len(cells) <= names.index(("ct", "value")):
            raise InputError(f"{name}, line {line}: '{cells[0][:40]}' is no whole row of a chamber. Remove it.")
        if (place[1], place[2]) in chambers:
            raise InputError(
                f"{name}, line {line}: the chamber {cells[0]} again. Join several Biomark runs in one plain table, "
                "with a row for each cell."
            )
        chamber = chambers[place[1], place[2]] = dict(zip(names, cells, strict=False))
        genes.setdefault(place[2], cells[assay] or place[2])
        if chamber.get(("sample", "type"), "").casefold() in CONTROLS:
            controls.add(place[1])
        else:
            samples.setdefault(place[1], (line, chamber["sample", "name"] or place[1]))
    if controls:
        warn(f"{len(controls):,} samples of {name} are controls or standards by their type, and are left out.")
    if len(chambers) < (wanted := (len(samples) + len(controls)) * len(genes)):
        raise InputError(f"{name} has {len(chambers):,} of its {wanted:,} chambers. Export it again, whole.")
    table = [
        (line, [cell, *(chambers[sample, gene]["ct", "value"] for gene in genes)])
        for sample, (line, cell) in samples.items()
    ]
    calls = [[chambers[sample, gene].get(("ct", "call"), "") for gene in genes] for sample in samples]
    return [(rows[first - 1][0], ["cell", *genes.values()]), *table], calls


def _not_an_export(name: str) -> InputError:
    return InputError(
        f"{name} comes from a Biomark, but holds no Ct values. Export 'Table Results' or 'Heat Map Results'."
    )
