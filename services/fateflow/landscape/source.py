"""An input, whatever its format."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True)
class Source:
    name: str  # What the user calls the file.
    values: sparse.csr_matrix  # (cells, genes) finite, with no stored zeros
    genes: pd.Index
    annotations: pd.DataFrame  # Indexed by the cells' names.
    time_key: str | None = None  # The column whose name says that it holds capture times.
    embedding: np.ndarray | None = None  # (cells, 2)


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name as the file spells it. Letter case decides only where it has to."""
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    return wanted if wanted in alike else alike[0] if len(set(alike)) == 1 else None
