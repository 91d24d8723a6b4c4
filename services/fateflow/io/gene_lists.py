"""Gene lists, gene sets and orthologue tables."""

import re
from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from fateflow.downstream.inputs.names import GeneNames
from fateflow.errors import InputError
from fateflow.io.tables import read_rows
from fateflow.rpc.job import Input

# What a spreadsheet makes of Oct4, Sept2 or March1.
DATE = re.compile(r"\d{1,2}-(Mar|Sep|Oct|Dec)(-\d+)?", re.IGNORECASE)


def read_gene_list(file: Input, names: GeneNames, warn: Callable[[str], None]) -> np.ndarray:
    """The fitted genes in a list: a name a line, all on one line, or the column of a table that names the most."""
    rows = _rows(file, "a gene's name on each line")
    columns = [[word for cell in rows[0] for word in cell.split()]] if len(rows) == 1 else _columns(rows)
    listed = max(columns, key=lambda column: len(names.find_all(column)))
    if dates := list(filter(DATE.fullmatch, listed)):
        warn(f"{file.name} has dates such as '{dates[0]}', which a spreadsheet may have made of gene names.")
    return names.find_all(listed)


def read_gene_sets(file: Input, names: GeneNames) -> dict[str, np.ndarray]:
    """The fitted genes of each set of a GMT file."""
    members: dict[str, list[str]] = {}
    for cells in _rows(file, "a gene set on each line", delimiters="\t"):
        if any(cells[2:]):  # Enrichr may follow a gene with a comma and a weight.
            members.setdefault(cells[0], []).extend(cell.partition(",")[0] for cell in cells[2:] if cell)
    if not members:
        raise InputError(
            f"{file.name} is not a GMT file. Each line needs a set's name, a description and its genes, "
            "with tabs between them."
        )
    return {name: names.find_all(genes) for name, genes in members.items()}


def read_orthologues(file: Input, names: GeneNames) -> list[tuple[str, str]]:
    """Pairs of a fitted gene and a name beside it. Ours is the column that spells the most genes as the fit does."""
    columns = _columns(_rows(file, "two columns of gene names"))
    if len(columns) < 2:
        raise InputError(f"{file.name} has one column. It needs your genes in one, and their orthologues in another.")
    own = max(columns, key=lambda column: (len(set(filter(names.is_spelled, column))), len(names.find_all(column))))
    if not len(names.find_all(own)):
        raise InputError(f"No column of {file.name} names a fitted gene. One must hold your genes' symbols or ids.")
    return [pair for other in columns if other is not own for pair in zip(own, other, strict=True) if all(pair)]


def _rows(file: Input, wanted: str, **options: str) -> list[list[str]]:
    rows = [cells for _, cells in read_rows(file.path, file.name, **options) if not cells[0].startswith("#")]
    if not rows:
        raise InputError(f"{file.name} is empty. It needs {wanted}.")
    return rows


def _columns(rows: list[list[str]]) -> list[list[str]]:
    return [list(column) for column in zip_longest(*rows, fillvalue="")]
