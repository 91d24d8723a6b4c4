"""Comparing groups of values by their ranks."""

import numpy as np


def share_later(first: np.ndarray, second: np.ndarray) -> float:
    """The chance that a value of `second` exceeds a value of `first`, ties counting half: the AUC."""
    first = np.sort(first)
    below = np.searchsorted(first, second, "left") + np.searchsorted(first, second, "right")
    return float(below.mean() / (2 * len(first)))
