"""What sets samples apart in the geometry, measured on cells that are alike.

Mutual nearest neighbours (Haghverdi et al. 2018, Nature Biotechnology 36:421) are taken to be in the same state.
Time points meet only where their cells overlap, so what lies between them is left alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fateflow.core.counts import spread_evenly
from fateflow.lineage.curves import squared_distances

PARTNERS = 10
MOST_CELLS = 2500  # On each side of a match.
ROUNDS = 3
# A sample whose matched cells show this much of its spread overlaps the others, and does not merely touch them.
OVERLAP = 0.5
LARGEST_SHIFT = 1.5  # In radii of the samples. Cells that lie farther apart are other cells.
CAPTURE_SD = 0.5  # Of a gene's log capture between samples, before any counts are seen.


class Match(NamedTuple):
    sample: int
    own: np.ndarray  # Cells of that sample, and for each its partner in a sample that was matched before.
    partner: np.ndarray


def match_samples(points: np.ndarray, batch: np.ndarray) -> list[Match]:
    """From the largest sample outwards, the nearest one first."""
    points, sizes = points.copy(), np.bincount(batch)
    waiting = {int(sample): np.flatnonzero(batch == sample) for sample in np.flatnonzero(sizes)}
    means = {sample: points[cells].mean(0) for sample, cells in waiting.items()}
    latest, matches = int(sizes.argmax()), []
    settled, reach = waiting.pop(latest), dict.fromkeys(waiting, np.inf)
    while waiting:
        reach = {other: min(reach[other], float(np.linalg.norm(means[other] - means[latest]))) for other in waiting}
        cells = waiting.pop(latest := min(reach, key=reach.__getitem__))
        own, others = spread_evenly(cells, MOST_CELLS), spread_evenly(settled, MOST_CELLS)
        if pairs := _pairs(points[own], points[others]):
            matches.append(match := Match(latest, own[pairs[0]], others[pairs[1]]))
            points[cells] += _shift(points, match)
        settled = np.r_[settled, cells]
    return matches


def log_capture(totals: sparse.csr_matrix, batch: np.ndarray, batches: int, matches: list[Match]) -> np.ndarray:
    """(batches, genes) how much more of each gene's share of the counts a sample shows, in like cells."""
    capture = np.zeros((batches, totals.shape[1]))
    for sample, *sides in matches:
        own, partner = (np.bincount(cells, minlength=len(batch)) * len(set(cells)) / len(cells) for cells in sides)
        by_sample = sparse.csr_matrix((partner, (batch, np.arange(len(batch)))), shape=(batches, len(batch))) @ totals
        seen, expected = own @ totals + 0.5, np.asarray(by_sample.multiply(np.exp(-capture)).sum(0)).ravel() + 0.5
        ratio, noise = np.log(seen / expected * expected.sum() / seen.sum()), 2 / seen + 2 / expected
        capture[sample] = ratio * CAPTURE_SD**2 / (CAPTURE_SD**2 + noise)
    return capture


def remaining_shifts(points: np.ndarray, batch: np.ndarray, batches: int, matches: list[Match]) -> np.ndarray:
    """(batches, components) to add to each sample, so that like cells coincide."""
    points, shifts = points.copy(), np.zeros((batches, points.shape[1]), points.dtype)
    for match in matches:
        shifts[match.sample] = _shift(points, match)
        points[batch == match.sample] += shifts[match.sample]
    return shifts


def _shift(points: np.ndarray, match: Match) -> np.ndarray:
    return points[match.partner].mean(0) - points[match.own].mean(0)


def _pairs(own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    shift, spreads = np.zeros_like(own[0]), (own.var(0).sum(), others.var(0).sum())
    for _ in range(ROUNDS):
        distances = squared_distances(own + shift, others)
        k = min(PARTNERS, *distances.shape) - 1
        limits = np.minimum(np.partition(distances, k, 0)[k], np.partition(distances, k, 1)[:, k, None])
        a, b = np.nonzero(distances <= limits)
        shift = others[b].mean(0) - own[a].mean(0)
        if own[a].var(0).sum() < OVERLAP * min(spreads):
            break  # Another round would slide one time point along the other.
    return (a, b) if shift @ shift < LARGEST_SHIFT**2 * max(spreads) else None
