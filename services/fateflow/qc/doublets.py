"""Finding droplets that hold two unlike cells, which would fake a transition between them.

As in Scrublet (Wolock et al. 2019, Cell Systems 8:281), a cell is suspect if its neighbours are mostly sums of two
observed cells. A true transitional cell also lies between two kinds, so three things guard it. The doublet rate is
measured, not assumed, so a few cells that are each other's neighbours count as real. A doublet must have about as
many counts as the sums around it. And among all the cells between the same two kinds, such deep ones must be more
common than among single cells, since some cells in transit are deep by chance.
"""

import numpy as np
from anndata import AnnData

from fateflow.core.matrices import cell_sums
from fateflow.core.messages import listing
from fateflow.core.neighbours import nearest_neighbours
from fateflow.core.packed import CountMatrix, stacked
from fateflow.qc.drop_log import DropLog
from fateflow.qc.expression import Components, variable_genes
from fateflow.settings.prepare import PrepareSettings

MIN_CELLS = 100
SUMS_PER_CELL = 2
SUMS_PER_CHUNK = 2000
NEIGHBOURS = 30
MAX_RATE = 0.15
PSEUDOCOUNT = 2  # A doublet has about one other among its neighbours, and by chance up to three or four.
MIN_SIZE = 0.65  # Of the sums around it. A single cell has 0.5 and a doublet 1, each with some spread.
DOUBLET_SCORE = 0.5
LEAST_SHARE_OF_SUM = 0.2
# Two cells lie between the same kinds if the lines from kind to kind are this parallel (a cosine), and if their
# midpoints are within this share of a line's length.
PARALLEL, NEAR = 0.8, 0.3
PLATE_DEPTH = 200_000  # Median counts a cell. Only reads from plates reach it, not molecules from droplets.
MOST_OF_A_CLUSTER = 0.5


def find_doublets(cells: AnnData, settings: PrepareSettings, log: DropLog) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's score, and whether it is to be dropped. The score is NaN where a sample was not searched.

    It goes sample by sample, since only cells of one library can share a droplet.
    """
    scores, small, deep = np.full(cells.n_obs, np.nan), [], []
    samples = cells.obs.groupby("sample", observed=True).indices
    for done, (sample, rows) in enumerate(samples.items()):
        log.listener.progress("Finding doublets", done, len(samples))
        counts = cells.X if len(samples) == 1 else cells.X[rows]
        if len(rows) < MIN_CELLS:
            small.append(sample)
        elif np.median(cell_sums(counts)) > PLATE_DEPTH:
            deep.append(sample)
        else:
            scores[rows] = doublet_scores(counts, settings.seed, settings.thread_count)
    if small:
        log.warn(f"{listing(small)} was not searched for doublets: that needs {MIN_CELLS} cells in a sample.")
    if deep:
        log.warn(f"{listing(deep)} was not searched for doublets: its depth is that of plates, not of droplets.")
    doublet = scores > DOUBLET_SCORE
    if "clusters" in cells.obs:
        clusters = cells.obs["clusters"]
        shares = clusters[doublet].value_counts() / clusters.value_counts()
        if len(spared := shares.index[shares >= MOST_OF_A_CLUSTER]):
            log.warn(f"Most cells of {listing(spared)} look like doublets. They were kept, as you name them a cluster.")
            doublet &= ~clusters.isin(spared).to_numpy()
    return scores, doublet


def doublet_scores(counts: CountMatrix, seed: int, threads: int) -> np.ndarray:
    """(cells,) for the droplets of one sample, the share of their observed neighbours that doublets explain."""
    cells, totals = counts.shape[0], cell_sums(counts)
    counts = stacked([variable_genes(counts)])  # A copy, since each cell is read many times.
    components = Components.fit(counts, totals, seed, threads)
    observed = components.project(counts, totals)
    # A sum has less noise than a cell, so along axes of mere noise the sums would be everyone's neighbours.
    variance = observed.var(axis=0).clip(1e-12)
    signal = 1 - variance.min() / variance if len(variance) > 1 else 1
    observed *= signal
    pairs = _unlike_pairs(observed, totals, np.random.default_rng(seed))
    sums = [
        components.project(counts[chunk[:, 0]][:] + counts[chunk[:, 1]][:], totals[chunk].sum(axis=1)) * signal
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
    scores = np.where(suspicion[:cells] > 0, np.minimum(explained, 1), 0)

    suspects = np.flatnonzero((summed[:cells] > NEIGHBOURS / 2) | (scores > DOUBLET_SCORE))
    around = neighbours[suspects] - cells
    by_chance = _share_of_cells_as_deep(MIN_SIZE * totals[suspects] / size[suspects], totals, pairs, around)
    lines, middles = _lines_between_parents(observed, pairs, around)
    lengths = np.linalg.norm(lines, axis=1).clip(1e-6)
    is_between = np.abs(np.vecdot(observed[suspects] - middles, lines)) < NEAR * lengths**2
    for place in np.flatnonzero(scores[suspects] > DOUBLET_SCORE):
        peers = is_between & (np.abs(lines @ lines[place]) > PARALLEL * lengths * lengths[place])
        peers[peers] = np.linalg.norm(middles[peers] - middles[place], axis=1) < NEAR * lengths[place]
        peers[place] = True
        # Half a cell is added to what chance explains, so that a lone deep cell proves nothing.
        excess = 1 - (by_chance[peers].sum() + 0.5) / np.count_nonzero(size[suspects[peers]] >= MIN_SIZE)
        if excess < DOUBLET_SCORE:
            scores[suspects[place]] = max(excess, 0)
    return scores


def _share_of_cells_as_deep(levels: np.ndarray, totals: np.ndarray, pairs: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """For each cell, how often a single one reaches its level. `sums` is as in `_lines_between_parents`.

    The parents of the sums around it are of the right kinds, but were picked partly for their depth. All cells of the
    sample are the other way round, so this is the mean of both.
    """
    reached = (totals[pairs[sums.clip(0)]] >= levels[:, None, None]).mean(axis=2)
    among_all = 1 - np.searchsorted(np.sort(totals), levels) / len(totals)
    return (np.average(reached, axis=1, weights=sums >= 0) + among_all) / 2


def _lines_between_parents(points: np.ndarray, pairs: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean line from one parent to the other of the `sums` around each cell, and its middle.

    `sums` is (cells, k) rows of `pairs`, nearest first, and negative for a neighbour that is no sum.
    """
    lines, middles = np.zeros((2, len(sums), points.shape[1]), np.float32)
    for column in sums.T:
        first, second = points[pairs[column.clip(0)].T] * (column >= 0)[:, None]
        lines += np.where(np.vecdot(lines, first - second)[:, None] < 0, second - first, first - second)
        middles += (first + second) / 2
    found = (sums >= 0).sum(axis=1, keepdims=True)
    return lines / found, middles / found


def _unlike_pairs(points: np.ndarray, totals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(pairs, 2) the more distant two thirds of random pairs.

    The sum of two like cells is just a deep cell. That of a large and a tiny one is just the large one.
    """
    wanted = SUMS_PER_CELL * len(points)
    pairs = rng.integers(len(points), size=(wanted * 6, 2))
    lopsided = totals[pairs].min(axis=1) < LEAST_SHARE_OF_SUM * totals[pairs].sum(axis=1)
    pairs = pairs[np.argsort(lopsided, kind="stable")[: wanted * 3 // 2]]
    distances = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    return pairs[np.argsort(distances, kind="stable")[-wanted:]]
