"""The expression to analyse, whatever its format."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from scipy import sparse

from fateflow.core.columns import are_running_numbers, split_options
from fateflow.core.genes import GeneNames, with_ids_and_symbols
from fateflow.core.matrices import as_points, layers_of, whole_csr
from fateflow.core.messages import listing
from fateflow.core.packed import CountMatrix, PackedCounts, pack_counts
from fateflow.errors import InputError
from fateflow.settings.spelling import option
from fateflow.settings.uncertainty import UncertaintySettings

CELLS_FOR_PACKING = 10_000


@dataclass(frozen=True)
class Source:
    name: str  # What the user calls it.
    values: CountMatrix  # (cells, genes) finite, with no stored zeros
    obs: pd.DataFrame
    var: pd.DataFrame
    time_key: str | None = None  # The column whose name says that it holds capture times.
    embedding: np.ndarray | None = None  # (cells, 2)
    borrowed: bool = False  # Whether `values` may be the user's own array, which must stay as it is.
    colours: dict[str, Any] = field(default_factory=dict)  # scanpy's `<column>_colors`, from `uns`

    @cached_property
    def cells(self) -> pd.Index:
        """Their names, made distinct."""
        return make_index_unique(self.obs.index.astype(str))

    @cached_property
    def genes(self) -> pd.Index:
        """Their names, made distinct."""
        numbered = are_running_numbers(self.var.index)
        names = with_ids_and_symbols(self.var)["gene_symbol"] if numbered else self.var.index
        return make_index_unique(pd.Index(names.to_numpy(str), dtype=object))


def source_of(data: Any, name: str, settings: UncertaintySettings, *, borrowed: bool) -> Source:
    """From an AnnData, in memory or in its file. Only the one matrix is loaded."""
    held = layers_of(data) + ["X"] * (data.X is not None)
    wanted = settings.layer or ("counts" if settings.droplet and "counts" in held else "X")
    if wanted not in held:
        raise InputError(f"{name} has no matrix '{wanted}' (found: {listing(held)}). Name one with {option('layer')}.")
    obs, var = (table.rename(columns=str) for table in (data.obs, data.var))
    ignored = _ignored_genes(obs, var, name, settings)
    values = _loaded(data.X if wanted == "X" else data.layers[wanted], packed=settings.droplet and not borrowed)
    if ignored.any():
        values, var = values[:, ~ignored], var[~ignored]
    if not isinstance(values, PackedCounts):  # Those are whole numbers.
        _require_finite(values, obs.index, var.index, name)
    colours = {key: data.uns[key] for key in data.uns if key.endswith("_colors")}
    embedding = embedding_of(data, settings.embedding)
    return Source(name, values, obs, var, embedding=embedding, borrowed=borrowed, colours=colours)


def _loaded(matrix: Any, *, packed: bool) -> CountMatrix:
    if packed and matrix.shape[0] > CELLS_FOR_PACKING:
        with suppress(InputError):  # They are no raw counts.
            return pack_counts(matrix, "", "")
    values = whole_csr(matrix)
    # anndata keeps a file's two index types as they are, and scipy cannot step through rows if they differ.
    return sparse.csr_matrix((values.data, values.indices, values.indptr), values.shape)


def embedding_of(data: Any, key: str | None) -> np.ndarray | None:
    found = [name for name in (key, f"X_{key}") if key and name in data.obsm]
    points = as_points(data.obsm[found[0]]) if found else None
    return None if points is None else points[:, :2].astype(float)


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name as the file spells it. Letter case decides only where it has to."""
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    return wanted if wanted in alike else alike[0] if len(set(alike)) == 1 else None


def _ignored_genes(obs: pd.DataFrame, var: pd.DataFrame, name: str, settings: UncertaintySettings) -> np.ndarray:
    if not (ignored := split_options(settings.ignore, var.index)):
        return np.zeros(len(var), bool)
    names = GeneNames(var)
    if absent := [each for each in names.absent(ignored) if each not in obs]:
        raise InputError(f"{option('ignore')}: {name} has no gene {listing(absent)}. Check the names.")
    return names.mark(ignored)


def _require_finite(values: sparse.csr_matrix, cells: pd.Index, genes: pd.Index, name: str) -> None:
    if not np.isfinite([values.data.min(initial=0), values.data.max(initial=0)]).all():
        entry = int(np.isfinite(values.data).argmin())
        cell, gene = cells[int(np.searchsorted(values.indptr, entry, "right")) - 1], genes[values.indices[entry]]
        raise InputError(f"{name}: the cell '{cell}' has no value for '{gene}'. Fill it in, or drop the cell or gene.")
