"""Writing columns into the user's tables, with none of theirs lost."""

from collections.abc import Iterable

import pandas as pd

from fateflow.core.columns import set_aside
from fateflow.core.progress import Listener


def write_columns(
    table: pd.DataFrame, ours: pd.DataFrame, earlier: Iterable[str], listener: Listener
) -> dict[str, str]:
    """The `earlier` columns are ours too, and are removed. Returns the new names of the user's that made way."""
    for name in table.columns.intersection(list(earlier)):
        del table[name]
    return update_columns(table, ours, (), listener)


def update_columns(
    table: pd.DataFrame, ours: pd.DataFrame, earlier: Iterable[str], listener: Listener
) -> dict[str, str]:
    """As `write_columns`, but the `earlier` columns stay where they are, with new values if `ours` has them."""
    moved = set_aside(table.drop(columns=list(earlier), errors="ignore"), ours, listener.warn)
    table.rename(columns=moved, inplace=True)
    for name, column in ours.items():
        table[name] = column.array
    return moved
