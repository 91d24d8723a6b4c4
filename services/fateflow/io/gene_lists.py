"""Gene lists, gene sets and orthologue tables. `name` is what the user calls a file, if not its path."""

import re
import warnings
from collections.abc import Callable, Iterable
from itertools import compress, zip_longest
from pathlib import Path

from fateflow.core.genes import GeneNames
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.paths import PathLike
from fateflow.io.tables import DELIMITERS, read_rows

# What a spreadsheet makes of Oct4, Sept2 or March1.
DATE = re.compile(r"\d{1,2}-(Mar|Sep|Oct|Dec)(-\d+)?|(Mar|Sep|Oct|Dec)-\d\d", re.IGNORECASE)
BETWEEN_NAMES = re.compile(r"[\s,;|]+")
AROUND_NAMES = re.compile(r"""[][(){}"'`‘’“”/*•]+|[.:]$""")  # noqa: RUF001
GENE_HEADING = re.compile(r"gene|symbol|(?<![a-z])(tfs?|factors?|hgnc|mgi|ensembl)(?![a-z])", re.IGNORECASE)
HEADER_SEARCH_ROWS = 10
CHANCE_MATCHES = 2  # Words such as 'cat' and 'set' are also genes, if letter case is ignored.


def read_gene_list(
    path: PathLike, genes: GeneNames, name: str | None = None, warn: Callable[[str], None] = warnings.warn
) -> list[str]:
    """Every name of a list, however it is laid out. Of a table, those in its columns of genes.

    `genes` are those that the list is meant for, and help to tell such columns from the others.
    """
    name = name or str(path)
    rows = _rows(path, name, "the names of genes")
    cells = _columns(rows)
    columns = [[word for cell in column for word in _words(cell, genes)] for column in cells]
    found = [len(genes.find_all(column)) for column in columns]
    best = found.index(max(found))
    # Descriptions and the like are in lower case, where the names are not.
    used = [not _is_lower_case(column) or _is_lower_case(columns[best]) for column in columns]
    header = _header(rows, genes)
    if any(compress(found, of_genes := [bool(GENE_HEADING.search(heading)) for heading in header])):
        used = [each and headed for each, headed in zip(used, of_genes, strict=True)]
    listed = [word for column, each in zip(columns, used, strict=True) if each for word in column]
    others = [cell for column, each in zip(cells, used, strict=True) if not each for cell in column]
    if not header:  # In a wrapped list, a column may be in lower case by chance.
        listed += filter(genes.is_spelled, others)
    known = set(genes.find_all(listed))
    left = list(dict.fromkeys(cell for cell in others if genes.find(cell) - known))
    if len(left) > CHANCE_MATCHES or any(map(genes.is_spelled, left)):
        warn(f"{name} was read as a table. The genes in its other columns were not used: {listing(left, 5)}.")
    if dates := list(filter(DATE.fullmatch, listed)):
        warn(f"{name} has dates such as '{dates[0]}', which a spreadsheet may have made of gene names.")
    return listed


def read_gene_sets(path: PathLike, name: str | None = None) -> dict[str, list[str]]:
    """The members of each set of a GMT file, with or without its column of descriptions."""
    name = name or str(path)
    rows = [cells for cells in _rows(path, name, "a gene set on each line", "\t") if any(cells[1:])]
    long = [cells for cells in rows if any(cells[2:])]
    described = any(map(_is_description, long)) or len({cells[1] for cells in long}) == 1 < len(long)
    members: dict[str, list[str]] = {}
    for cells in rows:
        # Enrichr may follow a gene with a comma and a weight.
        words = [word for cell in cells[1 + described :] for word in BETWEEN_NAMES.split(cell) if word]
        if words and (described or not _is_description(cells) or "," in cells[1]):
            members.setdefault(cells[0], []).extend(word for word in words if not re.fullmatch(r"-?\d*\.\d+", word))
    if not members:
        raise InputError(
            f"{name} is not a GMT file. Each line needs a set's name, a description and its genes, "
            "with tabs between them."
        )
    return members


def read_orthologues(path: PathLike, genes: GeneNames, name: str | None = None) -> list[tuple[str, str]]:
    """Pairs of one of the `genes` and a name beside it. Theirs is the column that spells the most of them."""
    name = name or str(path)
    rows = _rows(path, name, "two columns of gene names")
    if len(columns := _columns(rows)) < 2:
        columns = _columns([cells[0].split() for cells in rows])
    if len(columns) < 2:
        raise InputError(f"{name} has one column. It needs your genes in one, and their orthologues in another.")
    named = [[[word.strip() for word in re.split("[,;|]|///", cell)] for cell in column] for column in columns]

    def matches(column: list[list[str]]) -> tuple[int, int]:
        words = {word for cell in column for word in cell}
        return sum(map(genes.is_spelled, words)), len(genes.find_all(words))

    if not any(matches(own := max(named, key=matches))):
        raise InputError(f"No column of {name} names a fitted gene. One must hold your genes' symbols or ids.")
    beside = (cells for other in named if other is not own for cells in zip(own, other, strict=True))
    return [(ours, theirs) for left, right in beside for ours in left for theirs in right if ours and theirs]


def _rows(path: PathLike, name: str, wanted: str, delimiters: str = DELIMITERS) -> list[list[str]]:
    rows = [cells for _, cells in read_rows(Path(path), name, delimiters) if not cells[0].startswith("#")]
    if not rows:
        raise InputError(f"{name} is empty. It needs {wanted}.")
    return rows


def _columns(rows: list[list[str]]) -> list[list[str]]:
    return [list(column) for column in zip_longest(*rows, fillvalue="")]


def _words(cell: str, genes: GeneNames) -> list[str]:
    """A name may itself hold a space, a bracket or a slash, as the fly's l(2)gl does."""
    words = [cell] if genes.find(cell) else BETWEEN_NAMES.split(cell)
    return [part for word in words for part in ([word] if genes.find(word) else AROUND_NAMES.split(word)) if part]


def _is_lower_case(words: Iterable[str]) -> bool:
    lettered = [word.islower() for word in words if word.lower() != word.upper()]
    return 2 * sum(lettered) > len(lettered)


def _header(rows: list[list[str]], genes: GeneNames) -> list[str]:
    """The row above the first gene that gives every column a heading, and one of them a heading for genes, if any."""
    width = max(map(len, rows))
    for cells in rows[:HEADER_SEARCH_ROWS]:
        if any(map(genes.find, cells)):
            break
        if sum(map(bool, cells)) >= max(width - 1, 2) and any(map(GENE_HEADING.search, cells)):
            return [""] * (width - len(cells)) + cells  # R writes no heading over its row names.
    return []


def _is_description(cells: list[str]) -> bool:
    """Whether the second cell of a set's line is anything but a gene."""
    text = cells[1]
    return not re.fullmatch(r"[\w.,()@-]{1,40}", text) or text.lower() in ("na", "none") or text in cells[0]
