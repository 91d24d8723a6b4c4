"""Writing into the user's AnnData, with a record of what is ours. A later call replaces that, and nothing of theirs."""

import json
import warnings
from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.columns import set_aside
from fateflow.core.progress import Listener

WRITTEN = "fateflow_written"  # In `uns`, as JSON, since an h5ad cannot hold every name as a key.
TABLES = ("obs", "var")
COLUMN_OPTIONS = ("cluster_key", "batch_key", "time_key")  # Those of a fit that name a column of `obs`.
PROBES = 50  # Rows whose values tell our column from one that the user has since put there, even in a subset.

Place = tuple[str, str]  # A part, such as "obs", and a name in it.
Notes = dict[Place, dict[str, Any]]


class Written:
    """What `owner` writes to `adata`, from the `fit` under that key if any. A column since changed is the user's."""

    def __init__(self, adata: AnnData, owner: str, fit: str | None = None) -> None:
        self.adata, self._mark = adata, {"owner": owner, "fit": fit}

    def places(self, chosen: Callable[[Place], bool]) -> list[Place]:
        """In the order in which they were first written."""
        return list(self._standing(self._own(self._notes(), chosen)))

    def holds(self, part: str, name: str) -> bool:
        return bool(self.places(lambda place: place == (part, name)))

    def displaced(self) -> dict[str, str]:
        """For each of these columns of `obs` that took the name of one of the user's, the name that theirs has now."""
        notes = self._notes()
        own = self._own(notes, lambda place: place[0] == "obs" and notes[place].get("displaced") in self.adata.obs)
        return {name: note["displaced"] for (_, name), note in self._standing(own).items()}

    def put(self, part: str, entries: Mapping[str, Any]) -> None:
        """To "layers", "obsm", "uns" or the like. As in scanpy, this replaces whatever has the same name."""
        own_copy(self.adata)
        getattr(self.adata, part).update(entries)
        self._save(self._notes() | {(part, name): self._mark for name in entries})

    def put_columns(self, part: str, ours: pd.DataFrame, listener: Listener) -> dict[str, str]:
        """To "obs" or "var", by position. Returns the new names of the others' columns that made way."""
        own_copy(self.adata)
        table, uns, notes = getattr(self.adata, part), self.adata.uns, self._notes()
        earlier = self._standing(self._own(notes, lambda place: place[0] == part and place[1] in ours))
        moved = set_aside(table, {name: ours[name] for name in ours if (part, name) not in earlier}, listener.warn)
        table.columns = [moved.get(name, name) for name in table]
        for name, column in ours.items():
            note, colours = earlier.get((part, name), {}), f"{name}_colors"
            if name in moved:
                note["displaced"] = moved[name]
                if colours in uns:
                    uns[f"{moved[name]}_colors"] = uns.pop(colours)
            elif name in table and _categories(table[name]) != _categories(column):
                uns.pop(colours, None)
            with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):  # Over 100 columns.
                table[name] = column.array
            marks = {"probes": _probes(table[name]), "rows": len(table), "digest": _digest(table[name])}
            notes[part, name] = note | self._mark | marks
        self._save(notes)
        for name, record in uns.items():
            if part == "obs" and name.rpartition("_")[2] == "fit" and isinstance(record, dict):
                follow_moves(record, moved)
        return moved

    def remove(self, goes: Callable[[Place], bool]) -> None:
        """Of what this owner wrote."""
        notes = self._notes()
        self._remove(self._own(notes, goes), notes)

    def remove_fit(self, kept: Container[Place], given_up: Container[Place]) -> None:
        """All that any owner wrote from this fit, but for what is `kept`. What is `given_up` becomes the user's."""
        notes = {place: note for place, note in self._notes().items() if place not in given_up}
        of_fit = {place: note for place, note in notes.items() if note.get("fit") == self._mark["fit"]}
        self._remove({place: note for place, note in of_fit.items() if place not in kept}, notes)

    def _remove(self, gone: Notes, notes: Notes) -> None:
        own_copy(self.adata)
        for part, name in (standing := self._standing(gone)):
            del getattr(self.adata, part)[name]
        for name in (name for part, name in standing if part in TABLES):
            self.adata.uns.pop(f"{name}_colors", None)
        self._save({place: note for place, note in notes.items() if place not in gone})

    def _notes(self) -> Notes:
        text = np.asarray(self.adata.uns.get(WRITTEN, "[]"), object).item()  # R may write it as a list of one.
        return {(part, name): note for part, name, note in json.loads(text)}

    def _own(self, notes: Notes, chosen: Callable[[Place], bool]) -> Notes:
        return {place: note for place, note in notes.items() if note["owner"] == self._mark["owner"] and chosen(place)}

    def _standing(self, notes: Notes) -> Notes:
        """Less what the user has since removed or changed."""
        notes = {(part, name): note for (part, name), note in notes.items() if name in getattr(self.adata, part)}
        for part in TABLES:
            if probes := {name: note["probes"] for (its, name), note in notes.items() if its == part}:
                table = getattr(self.adata, part)
                rows = np.flatnonzero(table.index.isin(set().union(*probes.values())))
                for name, values in probes.items():
                    seen, note = _as_text(table[name], rows), notes[part, name]
                    is_edited = len(table) == note["rows"] and _digest(table[name]) != note["digest"]
                    if is_edited or not {(row, values[row]) for row, _ in seen if row in values} <= set(seen):
                        del notes[part, name]
        return notes

    def _save(self, notes: Notes) -> None:
        self.adata.uns[WRITTEN] = json.dumps([[*place, note] for place, note in notes.items()])


def follow_moves(record: dict[str, Any], moved: Mapping[str, str]) -> None:
    """A fit's `record` goes on naming the columns that it read, under their new names."""
    keys = {name: record[name] for name in COLUMN_OPTIONS if name in record}
    record |= {name: moved[column] for name, column in keys.items() if column in moved}


def describes_columns(key: str) -> bool:
    """Whether an entry of `uns` goes wherever `obs` and `var` go."""
    return key in (WRITTEN, "cluster_source") or key.endswith("_colors")


def own_copy(adata: AnnData) -> None:
    """A view becomes an object of its own, as in scanpy, so that its parent is not changed."""
    if adata.is_view:
        adata._init_as_actual(adata.to_memory(copy=True) if adata.isbacked else adata.copy())


def _digest(column: pd.Series) -> int:
    """The same for any order of the rows."""
    return int(pd.util.hash_pandas_object(column, index=False).to_numpy().sum())


def _probes(column: pd.Series) -> dict[str, str]:
    """Evenly spaced rows, and the first of each category, so that renaming any one shows."""
    rows = np.linspace(0, len(column) - 1, min(PROBES, len(column))).astype(int)
    if isinstance(column.dtype, pd.CategoricalDtype):
        rows = np.union1d(rows, np.unique(column.cat.codes, return_index=True)[1])
    return dict(_as_text(column, rows))


def _as_text(column: pd.Series, rows: np.ndarray) -> list[tuple[str, str]]:
    values = np.asarray(column.array[rows].astype(object))
    texts = np.where(pd.isna(values), "", values)
    return list(zip(map(str, column.index[rows].tolist()), map(str, texts), strict=True))


def _categories(column: pd.Series) -> list[Any]:
    return list(getattr(column.dtype, "categories", ()))
