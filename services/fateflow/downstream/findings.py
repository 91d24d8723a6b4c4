"""Collecting results: tables go to CSV files, and what the report shows also goes to `summary.json`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from fateflow.io.safe_csv import write_table


@dataclass
class Findings:
    folder: Path
    skipped: dict[str, str]  # Why each analysis that is missing was not run.
    summary: dict[str, Any] = field(default_factory=dict)
    cells: dict[str, Any] = field(default_factory=dict)  # Columns for `obs` and `cells.csv`.
    elements: dict[str, Any] = field(default_factory=dict)  # For `analysis.h5ad`, by their place in it.

    def write(self, name: str, table: pd.DataFrame) -> None:
        write_table(table, self.folder / f"{name}.csv")

    def record(self, name: str, table: pd.DataFrame, shown: pd.DataFrame | None = None) -> None:
        """Write the table, and put it in the summary. `shown` stands in there for a table that is too long."""
        self.write(name, table)
        rows = table if shown is None else shown
        self.summary[name] = rows.astype(object).where(rows.notna(), None).to_dict("records")
