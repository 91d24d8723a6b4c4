"""Lists of valid barcodes: reading the user's, matching reads to them, and making one where none exists."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from fateflow.errors import InputError
from fateflow.io.tables import open_text

BASES = "ACGT"
BARCODE = re.compile(r"[ACGT]{8,}(?![A-Za-z])")  # What follows is a -1 suffix, or a translation list's second column.
MISREAD_RATIO = 10


def read_whitelist(path: Path) -> Iterator[str]:
    with open_text(path, path.name) as file:
        for number, line in enumerate(file, start=1):
            if match := BARCODE.match(line):
                yield match[0]
            elif line.strip():
                raise InputError(
                    f"{path.name}, line {number}: {line.strip()[:40]!r} is not a barcode. "
                    "A whitelist has one barcode a line, and no header."
                )


def write_whitelist(barcodes: Iterable[str], path: Path) -> None:
    with path.open("w") as file:
        file.writelines(f"{barcode}\n" for barcode in barcodes)


def listed_shares(path: Path, read_sets: Sequence[Sequence[bytes]]) -> tuple[int, list[float]]:
    """The length of the list's barcodes, and for each set of reads the share that start with one.

    A failed cycle puts an N in every barcode, which STAR corrects; so one N matches any base.
    """
    length = len(next(read_whitelist(path), ""))
    if not length:
        raise InputError(f"The whitelist {path.name} is empty. Copy it again.")
    seen = [Counter(read[:length].decode(errors="replace") for read in reads) for reads in read_sets]
    readings = {
        barcode: [barcode.replace("N", base, 1) for base in BASES] if "N" in barcode else [barcode]
        for barcodes in seen
        for barcode in barcodes
    }
    # The list streams past the reads, since a set of its 7 million barcodes would take 700 MB.
    listed = {reading for options in readings.values() for reading in options}.intersection(read_whitelist(path))
    return length, [
        sum(count for barcode, count in barcodes.items() if not listed.isdisjoint(readings[barcode])) / barcodes.total()
        for barcodes in seen
    ]


def without_misreads(totals: Mapping[str, int]) -> list[str]:
    """The observed barcodes, less those one base away from a far larger one. STAR then gives it their reads."""
    misread: set[str] = set()
    for barcode, total in totals.items():
        if total >= MISREAD_RATIO:
            neighbours = (barcode[:i] + base + barcode[i + 1 :] for i in range(len(barcode)) for base in BASES)
            misread.update(other for other in neighbours if 0 < totals.get(other, 0) * MISREAD_RATIO <= total)
    return sorted(totals.keys() - misread)
