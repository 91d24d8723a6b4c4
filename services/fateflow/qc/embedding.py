"""Principal components, clusters and a UMAP, from the totals in X.

The user's components never shape our clusters. They may come from one layer, and the fit's test of direction needs
clusters that know nothing of the split between the layers.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fateflow.core.matrices import cell_sums
from fateflow.core.neighbours import leiden_clusters, nearest_neighbours
from fateflow.core.packed import CountMatrix
from fateflow.core.umap import umap_layout
from fateflow.qc.expression import Components, variable_genes
from fateflow.settings.prepare import PrepareSettings

NEIGHBOURS = 15


@dataclass(frozen=True)
class Neighbourhood:
    points: np.ndarray  # (cells, components)
    neighbours: np.ndarray  # (cells, k)
    distances: np.ndarray  # (cells, k)
    settings: PrepareSettings

    @classmethod
    def of(cls, counts: CountMatrix, settings: PrepareSettings) -> Self:
        totals, counts = cell_sums(counts), variable_genes(counts)
        points = Components.fit(counts, totals, settings.seed, settings.thread_count).project(counts, totals)
        k = min(NEIGHBOURS, len(points) - 1)
        return cls(points, *nearest_neighbours(points, k, seed=settings.seed, threads=settings.thread_count), settings)

    def clusters(self) -> pd.Categorical:
        labels = leiden_clusters(self.neighbours, self.settings.resolution, self.settings.seed)
        return pd.Categorical.from_codes(labels, np.arange(labels.max() + 1).astype(str))

    def umap(self) -> np.ndarray:
        return umap_layout(self.points, self.neighbours, self.distances, self.settings.seed)
