"""An expression table as people save it: which way round it is, and which of its columns are genes."""

import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.columns import split_options
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.biomark import biomark_rows, is_biomark
from fateflow.io.table_body import Body, read_body, refuse_thousands
from fateflow.io.tables import HEADER_SEARCH_ROWS, WORKBOOKS, Row, header_position, text_rows, workbook_rows
from fateflow.landscape.source import Source, find_name
from fateflow.settings.uncertainty import UncertaintySettings

logger = logging.getLogger(__name__)

# Names that no gene has, whole and in any case.
TIME_NAME = re.compile(r"(capture.?)?(time.?(point)?|hours?|hrs|days?|stage)(.?\(?(h|d|hours|days)\)?)?", re.I)
CELL_NAME = re.compile(r"cells?(.?(id|name|barcode))?|barcodes?|id|name|index|unnamed: 0", re.I)
GENE_NAME = re.compile(r"(gene|feature)s?(.?(id|name|symbol))?|symbol|assay|target", re.I)
OTHER_NAME = re.compile(
    r"(sample|batch|plate|well|replicate|donor|condition|label|cluster|cell.?type)s?(.?id)?"
    r"|leiden|louvain|seurat_clusters|pseudotime|n_(genes|counts)|total(_counts)?|n(count|feature)_rna",
    re.I,
)
SUMMARY_NAME = re.compile(r"(grand )?totals?|sum|mean|average", re.I)
HOURS = "h"  # Also a fly gene, so it counts as a time only before or after the genes.
NAMES_FOR_A_HEADER = 0.5
OTHER_FORMATS = (
    ".xls",
    ".xlsb",
    ".ods",
    ".numbers",
    ".loom",
    ".rds",
    ".rdata",
    ".mtx",
    ".mtx.gz",
    ".zip",
    ".parquet",
    ".h5ad.gz",
    ".tar.gz",
)


@dataclass(frozen=True)
class _Table:
    """With a row per cell, whichever way the file has it. A variable is a gene or an annotation."""

    variables: list[str]
    numbers: np.ndarray
    texts: dict[int, dict[int, str]]  # By variable, then cell.
    cell_names: list[str] | None
    place: Callable[[int, int], str]  # Where a cell's value of a variable is in the file.

    def column(self, variable: int) -> pd.Series:
        numbers, texts = self.numbers[:, variable], self.texts.get(variable)
        if not texts:
            return pd.Series(numbers)
        return pd.Series([texts.get(cell, None if np.isnan(x) else f"{x:.15g}") for cell, x in enumerate(numbers)])


def read_table(path: Path, name: str, settings: UncertaintySettings, warn: Callable[[str], None]) -> Source:
    body = read_body(
        *_table_rows(path, name, settings, warn),
        name,
        ct=settings.data_type == "ct",
        labels=settings.cluster_key or "clusters",
    )
    by_gene = settings.genes_in_rows or _has_genes_in_rows(body, settings)
    table = _from_rows_of_genes(body) if by_gene else _from_rows_of_cells(body, name, settings)
    named = _named_annotations(table, name, settings)
    numbering = (np.diff(table.numbers, axis=0) == 1).all(axis=0) & (len(table.numbers) > 2)  # Such as 1, 2, 3.
    has_numbers = np.isfinite(table.numbers).any(axis=0) & ~numbering
    genes = [at for at in range(len(table.variables)) if at not in named and has_numbers[at]]
    values = table.numbers[:, genes]
    _require_complete(table, genes, values, name, settings)
    if settings.data_type not in ("ct", "logged"):
        refuse_thousands(body, values, name)
    others = {table.variables[at]: at for at in sorted(set(range(len(table.variables))) - set(genes))}
    others = {variable: at for variable, at in others.items() if variable}
    annotations = pd.DataFrame({variable: table.column(at) for variable, at in others.items()}, range(len(values)))
    annotations.index = pd.Index(table.cell_names or [str(row) for row in range(1, len(values) + 1)])
    times = [variable for variable in others if TIME_NAME.fullmatch(variable) or variable.casefold() == HOURS]
    layout = "rows" if by_gene else "columns"
    logger.info("%s: %d cells, and %d genes in %s. Not genes: %s.", name, *values.shape, layout, listing(others))
    var = pd.DataFrame(index=pd.Index([table.variables[at] for at in genes]))
    return Source(name, sparse.csr_matrix(values), annotations, var, times[0] if len(times) == 1 else None)


def _table_rows(
    path: Path, name: str, settings: UncertaintySettings, warn: Callable[[str], None]
) -> tuple[Iterator[Row], int]:
    """The header and the rows below it, with no title or blank rows, and the empty columns cut from their left."""
    if name.lower().endswith(OTHER_FORMATS):
        raise InputError(f"{name} is in a format that this step does not read. Save it as .xlsx, CSV or h5ad.")
    if name.lower().endswith(WORKBOOKS):
        rows = workbook_rows(path, name, settings.sheet)
    else:
        settings.warn_of_idle(("sheet",), f"{name} is no workbook", warn)
        rows = text_rows(path, name, spaces=True)
    head = list(itertools.islice(rows, HEADER_SEARCH_ROWS))
    if len(head) < 2:
        raise InputError(f"{name} holds no table. It needs a row of names, and rows of values below it.")
    if is_biomark(head):
        logger.info("%s is an export of a Biomark.", name)
        return iter(biomark_rows(itertools.chain(head, rows), name, warn)), 0
    head = head[header_position(head) :]
    margin = min(next(at for at, cell in enumerate(cells) if cell) for _, cells in head)
    inside = ((line, cells[margin:]) for line, cells in itertools.chain(head, rows))
    return (row for row in inside if any(row[1])), margin


def _has_genes_in_rows(body: Body, settings: UncertaintySettings) -> bool:
    """The names that the user gave decide, and then those that are customary."""
    across, down = body.header[1:], body.first_column
    for variable in filter(None, (settings.time_key, settings.cluster_key, settings.marker)):
        if find_name(variable, body.header) or find_name(variable, down):
            return not find_name(variable, body.header)
    if settings.root_cell and find_name(settings.root_cell, across):
        return True

    def has_annotation(names: Sequence[str]) -> bool:
        return any(TIME_NAME.fullmatch(name) or name.casefold() == "clusters" for name in names)

    if has_annotation(body.header) or body.header[-1].casefold() == HOURS:
        return False
    return bool(GENE_NAME.fullmatch(body.header[0])) or has_annotation(down) or HOURS in (down[0], down[-1])


def _from_rows_of_genes(body: Body) -> _Table:
    # A column with no number at all describes the genes, or is empty.
    columns = [at for at in np.flatnonzero(np.isfinite(body.numbers).any(axis=0)).tolist() if at]
    cell_of, texts = {column: cell for cell, column in enumerate(columns)}, defaultdict[int, dict[int, str]](dict)
    for (row, column), text in body.texts.items():
        if column in cell_of:
            texts[row][cell_of[column]] = text

    def place(cell: int, variable: int) -> str:
        return (
            f"line {body.lines[variable]} ('{body.first_column[variable]}'), column {body.margin + columns[cell] + 1}"
        )

    return _Table(body.first_column, body.numbers[:, columns].T, texts, [body.header[at] for at in columns], place)


def _from_rows_of_cells(body: Body, name: str, settings: UncertaintySettings) -> _Table:
    if sum(bool(re.fullmatch(r"[-+.,\deE]+", text)) for text in body.header) > NAMES_FOR_A_HEADER * len(body.header):
        raise InputError(
            f"{name} starts with numbers ({listing(body.header, 4)}), not with the genes' names. Add a header, or "
            "give --genes-in-rows if these number the cells."
        )
    texts = defaultdict[int, dict[int, str]](dict)
    for (row, column), text in body.texts.items():
        texts[column][row] = text

    def place(cell: int, variable: int) -> str:
        return f"line {body.lines[cell]}, column {body.margin + variable + 1} ('{body.header[variable]}')"

    # Cells are named by a column that says so, or else by a first column that has no name or is mostly text.
    table = _Table(body.header, body.numbers, texts, None, place)
    naming = [at for at, variable in enumerate(body.header) if CELL_NAME.fullmatch(variable)]
    is_key = find_name(body.header[0], filter(None, (settings.time_key, settings.cluster_key)))
    if (
        not is_key
        and any(body.first_column)
        and (not body.header[0] or 2 * len(set(texts[0].values())) > len(body.lines))
    ):
        naming.append(0)
    if not naming:
        return table
    names = body.first_column if naming[0] == 0 else table.column(naming[0]).convert_dtypes().astype(str).tolist()
    for column in naming:
        texts[column] = dict(enumerate(body.first_column if column == 0 else names))
        body.numbers[:, column] = np.nan
    return _Table(body.header, body.numbers, texts, names, place)


def _named_annotations(table: _Table, name: str, settings: UncertaintySettings) -> set[int]:
    """The variables that are not genes even where they hold numbers."""
    ignored = split_options(settings.ignore, table.variables)
    wanted = [("--time-key", settings.time_key), ("--cluster-key", settings.cluster_key)]
    keys = set()
    for option, key in wanted + [("--ignore", key) for key in ignored]:
        if key is not None:
            if (found := find_name(key, table.variables)) is None:
                ends = dict.fromkeys(filter(None, table.variables[:3] + table.variables[-3:]))
                raise InputError(f"{option}: {name} has no column '{key}'. Its first and last are {listing(ends)}.")
            if table.variables.count(found) > 1:
                raise InputError(f"{option}: {name} has several columns named '{found}'. Rename or remove one.")
            keys.add(found)
    patterns = (TIME_NAME, OTHER_NAME, SUMMARY_NAME)
    keys |= {variable for variable in table.variables if any(pattern.fullmatch(variable) for pattern in patterns)}
    numeric = [table.variables[at] for at in np.flatnonzero(np.isfinite(table.numbers).any(axis=0))]
    rest = [variable for variable in numeric if variable not in keys]
    keys |= {variable for variable in rest[:1] + rest[-1:] if variable.casefold() == HOURS}
    return {at for at, variable in enumerate(table.variables) if variable in keys}


def _require_complete(
    table: _Table, genes: list[int], values: np.ndarray, name: str, settings: UncertaintySettings
) -> None:
    for variable in (at for at in genes if not table.variables[at]):
        cell = int(np.isfinite(table.numbers[:, variable]).argmax())
        raise InputError(f"{name}, {table.place(cell, variable)}: a value with no gene's name. Name it, or remove it.")
    for summary in filter(SUMMARY_NAME.fullmatch, table.cell_names or ()):
        raise InputError(f"{name} has a cell named '{summary}', which seems to sum up the others. Remove it.")
    if not np.isfinite(values).all():
        cell, gene = divmod(int(np.isfinite(values).argmin()), len(genes))
        text = table.texts.get(genes[gene], {}).get(cell)
        silent = "999" if settings.data_type == "ct" else "0"
        raise InputError(
            f"{name}, {table.place(cell, genes[gene])}: {repr(text) if text else 'a missing value'} where a number "
            f"belongs. Write {silent} for a gene that was not detected, remove a note or a failed cell, or name what "
            "is not a gene in --ignore."
        )
