import numpy as np
from scipy.spatial import KDTree

from fateflow.core.neighbours import leiden_clusters, nearest_neighbours


def test_neighbours_match_a_tree_search():
    points = np.random.default_rng(0).normal(size=(200, 5))
    indices, distances = nearest_neighbours(points, 7, seed=0, threads=1)
    expected_distances, expected = KDTree(points).query(points, range(2, 9))
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_allclose(distances, expected_distances)


def test_clusters_are_numbered_by_size():
    truth = np.repeat([2, 0, 1], [20, 40, 30])
    points = np.random.default_rng(0).normal(size=(90, 10)) + 20 * truth[:, None]
    indices, _ = nearest_neighbours(points, 15, seed=0, threads=1)
    np.testing.assert_array_equal(leiden_clusters(indices, 0.75, seed=0), truth)
