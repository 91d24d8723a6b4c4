"""The columns that users keep about their cells, read as labels or as times, and kept beside ours."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fateflow.core.messages import listing
from fateflow.errors import InputError

NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)?")
# How R, pandas and spreadsheets write a missing value as text. 'None' is absent, since it names real treatments.
BLANKS = ("", "NA", "N/A", "n/a", "NaN", "nan", "<NA>", "#N/A", "NA_character_")
SAMPLE_COLUMNS = ("sample", "sample_id", "sample_name", "batch", "batch_id", "library", "library_id", "orig.ident")
MAX_SAMPLES = 500  # Each has an ambient level for every gene.
RUNNING_NUMBER = re.compile(r"(\d{1,9})(?:\.0|-\d+)?")  # anndata adds a suffix where joined tables repeat one.


def require_column(obs: pd.DataFrame, key: str, option: str, name: str) -> pd.Series:
    if key not in obs:
        raise InputError(f"{option}: {name} has no column '{key}' (found: {', '.join(map(str, obs)) or 'none'}).")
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


def set_aside(given: pd.DataFrame, ours: Mapping[str, Any], warn: Callable[[str], None]) -> dict[str, str]:
    """As `moved_columns`, and the user hears of each."""
    moved = moved_columns(given, ours)
    for name, kept in moved.items():
        warn(f"The input's column '{name}' is now '{kept}', as fateflow writes its own.")
    return moved


def with_columns(given: pd.DataFrame, **ours: Any) -> pd.DataFrame:
    """As `assign`, but no column of the user's is lost."""
    return given.rename(columns=moved_columns(given, ours)).assign(**ours)


def split_options(options: Iterable[str], known: Container[str] = ()) -> list[str]:
    """An option is one name, or several with commas between. A `known` name may itself hold a comma."""
    return [name for text in options for name in ([text] if text in known else map(str.strip, text.split(",")))]


def is_blank(column: pd.Series) -> np.ndarray:
    return (column.isna() | column.astype(str).str.strip().isin(BLANKS)).to_numpy()


def as_labels(column: pd.Series) -> pd.Categorical:
    """Categories of text. A blank is missing, however it is spelled."""
    labels = pd.Categorical(column.astype(float) if column.dtype == np.float16 else column).remove_unused_categories()
    # Whole numbers turn into floats beside a missing value, and '3.0' is not what their owner calls them.
    texts = pd.Series(labels.categories).convert_dtypes().astype(str)
    merged, names = pd.factorize(texts.mask(is_blank(texts)))
    return pd.Categorical.from_codes(np.append(merged, -1)[labels.codes], pd.Index(names, dtype=object), labels.ordered)


def are_running_numbers(names: Iterable[object]) -> bool:
    """Whether names only number the rows of a table, which may since have been sorted, filtered or joined.

    Large numbers with wide gaps between them are ids, such as Entrez's genes or BD Rhapsody's cells.
    """
    numbers = []
    for name in names:
        if not (found := RUNNING_NUMBER.fullmatch(str(name).strip())):
            return False
        numbers.append(int(found[1]))
    return bool(numbers) and max(numbers) <= 10 * len(numbers)


def sample_column(obs: pd.DataFrame, key: str | None, option: str, warn: Callable[[str], None]) -> str | None:
    """The column that tells the samples apart: the `key` that `option` gave, or else the first usual one that does.

    'none' asks for no column. The user hears of a usual column that would have split the cells further.
    """
    if key:
        return None if key == "none" and key not in obs else key
    found = {name: as_labels(obs[name]) for name in columns_named(obs, SAMPLE_COLUMNS)}
    splitting = [name for name, labels in found.items() if len(labels.categories) > 1]
    most = min(MAX_SAMPLES, len(obs) // 2)
    sound = [name for name in splitting if len(found[name].categories) <= most and not found[name].isna().any()]
    chosen = next(
        (name for name in splitting if name in sound or name == "sample"), "sample" if "sample" in obs else None
    )
    groups = found[chosen].codes if chosen else np.zeros(len(obs))
    if unused := [name for name in splitting if splits_further(obs[name], groups)]:
        used = f"The samples are those of '{chosen}'" if chosen in splitting else "All cells count as one sample"
        warn(f"{used}, and {listing(unused)} was not used. If it tells samples or batches apart, name it in {option}.")
    return chosen


def splits_further(column: pd.Series, groups: Any) -> bool:
    """Whether some group of cells has more than one label in `column`."""
    return bool(pd.Series(as_labels(column)).groupby(np.asarray(groups)).nunique().max() > 1)


def columns_named(table: pd.DataFrame, usual: Sequence[str]) -> list[str]:
    """The columns with one of the `usual` names, in their order. Another spelling comes after the exact one."""
    spellings = sorted(table, key=lambda name: name not in usual)
    return list(dict.fromkeys(name for each in usual for name in spellings if column_key(name) == column_key(each)))


def column_key(name: object) -> str:
    """What is left of a column's name without its letter case and separators."""
    return re.sub(r"[-_. ]", "", str(name).casefold())


def as_times(column: pd.Series, where: str) -> np.ndarray:
    """Numbers that rise with time, from numbers, ordered categories, or labels such as 'E12.5' or 'day 3'.

    `where` names the column at the start of a message.
    """
    if blank := is_blank(column).sum():
        raise InputError(f"{where} is empty for {blank:,} cells. Fill it in, or drop them.")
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
