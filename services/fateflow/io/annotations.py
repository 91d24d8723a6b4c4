"""Reading the user's annotations: an h5ad, or a table such as Seurat's metadata."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fateflow.core.columns import BLANKS, SAMPLE_COLUMNS, columns_named
from fateflow.errors import InputError
from fateflow.io.containers import ANNDATA_SUFFIXES, is_zarr
from fateflow.io.h5ad import open_anndata
from fateflow.io.tables import read_sheet
from fateflow.qc.annotations import Annotations
from fateflow.qc.barcodes import BARCODE_COLUMNS
from fateflow.qc.clusters import CLUSTER_COLUMNS
from fateflow.qc.given_points import coordinate_columns
from fateflow.settings.prepare import PrepareSettings

UMAP_COLUMNS = ("umap_1", "umap_2")
NUMBER = r"[-+]?(?:(?:0|[1-9]\d*)(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"  # Not 007, which is a label.
THOUSANDS_OR_DECIMALS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def read_annotations(path: Path, settings: PrepareSettings, warn: Callable[[str], None]) -> Annotations:
    if path.suffix.lower() in (".rds", ".rdata", ".h5seurat", ".xlsx", ".xls", ".loom"):
        raise InputError(
            f"{path}: annotations must be an h5ad or a text table. Save it as CSV UTF-8; "
            'from Seurat, write.csv(object[[]], "cells.csv").'
        )
    if path.suffix.lower() in ANNDATA_SUFFIXES or is_zarr(path):
        with open_anndata(path) as stored:
            return Annotations.of(stored.obs, stored.obsm, str(path), warn)
    keys = filter(None, [settings.sample_key, settings.cluster_key])
    labels = [*BARCODE_COLUMNS, *CLUSTER_COLUMNS, *SAMPLE_COLUMNS, *keys]
    text = read_sheet(path, [*UMAP_COLUMNS, *labels], row_names=True).drop_duplicates()
    table = text.mask(text.isin(BLANKS))
    table = table.assign(**_with_numbers(table.drop(columns=columns_named(table, labels)), path, warn))
    found = Annotations.of(_with_coordinates(table, path).reset_index(drop=True), {}, str(path), warn)
    return replace(found, table=found.table.drop(columns=list(UMAP_COLUMNS), errors="ignore"))


def _with_numbers(table: pd.DataFrame, path: Path, warn: Callable[[str], None]) -> pd.DataFrame:
    """Turn the columns that hold only numbers into numbers, with a decimal point or a decimal comma."""
    numeric = {name: column.dropna() for name, column in table.items() if column.dropna().str.fullmatch(NUMBER).all()}
    marked = pd.concat([pd.Series(dtype=str), *numeric.values()]).loc[lambda values: values.str.contains("[.,]")]
    telling = marked[~marked.str.fullmatch(THOUSANDS_OR_DECIMALS)]
    comma_is_decimal = telling.str.contains(",").any()
    table = table.copy()
    for name, values in numeric.items():
        doubtful = values[values.str.contains(r"\." if comma_is_decimal else ",")]
        if len(doubtful):
            warn(
                f"{path}, line {doubtful.index[0]}: the mark in '{doubtful.iloc[0]}' may stand for thousands or "
                f"decimals, so the column '{name}' stays text. Save numbers with a decimal point and no other mark."
            )
        else:
            table[name] = pd.to_numeric(values.str.replace(",", "."))
    return table


def _with_coordinates(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    names = [name for columns in coordinate_columns(table).values() for name in columns]
    numbers = {name: pd.to_numeric(table[name], errors="coerce") for name in names}
    for name, values in numbers.items():
        if len(wrong := table[name][values.isna()].dropna()):
            raise InputError(f"{path}, line {wrong.index[0]}: {name} is '{wrong.iloc[0]}'. Write a plain number.")
    return table.assign(**numbers)
