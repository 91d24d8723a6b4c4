"""The ids and symbols of genes: finding them in a table, looking genes up by name, and pairing two tables."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fateflow.core.columns import are_running_numbers, is_blank

ID_COLUMNS = ("gene_id", "gene_ids", "accession", "ensembl_id", "ensembl", "feature_id")
SYMBOL_COLUMNS = ("gene_symbol", "gene_symbols", "gene_name", "gene_names", "symbol", "feature_name", "gene")
# The version of an Ensembl id changes between releases of the annotation, while the gene stays the same.
ENSEMBL_VERSION = re.compile(r"(?<=\d{11})\.\d+(?=(?:_PAR_Y)?$)")


def without_version(ids: pd.Series) -> pd.Series:
    return ids.str.replace(ENSEMBL_VERSION, "", regex=True)


def with_ids_and_symbols(var: pd.DataFrame) -> pd.DataFrame:
    """Add `gene_id` and `gene_symbol` to a table of genes. Its index stands in for what is missing."""
    ids, symbols = _first_column(var, ID_COLUMNS), _first_column(var, SYMBOL_COLUMNS)
    if are_running_numbers(var.index):  # They name nothing, so the one kind of name that is known serves as both.
        numbers = var.index.astype(str).tolist()
        ids, symbols = symbols if ids == numbers else ids, ids if symbols == numbers else symbols
    return var.assign(gene_id=ids, gene_symbol=symbols).set_axis(pd.RangeIndex(len(var)).astype(str))


class GeneNames:
    """Looks a name up by symbol or id, or else through the orthologues, or else without regard to letter case.

    A name that several genes share finds them all.
    """

    def __init__(self, var: pd.DataFrame, orthologues: Iterable[tuple[str, str]] = ()) -> None:
        """`var` is any table of genes. `orthologues` pairs one of them with a name in the other species."""
        self._genes = len(var)
        self._exact: dict[str, set[int]] = defaultdict(set)
        named = with_ids_and_symbols(var)
        columns = [named["gene_id"], named["gene_symbol"]]
        for column in columns if are_running_numbers(var.index) else [var.index.astype(str), *columns]:
            for gene, name in enumerate(column):
                self._exact[_key(name)].add(gene)
        self._loose: dict[str, set[int]] = defaultdict(set)
        for name, genes in self._exact.items():
            self._loose[_loose_key(name)] |= genes
        paired: dict[str, set[int]] = defaultdict(set)
        for own, other in orthologues:
            paired[_loose_key(_key(other))] |= self.find(own)
        # The table overrules a likeness of names, on either side.
        in_table = set().union(*paired.values())
        self._loose = {name: genes - in_table for name, genes in self._loose.items()} | paired

    def find(self, name: str) -> set[int]:
        return self._exact.get(key := _key(name)) or self._loose.get(_loose_key(key), set())

    def is_spelled(self, name: str) -> bool:
        return _key(name) in self._exact

    def find_all(self, names: Iterable[str]) -> np.ndarray:
        """The sorted indices of the genes with any of these names."""
        return np.array(sorted(set().union(*map(self.find, names))), dtype=int)

    def mark(self, names: Iterable[str]) -> np.ndarray:
        """(genes,) whether each has one of these names."""
        return np.isin(np.arange(self._genes), self.find_all(names))

    def absent(self, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if not self.find(name)]


class GenePairs(NamedTuple):
    key: str  # What they were paired by, in words.
    columns: np.ndarray  # (own genes,) each one's position in the other table, or -1
    by_case: bool  # Whether letter case had to be ignored, as between mouse and human.

    @property
    def shared(self) -> int:
        return int((self.columns >= 0).sum())


def pair_genes(own: pd.DataFrame, other: pd.DataFrame) -> GenePairs:
    """Pair two tables of genes by whichever key pairs the most. A name for two genes on either side pairs none."""
    own, other = with_ids_and_symbols(own), with_ids_and_symbols(other)
    # A table with one kind of name has it in both columns, so the crossed pairs are covered.
    has_both = any((table["gene_id"] != table["gene_symbol"]).any() for table in (own, other))
    has_ids = has_both or own["gene_id"].str.startswith("ENS").mean() > 0.5
    found = []
    for column, key in {"gene_id": "ids" if has_ids else "symbols", "gene_symbol": "symbols"}.items():
        names = own[column], other[column]
        found.append(GenePairs(key, _paired(*names), False))
        found.append(GenePairs(f"{key} without versions", _paired(*map(without_version, names)), False))
    best = max(found, key=lambda pairs: pairs.shared)
    symbols = own["gene_symbol"].str.casefold(), other["gene_symbol"].str.casefold()
    loose = GenePairs("symbols without regard to case", _paired(*symbols), True)
    return loose if loose.shared > 2 * best.shared else best


def _paired(own: pd.Series, other: pd.Series) -> np.ndarray:
    single = ~other.duplicated(keep=False).to_numpy()
    columns = pd.Series(np.flatnonzero(single), other[single]).reindex(own, fill_value=-1).to_numpy()
    return np.where(own.duplicated(keep=False), -1, columns)


def _key(name: str) -> str:
    return ENSEMBL_VERSION.sub("", name.strip())


def _loose_key(key: str) -> str:
    """Seurat turns `_` in a gene's name into `-`, and R's tables turn `-` into a dot."""
    return key.casefold().replace("_", "-").replace(".", "-")


def _first_column(var: pd.DataFrame, names: tuple[str, ...]) -> list[str]:
    columns = {str(column).casefold(): column for column in var}
    index = var.index.to_numpy(str)
    name = next((columns[name] for name in names if name in columns), None)
    if name is None:
        return index.tolist()
    return np.where(is_blank(var[name]), index, var[name].to_numpy(str)).tolist()
