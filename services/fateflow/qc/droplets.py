"""Telling cells from empty droplets by their total counts, and measuring what the empty ones hold.

On a log scale the totals of a raw run form up to three kinds of hill: barcodes made by sequencing errors, empty
droplets, and one or more of cells. The cut goes at the foot of the empty droplets' hill. Unlike a fixed share of the
largest cells' total, that keeps a population of small cells.
"""

import numpy as np
from scipy import ndimage, sparse

from fateflow.errors import InputError

ERROR_BARCODE_TOTAL = 5  # Up to here a barcode may be a misread one, not a droplet. CellBender's default too.
SURELY_EMPTY_TOTAL = 100  # The bound of EmptyDrops (Lun et al. 2019, Genome Biology 20:63).
MIN_EMPTY_DROPLETS = 50
MIN_CELL_TO_EMPTY_RATIO = 5
BIN_DECADES = 0.02
SMOOTHING_BINS = 6


def call_cells(totals: np.ndarray, expected_cells: int | None = None) -> np.ndarray:
    """Mark the cells among barcodes, from (barcodes,) totals that include intronic counts.

    `expected_cells` holds the number called to within about a factor of two. Without it, and with no empty droplets
    to cut away, every barcode with a count is a cell.
    """
    totals = np.asarray(totals).ravel()
    cut = _find_cut(totals) or 0.0
    if expected_cells is not None and totals.any():
        ranked = np.sort(totals[totals > 0])[::-1]
        lowest, highest = (ranked[min(rank, len(ranked) - 1)] for rank in (2 * expected_cells, expected_cells // 2))
        if not expected_cells // 2 <= np.count_nonzero(totals > cut) <= 2 * expected_cells:
            grid, density = _log_density(ranked)
            allowed = (grid >= lowest) & (grid < highest)
            cut = grid[allowed][density[allowed].argmin()] if allowed.any() else lowest - 1
    return totals > cut


def has_empty_droplets(totals: np.ndarray) -> bool:
    """Whether (barcodes,) totals come from a raw matrix, and not from one that was already cut to its cells."""
    return _find_cut(np.asarray(totals).ravel()) is not None


def ambient_profile(layer: sparse.csr_matrix, totals: np.ndarray, is_cell: np.ndarray) -> np.ndarray:
    """The mean count of each gene in an empty droplet, (genes,), from a (barcodes, genes) layer.

    Misread barcodes and debris would bias it, so it uses droplets within a factor of four of the typical empty one.
    """
    totals = np.asarray(totals).ravel()
    uncalled = ~np.asarray(is_cell) & (totals > 0)
    if not uncalled.any():
        raise InputError("Every barcode is a cell, so ambient RNA cannot be measured. Give the raw, unfiltered counts.")
    # The droplet that holds the median molecule: misread barcodes are many, but hold few.
    typical = _total_of_median_molecule(totals[uncalled])
    empty = uncalled & (totals >= typical / 4) & (totals <= typical * 4)
    return np.asarray(layer[empty].sum(axis=0, dtype=np.float64)).ravel() / empty.sum()


def _find_cut(totals: np.ndarray) -> float | None:
    """The total above which a barcode is a cell, or None if there are no empty droplets."""
    totals = totals[totals > 0]
    if len(totals) <= MIN_EMPTY_DROPLETS:
        return None
    cuts = _valleys(totals)
    hills = np.searchsorted(cuts, totals)
    droplets = np.bincount(hills[totals > ERROR_BARCODE_TOTAL], minlength=len(cuts) + 1)
    # The topmost hill that is populous enough. Errors can outnumber the empty droplets, but not tenfold.
    for hill in reversed(range(len(cuts))):
        members = totals[hills == hill]
        below = totals[hills < hill]
        rivals = droplets[:hill].sum() / (10 if below.size and np.median(below) <= ERROR_BARCODE_TOTAL else 1)
        if len(members) > rivals and _are_empty(members, totals[hills > hill]):
            return float(cuts[hill])
    # In a poor run the cells are a shoulder, not a hill: cut an order of magnitude below the typical one.
    cut = _total_of_median_molecule(totals) / 10
    below, above = totals[totals <= cut], totals[totals > cut]
    return cut if len(below) > 2 * len(above) and _are_empty(below, above) else None


def _are_empty(lower: np.ndarray, upper: np.ndarray) -> bool:
    """Whether the barcodes with `lower` totals are empty droplets beside the `upper`, and not just smaller cells."""
    if len(lower) < MIN_EMPTY_DROPLETS or not len(upper):
        return False
    level = np.median(lower)
    excess = 0.5 if level <= SURELY_EMPTY_TOTAL else 4
    return bool(np.median(upper) >= MIN_CELL_TO_EMPTY_RATIO * level and len(lower) >= excess * len(upper))


def _valleys(totals: np.ndarray) -> np.ndarray:
    """The totals, rising, at which one hill ends and another, higher than counting noise, is yet to come."""
    grid, density = _log_density(totals)
    noise = np.sqrt(density + 1)
    cuts = []
    peak = valley = 0
    for i in range(len(grid)):
        descended = density[peak] - density[valley] > 3 * noise[peak]
        if descended and density[i] - density[valley] > 3 * noise[i]:
            # A valley can be wide, with a few small cells in it: cut where its floor begins.
            cuts.append(grid[peak + np.argmax(density[peak:] <= density[valley] + noise[valley])])
            peak = valley = i
        elif density[i] > density[peak]:
            peak = valley = i
        elif density[i] < density[valley]:
            valley = i
    return np.array(cuts)


def _log_density(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A log-spaced grid of totals, and the barcodes near each, scaled so that their variance equals their mean."""
    edges = 10 ** np.arange(0, np.log10(totals.max() + 1) + 2 * BIN_DECADES, BIN_DECADES)
    # A total of n is spread over [n, n + 1), or each small whole number would be a hill of its own.
    values, counts = np.unique(np.ceil(totals), return_counts=True)
    cumulative = np.cumsum(counts)
    steps = np.column_stack([values, values + 1]).ravel(), np.column_stack([cumulative - counts, cumulative]).ravel()
    smoothed = ndimage.gaussian_filter1d(np.diff(np.interp(edges, *steps)), SMOOTHING_BINS, mode="reflect")
    return edges[:-1], smoothed * 2 * np.sqrt(np.pi) * SMOOTHING_BINS


def _total_of_median_molecule(totals: np.ndarray) -> float:
    return float(np.quantile(totals, 0.5, weights=totals, method="inverted_cdf"))
