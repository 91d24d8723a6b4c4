"""The exons of a GTF file."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fateflow.errors import InputError
from fateflow.io.tables import open_text

FIELDS = 9


class Exon(NamedTuple):
    line: int
    contig: str
    start: int  # The first base and the last, counted from 1.
    end: int
    strand: str
    gene_id: str
    attributes: str

    @property
    def gene_name(self) -> str:
        """The gene's symbol, which RefSeq calls `gene`, or else its id."""
        return _attribute(self.attributes, "gene_name") or _attribute(self.attributes, "gene") or self.gene_id

    @property
    def transcript_id(self) -> str | None:
        return _attribute(self.attributes, "transcript_id")


def read_exons(path: Path, name: str, warn: Callable[[str], None] = lambda _: None) -> Iterator[Exon]:
    """Every exon of the file that the user calls `name`. `warn` is told of genes that have none.

    A gene with no exon rows takes its CDS rows, as RefSeq's mitochondrial genes must. Those come last.
    """
    with_exons: set[str] = set()
    coding: dict[str, list[Exon]] = {}  # The CDS rows of each gene that has shown no exon so far.
    with open_text(path, name) as file:
        for feature, row in _rows(file, name):
            if feature == "exon":
                with_exons.add(row.gene_id)
                coding.pop(row.gene_id, None)
                yield row
            elif row.gene_id not in with_exons:
                coding.setdefault(row.gene_id, []).extend([row] if feature == "cds" else [])
    if not with_exons and not any(coding.values()):
        raise InputError(f"{name} has no exon rows of nine tab-separated fields. Give a GTF file to --gtf.")
    for rows in coding.values():
        yield from rows
    if bare := [gene for gene, rows in coding.items() if not rows]:
        warn(f"{len(bare):,} genes of {name}, such as '{bare[0]}', have no exon or CDS rows, and are left out.")


def _rows(lines: Iterable[str], name: str) -> Iterator[tuple[str, Exon]]:
    """Each row that belongs to a gene, with its feature in lower case."""
    begun = False
    for number, line in enumerate(map(str.strip, lines), start=1):
        if not line or line.startswith("#"):
            continue
        fields = line.split("\t", FIELDS - 1)
        if len(fields) < FIELDS:  # A row that was added by hand, for a transgene, often has spaces.
            fields = line.split(maxsplit=FIELDS - 1)
        contig, _, feature, start, end, _, strand, _, attributes = [*map(str.strip, fields), *[""] * FIELDS][:FIELDS]
        if not (start.isdecimal() and end.isdecimal()):
            if begun:
                raise InputError(
                    f"{name}, line {number}: this is no row of nine tab-separated fields, with positions in the "
                    "fourth and fifth. Mend the line, or copy the file again."
                )
            continue  # A title, or a genome browser's track line.
        begun, feature = True, feature.lower()
        if attributes.startswith('"'):  # A spreadsheet quotes the field, and doubles the quotes in it.
            attributes = attributes[1:-1].replace('""', '"')
        if gene_id := _attribute(attributes, "gene_id"):
            yield feature, Exon(number, contig, int(start), int(end), strand, gene_id, attributes)
        elif feature == "exon":
            raise InputError(
                f"{name}, line {number}: an exon has no gene_id. If this is a GFF3 file, convert it with 'gffread -T'."
            )


def _attribute(attributes: str, key: str) -> str | None:
    found = _pattern(key).match(attributes)
    return (found[1] or found[2] or "").strip() if found else None


@functools.cache
def _pattern(key: str) -> re.Pattern[str]:
    """Finds `key` outside quotes, since a note may hold any text."""
    return re.compile(rf'(?:[^"]*"[^"]*")*?[^"]*?(?<![^\s;]){key}\s+(?:"([^"]*)"|([^;"]*))')
