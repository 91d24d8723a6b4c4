"""Finding droplets that hold two unlike cells, which would fake a transition between them.

As in Scrublet (Wolock et al. 2019, Cell Systems 8:281), a cell is suspect if its neighbours are mostly sums of two
observed cells. A true transitional cell also lies between two kinds, so two things guard it. The doublet rate is
measured, not assumed, so a few cells that are each other's neighbours count as real. And a doublet must have
about as many counts as the sums around it.
"""

import numpy as np
from scipy import sparse

from fateflow.core.neighbours import nearest_neighbours
from fateflow.qc.expression import Projection
from fateflow.qc.subset import cell_sums

MIN_CELLS = 100
SUMS_PER_CELL = 2
SUMS_PER_CHUNK = 20_000
NEIGHBOURS = 30
MAX_RATE = 0.15
PSEUDOCOUNT = 2  # A doublet has about one other among its neighbours, and by chance up to three or four.
MIN_SIZE = 0.65  # Of the sums around it. A single cell has 0.5 and a doublet 1, each with some spread.
DOUBLET_SCORE = 0.5


def doublet_scores(counts: sparse.csr_matrix, seed: int, threads: int) -> np.ndarray:
    """(cells,) for the droplets of one sample, the share of their observed neighbours that doublets explain."""
    cells, totals = counts.shape[0], cell_sums(counts)
    projection = Projection.fit(counts, seed)
    counts = counts[:, projection.genes]
    observed = projection.project(counts, totals)
    pairs = _unlike_pairs(observed, np.random.default_rng(seed))
    sums = [
        projection.project(counts[chunk[:, 0]] + counts[chunk[:, 1]], totals[chunk].sum(axis=1))
        for chunk in np.array_split(pairs, 1 + len(pairs) // SUMS_PER_CHUNK)
    ]
    neighbours, _ = nearest_neighbours(np.vstack([observed, *sums]), NEIGHBOURS, seed=seed, threads=threads)
    is_sum = neighbours >= cells
    summed = is_sum.sum(axis=1)

    log_totals = np.log(np.concatenate([totals, totals[pairs].sum(axis=1)]))
    size = np.exp(log_totals - (log_totals[neighbours] * is_sum).sum(axis=1) / np.maximum(summed, 1))
    suspicion = np.where(size >= MIN_SIZE, summed, 0)
    # Where the purer half of the sums lie, an observed cell is a doublet: so their ratio there is the rate.
    pure = suspicion >= max(np.median(suspicion[cells:]), 1)
    rate = min(pure[:cells].mean() / max(pure[cells:].mean(), 1 / len(pairs)), MAX_RATE)
    expected_doublets = rate * summed[:cells] / SUMS_PER_CELL
    explained = (expected_doublets + PSEUDOCOUNT) / (NEIGHBOURS - summed[:cells] + PSEUDOCOUNT)
    return np.where(suspicion[:cells] > 0, np.minimum(explained, 1), 0)


def _unlike_pairs(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(pairs, 2) the more distant two thirds of random pairs. The sum of two like cells is just a deep cell."""
    wanted = SUMS_PER_CELL * len(points)
    pairs = rng.integers(len(points), size=(wanted * 3 // 2, 2))
    distances = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    return pairs[np.argsort(distances, kind="stable")[-wanted:]]
