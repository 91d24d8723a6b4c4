"""Mending the user's tables so that an h5ad can hold them. A step does this before its slow work."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.messages import listing

RESERVED_NAMES = ("", ".", "_index", "__categories")  # By HDF5 or by anndata.


def writable_table(table: pd.DataFrame, warn: Callable[[str], None]) -> pd.DataFrame:
    """A copy of `obs`, `var` or a like table. Columns that had to be renamed are reported."""
    index = pd.Index([_text(name) for name in table.index], dtype=object)
    columns = [_writable_column(table.iloc[:, position]) for position in range(table.shape[1])]
    mended = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(len(table))).set_axis(index)
    mended.columns = pd.Index(_writable_names(table.columns, warn), dtype=object)
    name = table.index.name
    fits = isinstance(name, str) and name not in (*RESERVED_NAMES, *mended.columns) and "/" not in name
    return mended.rename_axis(name if fits else None)


def writable_entries(entries: Mapping[str, Any], names: pd.Index, warn: Callable[[str], None]) -> dict[str, Any]:
    """A copy of `obsm` or `varm`, whose rows have these `names`."""
    kept = {}
    for key, entry in zip(_writable_names(entries, warn), entries.values(), strict=True):
        if isinstance(entry, pd.DataFrame):
            kept[key] = writable_table(entry, warn).set_axis(names.rename(None))
        elif sparse.issparse(entry):
            kept[key] = entry if entry.format in ("csr", "csc") else entry.tocsr()
        elif isinstance(entry, np.ndarray):
            kept[key] = entry if entry.dtype.kind in "biufc" else entry.astype(str).astype(object)
        else:
            warn(f"'{key}' is neither an array nor a table, and is left out.")
    return kept


def _writable_names(given: Iterable[object], warn: Callable[[str], None]) -> list[str]:
    wanted = [_text(name) for name in given]
    names: dict[str, str] = {}
    for name in wanted:
        new = name.replace("/", "_")
        while new in RESERVED_NAMES or new in names or (new != name and new in wanted):
            new += "_input"
        names[new] = name
    if changed := {new: old for new, old in names.items() if new != old}:
        warn(f"An h5ad cannot hold the names {listing(changed.values())}. They are now {listing(changed)}.")
    return list(names)


def _writable_column(column: pd.Series) -> Any:
    column = column.reset_index(drop=True)
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        if isinstance(categories.dtype, np.dtype) and categories.dtype.kind in "biuf":
            return column.array
        return _text_categories(column.cat.codes.to_numpy(), categories, column.cat.ordered)
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(column)
        if kind == "boolean":
            return column.astype("boolean" if column.isna().any() else bool).array
        if kind in ("integer", "floating", "mixed-integer-float"):
            column = pd.to_numeric(column)
    if column.dtype.kind in "biufc":
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy(np.float32 if column.dtype == np.float16 else column.dtype.newbyteorder("="))
        if column.dtype.kind == "f":
            return column.to_numpy(float, na_value=np.nan)
        return column.astype("boolean" if column.dtype.kind == "b" else "Int64").array
    texts = column.astype(object).map(_text, na_action="ignore")
    if texts.isna().any():  # Only categories can be missing in every version of the format.
        codes, names = pd.factorize(texts, sort=True)
        return _text_categories(codes, names, False)
    return texts.astype(object)


def _text_categories(codes: np.ndarray, categories: Iterable[object], ordered: bool) -> pd.Categorical:
    merged, texts = pd.factorize(np.array([_text(category) for category in categories], object))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(texts, dtype=object), ordered)


def _text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).replace("\0", "")
