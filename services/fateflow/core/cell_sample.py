"""A sample of a large fit's cells that keeps its rare stretches, and their counts of the genes that were not fitted."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.columns import as_labels
from fateflow.core.genes import with_ids_and_symbols

SAMPLE_CELLS, LEAST_OF_A_STRETCH = 8000, 300
LEAST_EXPRESSING_CELLS = 3
OTHER_GENES = "other_genes"  # In `obsm` and `uns` of a `velocity.h5ad`.


class Expression(NamedTuple):
    """Spliced counts of the sampled cells: the fitted genes, and then every other that is expressed."""

    cells: np.ndarray
    var: pd.DataFrame  # `gene_id` and `gene_symbol`
    counts: sparse.csr_matrix

    @property
    def genes(self) -> np.ndarray:
        return self.var.index.to_numpy(str)


def sample_cells(stretch: pd.Series) -> np.ndarray:
    """Sorted positions. Within a stretch every cell has the same chance."""
    codes, rng, chosen = as_labels(stretch).codes, np.random.default_rng(0), []
    for code in np.unique(codes):
        own = np.flatnonzero(codes == code)
        chosen.append(rng.permutation(own)[: max(SAMPLE_CELLS * len(own) // len(codes), LEAST_OF_A_STRETCH)])
    return np.sort(np.concatenate(chosen))


def named_genes(var: pd.DataFrame) -> pd.DataFrame:
    return with_ids_and_symbols(var)[["gene_id", "gene_symbol"]].set_axis(var.index.astype(str).rename(None))


def expressed(counts: sparse.csr_matrix, among: np.ndarray) -> np.ndarray:
    """Those of the genes `among` that have counts in a few cells."""
    return among[np.bincount(counts.indices, minlength=counts.shape[1])[among] >= LEAST_EXPRESSING_CELLS]


def other_genes(spliced: Any, var: pd.DataFrame, unfitted: np.ndarray, stretch: pd.Series) -> tuple[Any, pd.DataFrame]:
    """The entries for `obsm` and `uns`. The matrix has a row for every cell. Its last column marks the sample."""
    cells = sample_cells(stretch)
    counts = spliced[cells]
    genes = expressed(counts, unfitted)
    rows = sparse.hstack([counts[:, genes], np.ones((len(cells), 1), int)], "csr")
    lengths = np.zeros(len(stretch), int)
    lengths[cells] = np.diff(rows.indptr)
    parts = rows.data.astype(np.min_scalar_type(rows.data.max())), rows.indices, np.r_[0, lengths.cumsum()]
    return sparse.csr_matrix(parts, (len(stretch), len(genes) + 1)), named_genes(var).iloc[genes]
