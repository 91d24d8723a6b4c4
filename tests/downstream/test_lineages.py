"""Fates and transitions on a fork whose walk is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fateflow.flow.fates import find_fates
from fateflow.flow.lineages import Lineages
from fateflow.flow.transitions import transition_table

NAMES = ["stem", "left, early", "right"]


def fork(length, to_left=0.7):
    """A trunk and two branches, each a row of cells along which a walk drifts forwards."""
    stage, place = np.divmod(np.arange(3 * length), length)
    walk = sparse.lil_matrix((3 * length, 3 * length), dtype=np.float32)
    for cell in range(3 * length):
        walk[cell, cell - (place[cell] > 0)] += 0.3
        if cell == length - 1:
            walk[cell, length], walk[cell, 2 * length] = 0.7 * to_left, 0.7 * (1 - to_left)
        else:
            walk[cell, cell + (place[cell] < length - 1)] += 0.7
    time = (stage > 0) + place / length * np.where(stage == 2, 3, 1)
    lineages = Lineages(["left", "right"], np.array([[1, 1, 0], [1, 0, 1]], bool), stage)
    return walk.tocsr(), pd.Categorical.from_codes(stage, NAMES), time, lineages


@pytest.mark.parametrize("length", [12, 600])
@pytest.mark.parametrize("ends", [(), NAMES[1:]])
def test_the_branches_end_and_the_trunk_splits_as_the_walk_does(length, ends):
    walk, clusters, time, lineages = fork(length)
    fates = find_fates(walk, clusters, time, lineages, ends)
    chances = pd.DataFrame(fates.probabilities, columns=fates.terminal.categories)
    assert set(chances) == set(NAMES[1:])
    np.testing.assert_allclose(chances.groupby(clusters, observed=True).mean()[NAMES[1]], [0.7, 1, 0], atol=0.01)
    assert (np.arange(3 * length)[fates.terminal.notna()] % length >= length / 2).all()


@pytest.mark.parametrize("has_direction", [True, False])
def test_sister_fates_get_no_time_difference_and_no_direction_gives_no_confidence(has_direction):
    _, clusters, time, lineages = fork(50)
    times = time + np.random.default_rng(0).normal(0, 0.01, (20, len(time)))
    fitted = pd.DataFrame({"from": "stem", "to": NAMES[1:], "verdict": "no_evidence"})
    table = transition_table(fitted, [tuple(NAMES[1:])], clusters, times, lineages, has_direction)
    np.testing.assert_allclose(table["duration"], [1, 2, np.nan], atol=0.03)
    assert table["same_lineage"].tolist() == [True, True, False]
    assert table["confident"].tolist() == [has_direction, has_direction, False]
