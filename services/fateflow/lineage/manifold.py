"""The shape of the data: principal components, neighbours and clusters.

All of it comes from unspliced + spliced, so it knows nothing of the split between the two, which the direction test
reads. None of it depends on the user's seed, so every seed starts from the same place.
"""

from dataclasses import dataclass

import numpy as np
import torch

from fateflow.core.counts import Counts, chunks, spread_evenly
from fateflow.core.neighbours import leiden_clusters, nearest_neighbours

COMPONENTS = 30
NEIGHBOURS = 30
CLUSTERING_NEIGHBOURS = 15
LEIDEN_RESOLUTION = 0.75
CELLS_FOR_AXES = 20_000  # The axes are found on this many cells, and all cells are projected on them.
MOST_THINNING = 0.25


@dataclass(frozen=True)
class Manifold:
    points: np.ndarray  # (cells, components)
    neighbours: np.ndarray  # (cells, k) nearest first, without the cell itself
    distances: np.ndarray  # (cells, k)

    @classmethod
    def around(cls, points: np.ndarray, threads: int) -> "Manifold":
        return cls(points, *nearest_neighbours(points, min(NEIGHBOURS, len(points) - 1), seed=0, threads=threads))

    def clusters(self) -> np.ndarray:
        return leiden_clusters(self.neighbours[:, :CLUSTERING_NEIGHBOURS], LEIDEN_RESOLUTION, seed=0)


def principal_components(counts: Counts) -> np.ndarray:
    """(cells, components) of the logged, depth-scaled counts."""
    totals = counts.layer_totals.sum(0)
    # log1p bends shallow and deep counts differently, which would set batches apart. Thinning evens their depth.
    depth = np.array([max(np.median(totals[counts.batch == batch]), 1) for batch in range(counts.batches)])
    kept = np.maximum(depth.min() / depth, MOST_THINNING)[counts.batch]
    target = np.median(totals * kept)
    rng = np.random.default_rng(0)

    def logged(cells: np.ndarray | slice) -> torch.Tensor:
        matrix = counts.both_layers(cells)
        if counts.batches > 1:
            matrix.data = rng.binomial(matrix.data, np.repeat(kept[cells], np.diff(matrix.indptr)))
        dense = torch.from_numpy(matrix.astype(np.float32).toarray())
        return dense.mul_(target / dense.sum(1, keepdim=True).clamp_min(1)).log1p_()

    sample = logged(spread_evenly(np.arange(counts.cells), CELLS_FOR_AXES))
    centre = sample.mean(0)
    components = min(COMPONENTS, counts.cells - 1, counts.genes - 1)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        axes = torch.svd_lowrank(sample.sub_(centre), q=min(components + 10, *sample.shape), niter=4)[2][:, :components]
    return torch.cat([(logged(cells) - centre) @ axes for cells in chunks(counts.cells)]).numpy()
