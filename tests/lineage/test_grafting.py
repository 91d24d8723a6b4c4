"""A twig that grew from the wrong place is moved to where its cells lead."""

import numpy as np

from fateflow.lineage.curves import Curves
from fateflow.lineage.grafting import regrafted
from fateflow.lineage.landmarks import Landmarks

START, FORK, LATER, END, TIP = np.array([[0, 0], [20, 0], [36, 0], [60, 0], [44, 24]], np.float32)


def fork_after_regrafting(grown_from, starts):
    rng = np.random.default_rng(0)
    ways = [a + rng.random((cells, 1)) * (b - a) for a, b, cells in ((START, END, 900), (FORK, TIP, 450))]
    points = (np.vstack(ways) + rng.normal(0, 1, (1350, 2))).astype(np.float32)
    grown = Curves(np.array([START, grown_from, END, TIP]), np.array([[0, 1], [1, 2], [1, 3]]))
    curves = regrafted(grown, Landmarks.among(points, 0), 4.0, starts)
    (fork,) = curves.nodes[curves.degree == 3]
    return fork


def test_a_twig_that_crosses_a_void_is_moved_to_the_true_fork():
    assert np.linalg.norm(fork_after_regrafting(LATER, START[None]) - FORK) < 4


def test_a_true_fork_is_not_pulled_towards_the_start():
    assert np.linalg.norm(fork_after_regrafting(FORK, START[None]) - FORK) < 4


def test_with_no_known_start_no_twig_is_moved():
    assert np.linalg.norm(fork_after_regrafting(LATER, START[None][:0]) - LATER) < 4


def test_a_sharp_corner_is_not_left_as_an_end():
    rng, corner, end = np.random.default_rng(0), np.array([40, 0], np.float32), np.array([10, 24], np.float32)
    ways = [a + rng.random((500, 1)) * (b - a) for a, b in ((START, corner), (corner, end))]
    points = (np.vstack(ways) + rng.normal(0, 1, (1000, 2))).astype(np.float32)
    grown = Curves(np.array([START, [38, 1], corner, end], np.float32), np.array([[0, 1], [1, 2], [1, 3]]))

    curves = regrafted(grown, Landmarks.among(points, 0), 4.0, START[None])

    tips = curves.nodes[curves.degree == 1]
    np.testing.assert_allclose(tips[np.argsort(tips[:, 1])], [START, end], atol=4)
