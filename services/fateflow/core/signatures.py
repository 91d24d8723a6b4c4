"""What each module of a fit expresses, over all expressed genes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Signatures:
    molecules: np.ndarray  # (M, genes) spliced molecules detected at steady state, in a cell whose detection is 1
    modules: pd.DataFrame  # `time`, `follows`, `spare` and `cluster`, by name
    genes: pd.DataFrame  # `gene_id` and `gene_symbol`
    cluster_shares: pd.DataFrame  # (M, clusters) the mean part of a cell's RNA that the module made
    verdict: str  # On the direction of the fit's time.
