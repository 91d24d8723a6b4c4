"""Reading the user's annotations: an h5ad, or a table such as Seurat's metadata."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.io.tables import read_sheet
from fateflow.prepare.readers.h5ad import read_cells
from fateflow.qc.clusters import CLUSTER_COLUMNS
from fateflow.qc.drop_log import Ledger
from fateflow.settings.prepare import PrepareSettings

BARCODE_COLUMNS = ("barcode", "barcodes", "cell", "cells", "cell_id", "cellid", "cell_barcode", "cell_name", "index")
SAMPLE_COLUMNS = ("sample", "sample_id", "orig.ident", "library", "batch")
UMAP_COLUMNS = ("umap_1", "umap_2")
MISSING = ("", "NA", "NaN", "nan", "<NA>", "#N/A")
NUMBER = r"[-+]?(?:(?:0|[1-9]\d*)(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"  # Not 007, which is a label.
THOUSANDS_OR_DECIMALS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


@dataclass(frozen=True)
class Annotations:
    path: Path
    table: pd.DataFrame  # A row per cell.
    names: pd.DataFrame  # The columns that may hold the cells' names, the likeliest first.
    sample_column: str | None
    embeddings: dict[str, np.ndarray]


def read_annotations(path: Path, settings: PrepareSettings, ledger: Ledger) -> Annotations:
    if path.suffix.lower() in (".rds", ".rdata", ".h5seurat", ".xlsx", ".xls", ".loom"):
        raise InputError(
            f"{path}: annotations must be an h5ad or a text table. Save it as CSV UTF-8; "
            'from Seurat, write.csv(object[[]], "cells.csv").'
        )
    sample_columns = (settings.sample_key, *SAMPLE_COLUMNS) if settings.sample_key else SAMPLE_COLUMNS
    if path.suffix.lower() == ".h5ad":
        with open_hdf5(path, "h5ad") as file:
            table, embeddings = read_cells(file, path)
        names = table.filter(BARCODE_COLUMNS).astype(str)
        names.insert(0, "", table.index.astype(str))
    else:
        labels = [*CLUSTER_COLUMNS, *sample_columns, *filter(None, [settings.sample_key, settings.cluster_key])]
        text = read_sheet(path, [*BARCODE_COLUMNS, *UMAP_COLUMNS, *labels], row_names=True).drop_duplicates()
        names = text[sorted(text, key=lambda column: column not in BARCODE_COLUMNS)]
        table = text.mask(text.isin(MISSING))
        measures = table.drop(columns=[*labels, *BARCODE_COLUMNS], errors="ignore")
        table = table.assign(**_with_numbers(measures, path, ledger))
        table, embeddings = _take_umap(table, path)
    if not len(table):
        raise InputError(f"{path} lists no cells. It needs a row of column names, and a row for each cell.")
    return Annotations(path, table, names, next((name for name in sample_columns if name in table), None), embeddings)


def _with_numbers(table: pd.DataFrame, path: Path, ledger: Ledger) -> pd.DataFrame:
    """Turn the columns that hold only numbers into numbers, with a decimal point or a decimal comma."""
    numeric = {name: column.dropna() for name, column in table.items() if column.dropna().str.fullmatch(NUMBER).all()}
    marked = pd.concat([pd.Series(dtype=str), *numeric.values()]).loc[lambda values: values.str.contains("[.,]")]
    telling = marked[~marked.str.fullmatch(THOUSANDS_OR_DECIMALS)]
    comma_is_decimal = telling.str.contains(",").any()
    table = table.copy()
    for name, values in numeric.items():
        doubtful = values[values.str.contains(r"\." if comma_is_decimal else ",")]
        if len(doubtful):
            ledger.warn(
                f"{path}, line {doubtful.index[0]}: the mark in '{doubtful.iloc[0]}' may stand for thousands or "
                f"decimals, so the column '{name}' stays text. Save numbers with a decimal point and no other mark."
            )
        else:
            table[name] = pd.to_numeric(values.str.replace(",", "."))
    return table


def _take_umap(table: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    if not set(UMAP_COLUMNS) <= set(table):
        return table, {}
    for name in UMAP_COLUMNS:
        if table[name].dtype == object:
            wrong = table[name].dropna()[lambda values: pd.to_numeric(values, errors="coerce").isna()]
            if len(wrong):
                raise InputError(f"{path}, line {wrong.index[0]}: {name} is '{wrong.iloc[0]}'. Write a plain number.")
    return table.drop(columns=list(UMAP_COLUMNS)), {"X_umap": table[list(UMAP_COLUMNS)].to_numpy(float)}
