"""The columns that users keep about their cells, read as labels or as times, and kept beside ours."""

import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fateflow.errors import InputError

NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)?")


def require_column(obs: pd.DataFrame, key: str, option: str, name: str) -> pd.Series:
    if key not in obs:
        raise InputError(f"{option}: {name} has no column '{key}' (found: {', '.join(obs.columns) or 'none'}).")
    return obs[key]


def moved_columns(given: pd.DataFrame, ours: Mapping[str, Any]) -> dict[str, str]:
    """New names for the given columns that have the name of one of ours, and other values."""
    moved = {}
    for name in given.columns.intersection(list(ours)):
        if not np.array_equal(given[name].to_numpy(str), np.asarray(ours[name], str)):
            moved[name] = f"{name}_input"
            while moved[name] in given:
                moved[name] += "_input"
    return moved


def with_columns(given: pd.DataFrame, **ours: Any) -> pd.DataFrame:
    """As `assign`, but no column of the user's is lost."""
    return given.rename(columns=moved_columns(given, ours)).assign(**ours)


def split_options(options: Iterable[str], known: Container[str] = ()) -> list[str]:
    """An option is one name, or several with commas between. A `known` name may itself hold a comma."""
    return [name for text in options for name in ([text] if text in known else map(str.strip, text.split(",")))]


def as_labels(column: pd.Series) -> pd.Categorical:
    labels = pd.Categorical(column.astype(float) if column.dtype == np.float16 else column).remove_unused_categories()
    # Whole numbers turn into floats beside a missing value, and '3.0' is not what their owner calls them.
    return labels.rename_categories(pd.Series(labels.categories).convert_dtypes().astype(str).tolist())


def as_times(column: pd.Series, where: str) -> np.ndarray:
    """Numbers that rise with time, from numbers, ordered categories, or labels such as 'E12.5' or 'day 3'.

    `where` names the column at the start of a message.
    """
    if column.isna().any():
        raise InputError(f"{where} is empty for {column.isna().sum():,} cells. Fill it in, or drop them.")
    if column.nunique() < 2:
        raise InputError(f"{where} has one value, so it gives no order.")
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float)
    labels = as_labels(column)
    # Numbers come before the order of categories, which R and pandas make alphabetical by default.
    wordings = {NUMBER.sub("#", label).replace(" ", "").lower() for label in labels.categories}
    if len(wordings) == 1 and wordings.pop().count("#") == 1:
        numbers = [float(NUMBER.findall(label)[0].replace(",", ".")) for label in labels.categories]
        return np.array(numbers)[labels.codes]
    if labels.ordered:
        return labels.codes.astype(float)
    raise InputError(
        f"{where} has values with no plain order ({', '.join(labels.categories[:6])}). Give numbers in one unit."
    )
