"""Taking apart the names that tools give to cells."""

import re
from collections.abc import Iterable

import pandas as pd

from fateflow.core.columns import are_running_numbers, columns_named, is_blank

BARCODE_COLUMNS = ("barcode", "barcodes", "cell", "cells", "cell_id", "cell_barcode", "cell_name", "obs_names", "index")

# velocyto writes s1:BARCODEx, Cell Ranger BARCODE-1, Seurat s1_BARCODE-1 or BARCODE-1_2, and R turns - into a dot.
CELL_NAME = re.compile(
    r"(?:(?P<prefix>.*?)[-_.:#| ]+)?"
    r"(?P<barcode>[ACGTN]{8,}(?:[-_+][ACGTN]{6,})*)x?"
    r"(?:[-_.:#| ]+(?P<suffix>.*))?"
)


def cell_names(obs: pd.DataFrame) -> pd.Index:
    """The index, or a column of barcodes if the index only numbers the rows."""
    if are_running_numbers(obs.index):
        for name in columns_named(obs, BARCODE_COLUMNS):
            if not (is_blank(obs[name]).any() or are_running_numbers(obs[name])):
                return pd.Index(obs[name].to_numpy(str))
    return obs.index


def split_names(names: Iterable[str]) -> pd.DataFrame:
    """The `prefix`, `barcode` and `suffix` of each name. A name with no run of bases is all barcode."""
    return pd.DataFrame([_split(name) for name in names], columns=["prefix", "barcode", "suffix"], dtype=str)


def _split(name: str) -> tuple[str, str, str]:
    if parts := CELL_NAME.fullmatch(name):
        return parts["prefix"] or "", parts["barcode"], (parts["suffix"] or "").replace(".", "-")
    prefix, _, rest = name.rpartition(":")  # velocyto on plates: plate1:A01.bam
    return (prefix, rest.removesuffix(".bam"), "") if rest.endswith(".bam") else ("", name, "")
