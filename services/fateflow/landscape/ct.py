"""qPCR cycles: finding a table's own code for "not detected", and turning the other values into expression."""

import logging
from collections.abc import Callable

import numpy as np

from fateflow.settings.spelling import option

logger = logging.getLogger(__name__)

LARGEST_CYCLE = 50  # Beyond it lie only codes, such as 999.
USUAL_LIMIT = 28.0  # Of detection, as in the paper.
LOW_CODES = (0, -1, -9, -99, -999, -9999)
LEAST_GAP = 3  # Cycles from a low code up to the first real value.
LOWEST_LEVEL = 0.09  # Of the range of expression. It is what a value needs for a pseudo-count of 1.
CELLS_OF_A_LATE_GENE = 5  # Fewer may be stray signals, which must not set the scale of all others.
NEIGHBOURS, MOST_CODES = 10, 3


def low_code(ct: np.ndarray) -> float | None:
    """The table's lowest value, if that stands for "not detected". A reference gene that is 0 throughout does not."""
    lowest = ct == ct.min()
    apart = ct.min() in LOW_CODES and not lowest.all() and ct[~lowest].min() >= ct.min() + LEAST_GAP
    return float(ct.min()) if apart and (lowest.any(axis=0) & ~lowest.all(axis=0)).any() else None


def ct_as_expression(ct: np.ndarray, limit: float | None, warn: Callable[[str], None]) -> np.ndarray:
    """Cycles below the limit of detection. As in other data, 0 is then silent. Only a given `limit` erases values."""
    coded = ct > LARGEST_CYCLE
    if (low := low_code(ct)) is not None:
        coded |= ct == low
        warn(f"A Ct of {low:g} lies far below all others, so its {np.sum(ct == low):,} entries count as not detected.")
    cycles = _coding_cycles(ct[~coded])
    detected = ~coded & ~np.isin(ct, cycles)
    if not detected.any():
        return np.zeros(ct.shape)
    largest, least = ct[~coded].max(), 0.0
    if limit is not None:
        limit = limit if coded.any() else min(limit, largest)
        if erased := np.count_nonzero(detected & (ct >= limit)):
            warn(f"{option('ct_limit')} erases {erased:,} of the {detected.sum():,} detected values.")
    elif largest <= USUAL_LIMIT and (largest in cycles or not coded.any()):
        limit = largest  # The table was cut at its own limit.
    else:
        limit = _limit_beyond_every_gene(np.where(detected, ct, np.nan))
        least = LOWEST_LEVEL * max(limit - ct[detected].min(), 1)
    codes = ", ".join(f"{code:g}" for code in np.unique(ct[~detected])[:MOST_CODES]) or "no code"
    logger.info("Not detected: %s. Expression is counted in cycles below %.4g.", codes, limit)
    return np.where(detected, np.maximum(limit - ct.astype(float), least), 0)


def _limit_beyond_every_gene(ct: np.ndarray) -> float:
    """The usual limit, unless a gene's typical value lies beyond it. `ct` is NaN where nothing was detected."""
    seen = ct[:, np.isfinite(ct).sum(axis=0) >= CELLS_OF_A_LATE_GENE]
    if not (late := seen[:, np.nanmedian(seen, axis=0) >= USUAL_LIMIT] if seen.size else seen).size:
        return USUAL_LIMIT
    earliest = np.nanmin(ct)
    return float(earliest + (np.nanmax(late) - earliest) / (1 - LOWEST_LEVEL))


def _coding_cycles(ct: np.ndarray) -> list[float]:
    """Codes that look like cycles, such as 40: late values that are far commoner than any measurement."""
    values, repeats = np.unique(ct, return_counts=True)
    codes: list[float] = []
    while len(values) > 1 and len(codes) < MOST_CODES:
        commonest = repeats.argmax()
        # Against the second commonest of its neighbours, since the first may be another plate's code.
        if repeats[-1] > 2 * np.sort(repeats[-1 - NEIGHBOURS : -1])[-2:][0]:
            at = len(values) - 1
        elif commonest >= 0.9 * len(values) and repeats[commonest] > 10 * np.delete(repeats, commonest).max():
            at = int(commonest)  # A few values were detected later than the code.
        else:
            break
        codes.append(values[at])
        values, repeats = np.delete(values, at), np.delete(repeats, at)
    return codes
