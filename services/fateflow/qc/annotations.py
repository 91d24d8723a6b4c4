"""The user's annotations: a row for each cell, with names to join on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fateflow.core.columns import SAMPLE_COLUMNS, are_running_numbers, columns_named, is_blank
from fateflow.core.metadata import writable_table
from fateflow.errors import InputError
from fateflow.qc.barcodes import BARCODE_COLUMNS, split_names
from fateflow.qc.clusters import find_cluster_column
from fateflow.qc.given_points import given_embeddings
from fateflow.settings.prepare import PrepareSettings

INDEX = ""  # Among the candidates for names. No column can be called so.
ROWS_TO_FIND_NAMES = 2000


@dataclass(frozen=True)
class Annotations:
    name: str  # What the user calls them.
    table: pd.DataFrame
    candidates: pd.DataFrame  # The columns that may hold the cells' names, as text, the likeliest first.
    embeddings: dict[str, Any]

    @classmethod
    def of(cls, obs: pd.DataFrame, obsm: Mapping[str, Any], name: str, warn: Callable[[str], None]) -> Self:
        if not len(obs):
            raise InputError(f"{name} lists no cells. It needs a row of column names, and a row for each cell.")
        table = writable_table(obs, warn).rename_axis(None)
        columns = dict.fromkeys([*columns_named(table, BARCODE_COLUMNS), *table])
        candidates = {INDEX: table.index} | {key: table[key] for key in columns if table[key].dtype.kind != "f"}
        texts = {key: values.to_numpy(str) for key, values in candidates.items() if not are_running_numbers(values)}
        if not texts:
            raise InputError(f"{name} only numbers its rows, and that identifies no cell. Add a column of barcodes.")
        return cls(name, table, pd.DataFrame(texts), given_embeddings(table, obsm, warn))

    def name_column(self, barcodes: pd.Series) -> str:
        """The candidate that holds the most of these barcodes."""
        known, some = set(barcodes), self.candidates.iloc[:: max(1, len(self.table) // ROWS_TO_FIND_NAMES)]
        return max(some, key=lambda column: len(known.intersection(split_names(some[column].unique())["barcode"])))

    def sample_column(self, sample_key: str | None) -> str | None:
        return sample_key if sample_key in self.table else next(iter(columns_named(self.table, SAMPLE_COLUMNS)), None)

    def listed_and_labelled(self, names: pd.Series, settings: PrepareSettings) -> tuple[np.ndarray, np.ndarray]:
        """For cells with these names: whether some row has their barcode, and whether one with a cluster does."""
        barcodes = split_names(names)["barcode"]
        listed = split_names(self.candidates[self.name_column(barcodes)])["barcode"]
        key = find_cluster_column(self.table, settings.cluster_key)
        labelled = listed[~is_blank(self.table[key])] if key else []
        return barcodes.isin(listed).to_numpy(), barcodes.isin(labelled).to_numpy()
