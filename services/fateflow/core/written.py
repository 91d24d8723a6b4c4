"""Writing into the user's AnnData, with a record of what is ours. A later call replaces that, and nothing of theirs."""

import json
from collections.abc import Container, Mapping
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
    """What `owner` writes to `adata`. A column that the user has since changed is theirs."""

    def __init__(self, adata: AnnData, owner: str) -> None:
        self.adata, self.owner = adata, owner

    def places(self) -> list[Place]:
        """In the order in which they were first written."""
        return list(self._standing(self._own()))

    def displaced(self) -> dict[str, str]:
        """For each of these columns of `obs` that took the name of one of the user's, the name that theirs has now."""
        own = {place: note for place, note in self._own().items() if note.get("displaced") in self.adata.obs}
        return {name: note["displaced"] for (part, name), note in self._standing(own).items() if part == "obs"}

    def put(self, part: str, entries: Mapping[str, Any]) -> None:
        """To "layers", "obsm", "uns" or the like. As in scanpy, this replaces whatever has the same name."""
        own_copy(self.adata)
        notes = self._notes()
        getattr(self.adata, part).update(entries)
        self._save(notes | {(part, name): {"owner": self.owner} for name in entries})

    def put_columns(self, part: str, ours: pd.DataFrame, listener: Listener) -> dict[str, str]:
        """To "obs" or "var", by position. Returns the new names of the others' columns that made way."""
        own_copy(self.adata)
        table, uns, notes, own = getattr(self.adata, part), self.adata.uns, self._notes(), self._own()
        earlier = self._standing({(part, name): own[part, name] for name in ours if (part, name) in own})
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
            table[name] = column.array
            marks = {"probes": _probes(table[name]), "rows": len(table), "digest": _digest(table[name])}
            notes[part, name] = note | {"owner": self.owner} | marks
        self._save(notes)
        for name, record in uns.items():
            if part == "obs" and name.rpartition("_")[2] == "fit" and isinstance(record, dict):
                follow_moves(record, moved)
        return moved

    def remove(self, kept: Container[Place] = ()) -> None:
        """All that this owner wrote, but for the places that are `kept`."""
        own_copy(self.adata)
        gone = {place: note for place, note in self._own().items() if place not in kept}
        for part, name in (standing := self._standing(gone)):
            del getattr(self.adata, part)[name]
        for name in (name for part, name in standing if part in TABLES):
            self.adata.uns.pop(f"{name}_colors", None)
        if gone:
            self._save({place: note for place, note in self._notes().items() if place not in gone})

    def _notes(self) -> Notes:
        return {(part, name): note for part, name, note in json.loads(self.adata.uns.get(WRITTEN, "[]"))}

    def _own(self) -> Notes:
        return {place: note for place, note in self._notes().items() if note["owner"] == self.owner}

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


def own_copy(adata: AnnData) -> None:
    """A view becomes an object of its own, as in scanpy, so that its parent is not changed."""
    if adata.is_view:
        adata._init_as_actual(adata.copy())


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
