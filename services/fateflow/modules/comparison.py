"""How the modules relate to Leiden clusters and to MOFA factors."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from fateflow.modules.overlap import chance_overlaps

RESOLUTIONS = (0.3, 0.75, 1.5)
PUBLISHED_RESOLUTION = 0.75


def leiden_agreement(leiden: Mapping[float, np.ndarray], cell_shares: np.ndarray) -> pd.DataFrame:
    """At each resolution, the adjusted mutual information of the clusters with each cell's leading module."""
    rows = [
        (resolution, labels.max() + 1, adjusted_mutual_information(labels, cell_shares.argmax(1)))
        for resolution, labels in leiden.items()
    ]
    return pd.DataFrame(rows, columns=["resolution", "clusters", "mutual_information"])


def adjusted_mutual_information(labels: np.ndarray, others: np.ndarray) -> float:
    """Vinh et al. 2010, JMLR 11:2837, with the mean of the entropies. scikit-learn's takes half a second to import."""
    table, cells = pd.crosstab(labels, others).to_numpy(), len(labels)
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    by_chance = 0.0
    for row, column in itertools.product(rows, columns):
        shared, chances = chance_overlaps(row, column, cells, least=1)
        by_chance += chances @ special.rel_entr(shared, row * column / cells) / cells
    found = special.rel_entr(table, np.outer(rows, columns) / cells).sum() / cells
    room = special.entr(np.r_[rows, columns] / cells).sum() / 2 - by_chance
    return float((found - by_chance) / room) if room > 1e-9 else 1.0


def loading_correlations(loadings: np.ndarray, signature: np.ndarray) -> np.ndarray:
    """(M, factors) Pearson r over genes. MOFA saw genes on one scale, so each gene's signature is put on one too."""
    relative = signature / signature.mean(0).clip(1e-30)
    with np.errstate(invalid="ignore"):  # A factor that MOFA switched off has no loadings.
        return np.nan_to_num(np.corrcoef(relative, loadings.T)[: len(signature), len(signature) :])
