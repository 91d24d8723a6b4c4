"""The compiled inner loops. `counts` is (cells, genes) uint8 pseudo-counts, and `log_p` is (levels, grid points)."""

import numpy as np

from fateflow.core.kernel import kernel
from fateflow.landscape.promoter import LEVELS

# No other fast-math flag: the empirical variant's tables hold -inf.
compiled = kernel(fastmath={"contract"})


@compiled
def histograms(counts: np.ndarray, labels: np.ndarray, clusters: int) -> np.ndarray:
    """(clusters, genes, LEVELS) how often each level occurs."""
    found = np.zeros((clusters, counts.shape[1], LEVELS))
    for cell in range(len(counts)):
        own = found[labels[cell]]
        for gene in range(counts.shape[1]):
            own[gene, counts[cell, gene]] += 1
    return found


@compiled
def resampled_histograms(levels: np.ndarray, labels: np.ndarray, clusters: int, drawn: np.ndarray) -> np.ndarray:
    """(clusters, LEVELS, resamples) of one gene's (cells,) levels, with each cell `drawn` (cells, resamples) times."""
    found = np.zeros((clusters, LEVELS, drawn.shape[1]), np.float32)
    for cell in range(len(levels)):
        own, times = found[labels[cell], levels[cell]], drawn[cell]
        for resample in range(len(own)):
            own[resample] += np.float32(times[resample])
    return found


@compiled
def rival_points(histograms: np.ndarray, log_p: np.ndarray, guess: int) -> np.ndarray:
    """The points that beat the `guess` at their best counts among the (levels, resamples) `histograms`."""
    lead = np.zeros(log_p.shape[1], log_p.dtype)
    for level in range(len(log_p)):
        least, most, row = histograms[level].min(), histograms[level].max(), log_p[level]
        bar = row[guess]
        for point in range(len(row)):
            gain = row[point] - bar
            lead[point] += gain * (most if gain > 0 else least)
    return np.flatnonzero(lead >= 0)


@compiled
def smoothed(values: np.ndarray, drawn: np.ndarray, steps: int, window: int) -> np.ndarray:
    """The centred moving average of the means of `steps` equal runs of the rows `drawn` from (cells, series)."""
    sums, run = np.zeros((steps + 1, values.shape[1])), np.empty(values.shape[1], values.dtype)
    for step in range(steps):
        first, last = step * len(drawn) // steps, (step + 1) * len(drawn) // steps
        run[:] = 0
        for at in range(first, last):
            row = values[drawn[at]]
            for series in range(len(run)):
                run[series] += row[series]
        share, before, after = 1 / ((last - first) * window), sums[step], sums[step + 1]
        for series in range(len(run)):
            after[series] = before[series] + share * run[series]
    centre, means = np.zeros(len(run)), np.empty((steps + 1 - window, len(run)), values.dtype)
    for step in range(len(means)):
        for series in range(len(run)):
            centre[series] += sums[step + window, series] - sums[step, series]
    centre /= len(means)
    for step in range(len(means)):
        for series in range(len(run)):
            means[step, series] = sums[step + window, series] - sums[step, series] - centre[series]
    return means


@compiled
def overlap_correlations(first: np.ndarray, second: np.ndarray, products: np.ndarray, reach: int) -> np.ndarray:
    """(2 reach + 1, series) Pearson's r, from centred series and the sums of first[i] second[i + l] in products[l]."""
    length, found = len(first), np.empty((2 * reach + 1, first.shape[1]))
    whole_x, whole_y = np.zeros((2, first.shape[1]))
    for at in range(length):
        for series in range(len(whole_x)):
            whole_x[series] += np.float64(first[at, series]) ** 2
            whole_y[series] += np.float64(second[at, series]) ** 2
    for sign in (-1, 1):
        x, y, xx, yy = np.zeros_like(whole_x), np.zeros_like(whole_y), whole_x.copy(), whole_y.copy()
        for shift in range(reach + 1):
            share, xy, r = 1 / (length - shift), products[sign * shift], found[reach + sign * shift]
            for series in range(len(r)):
                spread_x, spread_y = xx[series] - share * x[series] ** 2, yy[series] - share * y[series] ** 2
                varies = (spread_x > 1e-9 * whole_x[series]) & (spread_y > 1e-9 * whole_y[series])
                scale = 1 / np.sqrt(spread_x * spread_y) if varies else np.nan
                r[series] = (xy[series] - share * x[series] * y[series]) * scale
            # The next shift takes one end off each series.
            lost_x, lost_y = first[-1 - shift if sign > 0 else shift], second[shift if sign > 0 else -1 - shift]
            for series in range(len(r)):
                x[series] -= lost_x[series]
                y[series] -= lost_y[series]
                xx[series] -= np.float64(lost_x[series]) ** 2
                yy[series] -= np.float64(lost_y[series]) ** 2
    return found


@compiled
def sum_over_genes(counts: np.ndarray, rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """(cells, columns) the sum over genes g of table[rows[g, counts[cell, g]]], for (genes, LEVELS) `rows`."""
    sums, genes = np.zeros((len(counts), table.shape[1])), counts.shape[1]
    nothing = np.zeros(table.shape[1])
    for first in range(0, len(counts), 512):  # A block's sums stay in the cache while the genes pass.
        for gene in range(0, genes, 4):  # Four at a time, since storing the sums costs as much as reading a row.
            for cell in range(first, min(first + 512, len(counts))):
                levels, total = counts[cell], sums[cell]
                a = table[rows[gene, levels[gene]]]
                b = table[rows[gene + 1, levels[gene + 1]]] if gene + 1 < genes else nothing
                c = table[rows[gene + 2, levels[gene + 2]]] if gene + 2 < genes else nothing
                d = table[rows[gene + 3, levels[gene + 3]]] if gene + 3 < genes else nothing
                for column in range(len(total)):
                    total[column] += a[column] + b[column] + c[column] + d[column]
    return sums


@compiled
def greedy_run(by_gene: np.ndarray, log_p: np.ndarray, labels: np.ndarray, clusters: int, rounds: int) -> float:
    """Fit the clusters and move each cell to its likeliest, in turn, until none moves. Returns the log-likelihood.

    `by_gene` is the transposed counts, and `labels` is changed in place. Both steps are sums, so a round pays only
    for the cells that moved and the fits that changed, and gives what starting afresh would.
    """
    genes, cells = by_gene.shape
    scores = np.zeros((genes, clusters, log_p.shape[1]))
    fits = np.full((genes, clusters), -1)
    likelihoods = np.zeros((clusters, cells))
    changes = np.zeros((clusters + 1, LEVELS))  # Every cell comes from the last row in the first round.
    before, moved = np.full(cells, clusters), np.arange(cells)
    by_point = np.ascontiguousarray(log_p.T)
    for _ in range(rounds):
        for gene in range(genes):
            levels = by_gene[gene]
            changes[:] = 0
            for cell in moved:
                changes[before[cell], levels[cell]] -= 1
                changes[labels[cell], levels[cell]] += 1
            for cluster in range(clusters):
                if _add_rows(scores[gene, cluster], changes[cluster], log_p):
                    old = fits[gene, cluster]
                    new = fits[gene, cluster] = _best_point(scores[gene, cluster], max(old, 0))
                    if new != old:
                        step = by_point[new] - by_point[old] if old >= 0 else by_point[new].copy()
                        own = likelihoods[cluster]
                        for each in range(cells):
                            own[each] += step[levels[each]]
        before[:] = labels
        total = _move_cells(likelihoods, labels)
        moved = np.flatnonzero(before != labels)
        if not len(moved):
            break
    return total


@compiled
def _add_rows(scores: np.ndarray, weights: np.ndarray, log_p: np.ndarray) -> bool:
    """scores += weights @ log_p, for weights that are mostly zero. False if all are."""
    # Four rows at a time, since storing the scores costs as much as reading a row.
    found, a, b, c = 0, 0, 0, 0
    for d in range(LEVELS):
        if weights[d]:
            if found % 4 == 3:
                wa, wb, wc, wd = weights[a], weights[b], weights[c], weights[d]
                ra, rb, rc, rd = log_p[a], log_p[b], log_p[c], log_p[d]
                for point in range(len(scores)):
                    scores[point] += wa * ra[point] + wb * rb[point] + wc * rc[point] + wd * rd[point]
            found, a, b, c = found + 1, b, c, d
    for left in range(found % 4):
        level = (c, b, a)[left]
        weight, row = weights[level], log_p[level]
        for point in range(len(scores)):
            scores[point] += weight * row[point]
    return found > 0


@compiled
def _best_point(scores: np.ndarray, guess: int) -> int:
    """The argmax. Counting rivals vectorises, which searching does not, and most rounds have none."""
    rivals, bar = 0, scores[guess]
    for point in range(len(scores)):
        rivals += scores[point] >= bar
    return guess if rivals == 1 else int(np.argmax(scores))


@compiled
def _move_cells(likelihoods: np.ndarray, labels: np.ndarray) -> float:
    occupied = np.zeros(len(likelihoods), np.bool_)
    for label in labels:
        occupied[label] = True
    best = np.full(len(labels), -np.inf)
    for cluster in np.flatnonzero(occupied):
        own = likelihoods[cluster]
        for cell in range(len(labels)):
            if own[cell] > best[cell]:
                best[cell], labels[cell] = own[cell], cluster
    return best.sum()
