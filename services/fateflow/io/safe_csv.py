"""CSV tables that are safe to open in a spreadsheet."""

import math
from pathlib import Path

import pandas as pd

# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
ROWS_PER_WRITE = 20_000


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write the columns, without the index. Text that would run as a formula gets a leading apostrophe."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_text, na_action="ignore")
    with path.open("w", encoding="utf-8", newline="") as file:
        for start in range(0, max(len(safe), 1), ROWS_PER_WRITE):
            rows = safe.iloc[start : start + ROWS_PER_WRITE]
            printed = pd.DataFrame({at: _printed(column) for at, (_, column) in enumerate(rows.items())})
            printed.to_csv(file, index=False, header=False if start else list(safe.columns))


def _printed(column: pd.Series) -> pd.Series:
    """Floats as six digits, and a gap as nothing. pandas' `float_format` is slower."""
    if column.dtype.kind != "f":
        return column.reset_index(drop=True)
    numbers = column.to_numpy(float, na_value=math.nan).tolist()
    return pd.Series(("%.6g," * len(numbers) % tuple(numbers)).replace("nan", "").split(",")[:-1], dtype=object)


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
