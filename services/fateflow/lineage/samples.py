"""What sets samples apart in the geometry, measured on cells that are alike.

Mutual nearest neighbours (Haghverdi et al. 2018, Nature Biotechnology 36:421) are taken to be in the same state.
Time points meet only where their cells overlap, so what lies between them is left alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from fateflow.core.counts import spread_evenly
from fateflow.lineage.curves import squared_distances

PARTNERS = 10
MOST_CELLS = 2500  # On each side of a match.
ROUNDS = 3
# Samples overlap if their matched cells spread along some axis, with an sd of this share of the shift between them and
# of the sample's own. Others only touch, or lie apart, and part of what differs between them may be biology.
OVERLAP_OF_SHIFT, OVERLAP_OF_SAMPLE = 0.33, 0.7
SAME_SHAPE = 0.6  # Samples that are so alike may lie any distance apart. Two resting types have under 0.4.
MINGLING = 0.45  # Once shifted, this share of the cells of one must also have the other close by.
TOUCHING_CELLS = 2
BY_CHANCE = 0.25  # The cosine that a batch effect may have with the ways in which the cells of one sample differ.
MOST_TILT, TILT_STEPS = 1.0, 5  # In log weight for each sd.
CAPTURE_SD = 0.5  # Of a gene's log capture between samples, before any counts are seen.
MOST_CAPTURE_SD = 0.65  # Samples that do not overlap, and whose genes differ by more, hold other cells.
BIOLOGY_Z = 3.0  # Between those, a gene that differs this much more than most does so for biological reasons.


class Match(NamedTuple):
    sample: int
    own: np.ndarray  # Cells of that sample, and for each its partner in a sample that was matched before.
    partner: np.ndarray
    weights: np.ndarray  # (2, pairs) of each side, with the sum 1
    overlaps: bool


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
        a, b, weights, overlaps = _pairs(points[own], points[others])
        # Time points that touch as they are have nothing to correct.
        if overlaps or _mingling(points[own], points[others]) * min(len(own), len(others)) < TOUCHING_CELLS:
            matches.append(match := Match(latest, own[a], others[b], weights, overlaps))
            points[cells] += _shift(points, match)
        settled = np.r_[settled, cells]
    return matches


def log_capture(totals: sparse.csr_matrix, batch: np.ndarray, batches: int, matches: list[Match]) -> np.ndarray:
    """(batches, genes) how much more of each gene's share of the counts a sample shows, in like cells."""
    capture = np.zeros((batches, totals.shape[1]))
    for sample, *sides, weights, overlaps in matches:
        own, partner = (
            np.bincount(cells, shares, len(batch)) * len(set(cells))
            for cells, shares in zip(sides, weights, strict=True)
        )
        by_sample = sparse.csr_matrix((partner, (batch, np.arange(len(batch)))), shape=(batches, len(batch))) @ totals
        seen, expected = own @ totals + 0.5, np.asarray(by_sample.multiply(np.exp(-capture)).sum(0)).ravel() + 0.5
        ratio, noise = np.log(seen / expected * expected.sum() / seen.sum()), 2 / seen + 2 / expected
        capture[sample] = ratio * CAPTURE_SD**2 / (CAPTURE_SD**2 + noise) if overlaps else _common_part(ratio, noise)
    return capture


def remaining_shifts(points: np.ndarray, batch: np.ndarray, batches: int, matches: list[Match]) -> np.ndarray:
    """(batches, components) to add to each sample, so that like cells coincide."""
    points, shifts = points.copy(), np.zeros((batches, points.shape[1]), points.dtype)
    for match in matches:
        shifts[match.sample] = _shift(points, match)
        points[batch == match.sample] += shifts[match.sample]
    return shifts


def _shift(points: np.ndarray, match: Match) -> np.ndarray:
    return match.overlaps * (match.weights[1] @ points[match.partner] - match.weights[0] @ points[match.own])


def _common_part(ratio: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Of the genes' log ratios. Capture moves every gene a little, and biology moves some genes a lot."""
    ratio = ratio - np.median(ratio[counted := noise <= np.median(noise)])
    variance = max((1.48 * np.median(np.abs(ratio[counted]))) ** 2 - np.median(noise[counted]) / 2, 0)
    is_capture = (ratio**2 < BIOLOGY_Z**2 * (variance + noise)) & (variance < MOST_CAPTURE_SD**2)
    return is_capture * ratio * variance / (variance + noise)


def _pairs(own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    shift, narrower = np.zeros_like(own[0]), min(_widest_sd(own), _widest_sd(others))
    of_shift = 0 if _likeness(own, others) > SAME_SHAPE else OVERLAP_OF_SHIFT
    for _ in range(ROUNDS):
        distances = squared_distances(own + shift, others)
        k = max(min(PARTNERS, *distances.shape) - 1, 0)
        limits = np.minimum(np.partition(distances, k, 0)[k], np.partition(distances, k, 1)[:, k, None])
        a, b = np.nonzero(distances <= limits)
        weights = _levelled(own[a], others[b])
        shift = weights[1] @ others[b] - weights[0] @ own[a]
        if _widest_sd(own[a]) <= max(of_shift * np.linalg.norm(shift), OVERLAP_OF_SAMPLE * narrower):
            return a, b, weights, False  # Another round would slide one time point along the other.
    return a, b, weights, max(_mingling(own + shift, others), _mingling(others, own + shift)) > MINGLING


def _levelled(own: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """(2, pairs) weights under which neither side is further on than the other.

    Where time points meet, a cell's partner is a little older. That shows as a shift along a way in which each side's
    cells also differ among themselves. A batch effect has hardly any part in those ways.
    """
    sides, shift = np.stack([own - own.mean(0), partners.mean(0) - partners]), partners.mean(0) - own.mean(0)
    variances, axes = np.linalg.eigh((sides.mT @ sides).mean(0) / len(own))
    way = axes @ ((1 - np.median(variances) / variances.clip(1e-6)).clip(0, 1) * (shift @ axes))
    way /= np.linalg.norm(way) + 1e-9
    along, lead, tilt = sides @ way, max(float(shift @ way), 1e-9), 0.0
    lead, sd = max(lead - BY_CHANCE**2 * float(shift @ shift) / lead, 0), along.std() + 1e-6
    for _ in range(TILT_STEPS):
        tilt = min(tilt + (lead - np.vdot(softmax(tilt * along, 1), along)) / (2 * sd**2), MOST_TILT / sd)
    return softmax(tilt * along, 1).astype(np.float32)


def _mingling(own: np.ndarray, others: np.ndarray) -> float:
    """The share of `own` that have one of the others among their near neighbours. Two arcs may only cross."""
    own = own[spread_evenly(np.arange(len(own)), len(others))]
    k = min(max(PARTNERS // 2, len(own) // 50), len(own) - 1)
    within = np.partition(squared_distances(own, own), k, 1)[:, k]
    return float((squared_distances(own, others).min(1) <= within).mean())


def _widest_sd(points: np.ndarray) -> float:
    return float(np.linalg.norm(points - points.mean(0), 2) / np.sqrt(len(points)))


def _likeness(own: np.ndarray, others: np.ndarray) -> float:
    """The RV coefficient (Robert and Escoufier 1976) of the covariances, each less its floor of noise."""
    shapes = []
    for points in (own, others):
        variances, axes = np.linalg.eigh(np.cov(points, rowvar=False, bias=True))
        shape = axes * (variances - np.median(variances)).clip(0) @ axes.T
        shapes.append(shape / (np.linalg.norm(shape) + 1e-9))
    return float(np.vdot(*shapes))
