"""Checking the cells that a fit is given. Nothing here is slow to import, so bad input is refused at once."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fateflow.core.columns import MAX_SAMPLES, as_labels, require_column, sample_column
from fateflow.core.compact import CompactRows
from fateflow.core.counts import LAYERS, Counts, row_chunks
from fateflow.core.lazy_rows import LazyRows
from fateflow.core.limits import MIN_CELLS
from fateflow.core.matrices import layers_of
from fateflow.core.messages import listing
from fateflow.core.progress import Listener
from fateflow.core.written import describes_columns
from fateflow.errors import InputError
from fateflow.settings.spelling import option

# Of the mean over genes. A gene that no empty droplet happened to show is rare there, not absent.
LEAST_AMBIENT_SHARE = 0.02
OTHER_COUNT_LAYERS = ("ambiguous", "spanning")


@dataclass(frozen=True)
class Dataset:
    name: str  # What the user calls it.
    obs: pd.DataFrame
    var: pd.DataFrame
    obsm: dict[str, Any]
    uns: dict[str, Any]  # What describes the columns: scanpy's `<column>_colors`, and which ones we made.
    batch_key: str | None
    batch_names: list[str]
    counts: Counts

    @property
    def is_empty(self) -> np.ndarray:
        """(cells,) true for those with no counts"""
        return self.counts.layer_totals.sum(0) == 0

    def of_cells(self, kept: np.ndarray) -> Self:
        """`kept` is (cells,), and true for those that stay."""
        if kept.all():
            return self
        _require_cells(int(kept.sum()), self.name)
        counts = self.counts.of_cells(kept)
        batches, batch = np.unique(counts.batch, return_inverse=True)
        return replace(
            self,
            obs=self.obs[kept],
            obsm={key: entry[kept] for key, entry in self.obsm.items()},
            batch_names=[self.batch_names[at] for at in batches],
            counts=replace(counts, batch=batch, empty_droplet=counts.empty_droplet[batches]),
        )

    def of_genes(self, genes: np.ndarray) -> Self:
        """`genes` are in rising order."""
        return replace(self, var=self.var.iloc[genes], counts=self.counts.of_genes(genes))

    def loaded(self) -> Self:
        """With the counts in memory, and all of them checked."""
        layers = self.counts.unspliced, self.counts.spliced
        unspliced, spliced = (CompactRows(row_chunks(layer), self.counts.genes) for layer in layers)
        require_both_layers(np.array([unspliced.nnz, spliced.nnz]), self.name)
        require_different_layers(unspliced == spliced, self.name)
        return replace(self, counts=replace(self.counts, unspliced=unspliced, spliced=spliced))


def checked_dataset(source: Any, name: str, batch_key: str | None, listener: Listener) -> Dataset:
    """`source` is an AnnData, or a stored one whose layers give a few rows at a time."""
    return lazy_dataset(source, name, batch_key, listener).loaded()


def lazy_dataset(source: Any, name: str, batch_key: str | None, listener: Listener) -> Dataset:
    """The counts stay in `source`, and are checked as they are read."""
    obs, var, found = source.obs, source.var, layers_of(source)
    _require_layers(found, name)
    _require_cells(len(obs), name)
    unspliced, spliced = (LazyRows.of(source.layers[layer], layer, name) for layer in LAYERS)
    if others := [layer for layer in found if layer.casefold() in OTHER_COUNT_LAYERS]:
        listener.warn(f"The layer {listing(others)} was not used. Preparing the counts can add it to the other two.")

    batches = pd.Categorical(["all"] * len(obs))
    if batch_key := sample_column(obs, batch_key, option("batch_key"), listener.warn):
        batches = as_labels(require_column(obs, batch_key, option("batch_key"), name))
        require_few_labels(batches, MAX_SAMPLES, batch_key, option("batch_key"), name)
        if batches.isna().any():
            raise InputError(f"{name}: {batches.isna().sum()} cells have no '{batch_key}'. Fill it in, or drop them.")
    names, ambient = list(batches.categories), [source.varm.get(f"ambient_{layer}") for layer in LAYERS]
    counts = Counts(unspliced, spliced, batches.codes.astype(np.int64), _empty_droplets(ambient, names, len(var)))
    uns = {key: source.uns[key] for key in source.uns if describes_columns(key)}
    return Dataset(name, obs, var, dict(source.obsm), uns, batch_key, names, counts)


def require_few_labels(labels: pd.Categorical, most: int, key: str, option: str, name: str) -> None:
    if len(labels.categories) > min(most, len(labels) // 2):
        raise InputError(
            f"{name}: the column '{key}' has {len(labels.categories):,} different values among {len(labels):,} cells, "
            f"and the fit takes at most {min(most, len(labels) // 2)}. Give {option} another, or 'none'."
        )


def without_empty(dataset: Dataset, is_empty: np.ndarray, listener: Listener) -> Dataset:
    if is_empty.any():
        names = listing(dataset.obs.index[is_empty], 3)
        listener.warn(f"{is_empty.sum():,} cells have no counts, and are left out: {names}.")
    return dataset.of_cells(~is_empty)


def require_both_layers(totals: np.ndarray, name: str) -> None:
    """`totals` is (2,), and zero for a layer with no counts."""
    for layer in np.array(LAYERS)[totals == 0]:
        raise InputError(f"{name}: the layer '{layer}' holds no counts. Velocity needs both: count with introns.")


def require_different_layers(are_same: bool, name: str) -> None:
    if are_same:
        raise InputError(f"{name}: the layers 'spliced' and 'unspliced' are the same. One is a copy: count them again.")


def _require_cells(cells: int, name: str) -> None:
    if cells < MIN_CELLS:
        raise InputError(f"{name} has too few cells to fit: {cells}, where at least {MIN_CELLS} are needed.")


def _require_layers(found: list[str], name: str) -> None:
    if missing := [f"'{layer}'" for layer in sorted(LAYERS) if layer not in found]:
        raise InputError(
            f"{name} has no {' or '.join(missing)} layer (found: {', '.join(found) or 'none'}). Velocity needs "
            "intronic counts: start from FASTQ, or name your layers to 'fateflow prepare'."
        )


def _empty_droplets(tables: list[Any], batches: list[str], genes: int) -> np.ndarray:
    """(batches, 2, genes) from the genes x samples tables that `prepare` writes. NaN where there is no measurement."""
    profiles = np.full((len(batches), len(LAYERS), genes), np.nan, np.float32)
    for layer, table in enumerate(tables):
        if isinstance(table, pd.DataFrame):
            for batch, profile in enumerate(table.reindex(columns=batches).to_numpy(float).T):
                if np.isfinite(profile).all() and profile.min() >= 0 and profile.any():
                    profiles[batch, layer] = profile + LEAST_AMBIENT_SHARE * profile.mean()
    return profiles
