"""A slide, once it has been read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse


class TissueImage(NamedTuple):
    pixels: np.ndarray  # (height, width, colours)
    scale: float  # Its pixels in one unit of the coordinates.
    kind: str  # "hires" or "lowres"


@dataclass(frozen=True)
class Slide:
    source: str  # What the user calls the file of its counts.
    counts: sparse.csr_matrix  # (spots, genes)
    barcodes: pd.Index
    genes: pd.DataFrame  # `gene_id` and `gene_symbol`
    points: np.ndarray  # (spots, 2) x to the right and y down, as in an image
    image: TissueImage | None
