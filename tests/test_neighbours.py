import random

import igraph
import numpy as np
import pytest
from scipy.spatial import KDTree

from fateflow.core import neighbours, umap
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


@pytest.mark.parametrize(("size", "k", "threads"), [(6, 6, 1), (80, 6, 1), (1999, 1, 1), (1999, 30, 3)])
def test_the_nearest_in_a_reference_are_those_of_a_tree(monkeypatch, size, k, threads):
    monkeypatch.setattr(neighbours, "VALUES_PER_BLOCK", 700)
    points, reference = np.split(np.random.default_rng(0).normal(5e4, 1, (100 + size, 5)), [100])
    reference[0] *= 1e4
    distances, indices = KDTree(reference).query(points, range(1, k + 1))
    found = neighbours.nearest_among(points, reference, k, threads)
    np.testing.assert_array_equal(found[0], indices)
    np.testing.assert_allclose(found[1], distances)


def test_clustering_leaves_igraph_with_its_own_generator():
    def drawn():
        random.seed(1)
        return igraph.Graph.Erdos_Renyi(20, 0.3).get_edgelist()

    before = drawn()
    neighbours.leiden_clusters(np.arange(1, 21)[:, None] % 20, 1, seed=0)
    assert drawn() == before


def branching_points(count, rng):
    """Three arms and a rare island in 20 dimensions, with noise in all of them."""
    arm = np.where(np.arange(count) < count // 100, 3, rng.integers(0, 3, count))
    way = np.where(arm == 3, 2, rng.uniform(0, 1, count))
    return (30 * way[:, None] * np.eye(20)[arm] + rng.normal(size=(count, 20))).astype(np.float32), arm


def test_the_search_by_regions_finds_nearly_all_true_neighbours(monkeypatch):
    points, _ = branching_points(4000, np.random.default_rng(0))
    expected, least = nearest_neighbours(points, 10, seed=0, threads=1)
    monkeypatch.setattr(neighbours, "POINTS_FOR_EXACT_SEARCH", 0)
    monkeypatch.setattr(neighbours, "POINTS_PER_REGION", 40)
    found, distances = nearest_neighbours(points, 10, seed=0, threads=1)
    assert (found[:, :, None] == expected[:, None]).any(2).mean() > 0.9
    assert distances.mean() < 1.01 * least.mean()
    np.testing.assert_allclose(distances, np.linalg.norm(points[found] - points[:, None], axis=2), rtol=1e-4)


def test_points_outside_the_laid_out_sample_land_among_their_own_kind(monkeypatch):
    monkeypatch.setattr(umap, "POINTS_FOR_WHOLE_UMAP", 1000)
    monkeypatch.setattr(umap, "UMAP_LANDMARKS", 700)
    points, arm = branching_points(3000, np.random.default_rng(0))
    layout = umap.umap_layout(points, *nearest_neighbours(points, 8, seed=0, threads=1), seed=0)
    agrees = (arm[KDTree(layout).query(layout, 6)[1]] == arm[:, None]).mean(1)
    assert agrees.mean() > 0.9
    assert agrees[arm == 3].mean() > 0.9
    assert len(np.unique(layout, axis=0)) > 0.9 * len(layout), "they lie on top of the sample"


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_ring_is_laid_out_whole(seed):
    rng = np.random.default_rng(seed)
    phase = np.sort(rng.uniform(0, 2 * np.pi, 400))
    waves = [wave(turns * phase) / turns for turns in (1, 2, 3) for wave in (np.cos, np.sin)]
    points = np.pad(np.column_stack(waves), [(0, 0), (0, 24)]) + rng.normal(0, 0.15, (400, 30))
    layout = umap.umap_layout(points, *nearest_neighbours(points, 15, seed=0, threads=1), seed)
    middles = layout.reshape(20, -1, 2).mean(1)
    steps = np.linalg.norm(middles - np.roll(middles, 1, axis=0), axis=1)
    assert steps.max() < 2.5 * np.median(steps)
    assert np.quantile(np.linalg.norm(layout - middles.repeat(20, axis=0), axis=1), 0.99) < 2 * np.median(steps)
