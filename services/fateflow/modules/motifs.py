"""Models of how a factor binds DNA, and a promoter's affinity under them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from Bio.motifs.matrix import PositionSpecificScoringMatrix
from Bio.Seq import reverse_complement

BASES = "ACGT"


class Mode(NamedTuple):
    """One way to bind. A window's affinity is the exponential of the sum of its terms."""

    bases: np.ndarray  # (width, 4)
    pairs: Sequence[np.ndarray] = ()  # For each distance d from 1, (width - d, 4, 4)
    log_activity: float = 0.0


@dataclass(frozen=True)
class Motif:
    name: str
    factors: list[str]  # More than one for a dimer.
    modes: list[Mode]


def log_affinities(motif: Motif, sequences: Sequence[str]) -> np.ndarray:
    """(sequences,) the log of the affinity, summed over all windows of both strands. They have one length."""
    # A window that holds an N, and so any that spans two sequences, scores NaN.
    width = max(len(mode.bases) for mode in motif.modes)
    text = "N".join([*sequences, *map(reverse_complement, sequences)]) + "N" * width
    stride, totals = len(sequences[0]) + 1, np.zeros(len(sequences))
    for mode in motif.modes:
        scores = PositionSpecificScoringMatrix(BASES, dict(zip(BASES, mode.bases.T, strict=True))).calculate(text)
        scores = scores[: 2 * len(sequences) * stride].astype(float) + mode.log_activity
        for distance, pairs in enumerate(mode.pairs, start=1):
            codes = np.searchsorted(np.frombuffer(b"ACGT", np.uint8), np.frombuffer(text.encode(), np.uint8)).clip(0, 3)
            for position, terms in enumerate(pairs):
                scores += terms[codes[position:][: len(scores)], codes[position + distance :][: len(scores)]]
        totals += np.nansum(np.exp(scores).reshape(2, len(sequences), stride), axis=(0, 2))
    return np.log(totals.clip(np.finfo(float).tiny))
