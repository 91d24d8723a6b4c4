"""Writing columns into the user's tables, with none of theirs lost."""

from collections.abc import Iterable

import pandas as pd

from fateflow.core.columns import moved_columns
from fateflow.core.progress import Listener


def write_columns(
    table: pd.DataFrame, ours: pd.DataFrame, earlier: Iterable[str], listener: Listener
) -> dict[str, str]:
    """The `earlier` columns are ours too, and are removed. Returns the new names of the user's that made way."""
    for name in table.columns.intersection(list(earlier)):
        del table[name]
    moved = moved_columns(table, ours)
    for name, kept in moved.items():
        listener.warn(f"The input's column '{name}' is now '{kept}', as fateflow writes its own.")
    table.columns = [moved.get(name, name) for name in table]
    for name, column in ours.items():
        table[name] = column.array
    return moved
