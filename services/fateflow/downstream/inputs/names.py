"""Finding the fitted genes under the names that lists, gene sets and motifs give them."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fateflow.core.genes import ENSEMBL_VERSION


class GeneNames:
    """A name matches by symbol or id, or else through the orthologues, or else without regard to letter case."""

    def __init__(self, var: pd.DataFrame, orthologues: Iterable[tuple[str, str]] = ()) -> None:
        """`orthologues` pairs one of these genes with a name in the other species."""
        self._exact: dict[str, set[int]] = defaultdict(set)
        for column in (var.index, *(var[key] for key in ("gene_symbol", "gene_id") if key in var)):
            for gene, name in enumerate(column):
                self._exact[_key(str(name))].add(gene)
        self._loose: dict[str, set[int]] = defaultdict(set)
        for name, genes in self._exact.items():
            self._loose[name.casefold()] |= genes
        paired: dict[str, set[int]] = defaultdict(set)
        for own, other in orthologues:
            paired[_key(other).casefold()] |= self.find(own)
        # The table overrules a likeness of names, on either side.
        in_table = set().union(*paired.values())
        self._loose = {name: genes - in_table for name, genes in self._loose.items()} | paired

    def find(self, name: str) -> set[int]:
        return self._exact.get(key := _key(name)) or self._loose.get(key.casefold(), set())

    def is_spelled(self, name: str) -> bool:
        return _key(name) in self._exact

    def find_all(self, names: Iterable[str]) -> np.ndarray:
        """The sorted indices of the genes with any of these names."""
        return np.array(sorted(set().union(*map(self.find, names))), dtype=int)


def _key(name: str) -> str:
    return ENSEMBL_VERSION.sub("", name.strip())
