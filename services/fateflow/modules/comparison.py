"""How the modules relate to Leiden clusters and to MOFA factors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

RESOLUTIONS = (0.3, 0.75, 1.5)
PUBLISHED_RESOLUTION = 0.75


def leiden_agreement(leiden: Mapping[float, np.ndarray], cell_shares: np.ndarray) -> pd.DataFrame:
    """At each resolution, the adjusted mutual information of the clusters with each cell's leading module."""
    rows = [
        (resolution, labels.max() + 1, adjusted_mutual_info_score(labels, cell_shares.argmax(1)))
        for resolution, labels in leiden.items()
    ]
    return pd.DataFrame(rows, columns=["resolution", "clusters", "mutual_information"])


def loading_correlations(loadings: np.ndarray, signature: np.ndarray) -> np.ndarray:
    """(M, factors) Pearson r over genes. MOFA saw genes on one scale, so each gene's signature is put on one too."""
    relative = signature / signature.mean(0).clip(1e-30)
    with np.errstate(invalid="ignore"):  # A factor that MOFA switched off has no loadings.
        return np.nan_to_num(np.corrcoef(relative, loadings.T)[: len(signature), len(signature) :])
