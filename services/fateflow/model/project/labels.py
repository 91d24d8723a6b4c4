"""Giving cells the labels of the known cells that lie at the same place on the tree."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fateflow.core.neighbours import nearest_among
from fateflow.model.fixed import module_and_progress
from fateflow.model.posterior import Posterior

SPOTS_PER_MODULE, SPOTS_PER_TURN = 8, 12


def carried_labels(
    labels: Mapping[str, pd.Categorical], known: Posterior, new: Posterior, weights: Sequence[float] | float = 1
) -> dict[str, pd.Categorical]:
    """The commonest of each of the `known` cells' labels, for each `new` one. Their votes have `weights`."""
    (spot, points), (own, own_points) = _spots(known), _spots(new)
    carried = {}
    for name, label in labels.items():
        votes = np.zeros((len(points), len(label.categories) + 1))
        np.add.at(votes, (spot, label.codes), weights)
        codes, voting = np.full(len(own), -1), np.flatnonzero(votes[:, :-1].any(1))
        if len(voting):
            nearest = voting[nearest_among(own_points, points[voting], 1)[0][:, 0]]
            codes = votes[nearest, :-1].argmax(1)[own]
        carried[name] = pd.Categorical.from_codes(codes, dtype=label.dtype)
    return carried


def _spots(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's spot, and the spots as points: their way through each module, and their place on the cycle."""
    module, progress = module_and_progress(posterior)
    step = (progress * SPOTS_PER_MODULE).clip(0, 3 * SPOTS_PER_MODULE - 1).astype(int)
    turn = (
        np.nan_to_num(posterior.phase[0].numpy() * SPOTS_PER_TURN / (2 * np.pi) + 1).astype(int).clip(0, SPOTS_PER_TURN)
    )
    shape = posterior.tree.modules, 3 * SPOTS_PER_MODULE, SPOTS_PER_TURN + 1
    keys, spot = np.unique(np.ravel_multi_index((module, step, turn), shape), return_inverse=True)
    module, step, turn = np.unravel_index(keys, shape)
    tree = posterior.tree
    way = (tree.common_modules == tree.depth + 1).numpy()[module].astype(float)
    way[np.arange(len(keys)), module] = (step + 0.5) / SPOTS_PER_MODULE
    ring = (turn > 0) * np.exp(2j * np.pi * turn / SPOTS_PER_TURN)
    return spot, np.column_stack([way, ring.real, ring.imag])
