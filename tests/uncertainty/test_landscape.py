"""The lineage, each cell's place on it, the hill test and the surface."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from fateflow.landscape.cluster_tree import ClusterTree, Timeline, spanning_edges
from fateflow.landscape.likelihood import ClusterFit, level_histograms
from fateflow.landscape.placement import GeneNll, place_cells
from fateflow.landscape.profiles import cells_along, expression_level, path_profile, residuals
from fateflow.landscape.promoter import promoter_grid
from fateflow.landscape.support import edge_support, resampled_distances
from fateflow.landscape.surface import fit_surface, principal_plane

SISTERS = np.array([[0, 2, 3, 3.2], [2, 0, 2.2, 2.4], [3, 2.2, 0, 1], [3.2, 2.4, 1, 0]])  # 0 > 1 > 2 and 3


def fitted_chain(seed, means=(5, 15, 40)):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(3), 30)
    counts = rng.poisson(np.array(means)[labels, None] * rng.gamma(3, 1 / 3, (90, 8))).clip(max=199).astype(np.uint8)
    return counts, labels, ClusterFit.of(level_histograms(counts, labels), promoter_grid())


@pytest.mark.parametrize("seed", range(5))
def test_without_times_the_tree_is_the_minimum_spanning_tree(seed):
    distances = cdist(points := np.random.default_rng(seed).random((9, 3)), points)
    assert spanning_edges(distances) == sorted(
        tuple(sorted(e)) for e in np.argwhere(minimum_spanning_tree(distances).toarray())
    )


def test_times_and_given_edges_keep_sister_fates_apart():
    timeline = Timeline.of(np.arange(4), np.array([0.0, 1, 2, 2]))
    assert spanning_edges(SISTERS) == [(0, 1), (1, 2), (2, 3)]
    assert spanning_edges(SISTERS, timeline) == [(0, 1), (1, 2), (1, 3)]
    assert spanning_edges(SISTERS, given=[(1, 2), (3, 1)]) == [(0, 1), (1, 2), (1, 3)]


def test_pseudotime_from_a_root_is_the_distance_along_the_tree():
    lineage = ClusterTree.rooted([(0, 1), (1, 2), (1, 3)], [2], SISTERS)
    np.testing.assert_allclose(lineage.pseudotime, np.array([4.2, 2.2, 0, 4.6]) / 4.6)
    assert lineage.paths() == [[2, 1, 0], [2, 1, 3]]


def test_support_is_full_for_a_clear_chain_and_split_between_twins():
    clear, twins = (
        edge_support(*fitted_chain(0, means)[:2], promoter_grid(), None, np.random.default_rng(0))
        for means in ((5, 15, 40), (5, 15, 15))
    )
    assert clear == {(0, 1): 1, (1, 2): 1}
    assert twins[0, 1] + twins[0, 2] == pytest.approx(1)
    assert 0 < twins[0, 1] < 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("variant", ["log_p", "log_frequency"])
def test_cells_take_the_best_mixture_of_probabilities(seed, variant):
    counts, labels, fit = fitted_chain(seed)
    log_p, edges, weights = getattr(fit, variant)(), [(0, 1), (1, 2)], np.linspace(0, 1, 100)[:, None]
    placed = place_cells(counts, labels, log_p, edges)
    for cell, label in enumerate(labels):
        p = np.exp(log_p[:, np.arange(8), counts[cell]])
        mixtures = [((1 - weights) * p[a] + weights * p[b]).prod(axis=1) for a, b in edges if label in (a, b)]
        assert placed.nll[cell] == pytest.approx(-np.log2(np.max(mixtures)))
    np.testing.assert_allclose(GeneNll(placed, counts, log_p)[:].sum(axis=1), placed.nll, rtol=1e-5)


def test_ties_in_pseudotime_go_by_capture_time_and_then_by_the_table():
    pseudotime, hours = np.array([0.5, 0, 0, 0, 0.2]), np.array([0, 9, 1, 1, 0])
    assert cells_along([0, 1], np.array([1, 0, 0, 0, 2]), pseudotime, hours).tolist() == [2, 3, 1, 0]


def test_hill_test_needs_a_rise_and_a_fall_beyond_noise():
    rng, time, labels = np.random.default_rng(0), np.linspace(0, 1, 500), np.arange(500) // 100

    def share(shape):
        return np.mean([path_profile(shape + rng.normal(size=500), time, labels).hill for _ in range(300)])

    assert share(2 * np.sin(np.pi * time)) > 0.95
    assert max(share(0), share(3 * time), share(-2 * np.sin(np.pi * time))) <= 0.02


def test_control_removes_a_hill_that_is_only_expression_level():
    rng, time, labels = np.random.default_rng(0), np.linspace(0, 1, 600), np.arange(600) // 120
    level = expression_level(rng.poisson(2 + 20 * np.sin(np.pi * time)[:, None], (600, 10)).astype(np.uint8))
    nll = 2 * level + rng.normal(size=600)
    assert path_profile(nll, time, labels).hill
    assert not path_profile(residuals(nll, level), time, labels).hill


def test_surface_reproduces_a_plane_and_leaves_out_a_lone_high_cell():
    points = np.random.default_rng(0).random((200, 2)) * [10, 3]
    nll = 100 + points @ [2, -5]
    nll[7] = 1000
    surface = fit_surface(points, nll)
    assert np.flatnonzero(~surface.fitted).tolist() == [7]
    np.testing.assert_allclose(surface.height, 100 + 2 * surface.x[:, None] - 5 * surface.y, atol=1e-5)


def test_surface_finds_a_hill_and_flags_nodes_with_no_cell_beside_them():
    points = np.random.default_rng(0).random((1500, 2))
    points = points[points.sum(axis=1) < 1.2]
    surface = fit_surface(points, np.exp(-np.square(points - [0.3, 0.6]).sum(axis=1) / 0.1))
    top = np.unravel_index(surface.height.argmax(), (30, 30))
    np.testing.assert_allclose([surface.x[top[0]], surface.y[top[1]]], [0.3, 0.6], atol=0.04)
    steps = (points[surface.fitted] - [surface.x[0], surface.y[0]]) / [np.diff(surface.x)[0], np.diff(surface.y)[0]]
    nearest = cdist(np.argwhere(np.ones((30, 30))), steps, "chebyshev").min(axis=1).reshape(30, 30)
    assert surface.supported[nearest < 0.999].all()
    assert not surface.supported[nearest > 1.001].any()


def test_surface_over_cells_on_one_line_stays_finite():
    x = np.linspace(0, 1, 50)
    points = np.column_stack([x, 0 * x])
    np.testing.assert_allclose(fit_surface(points, 3 * x).at(points), 3 * x, atol=1e-6)


def test_floor_is_the_principal_plane_of_scaled_roots():
    counts, _, _ = fitted_chain(0)
    roots = np.sqrt(counts.astype(float))
    expected = PCA(2).fit_transform((roots - roots.mean(axis=0)) / roots.std(axis=0, ddof=1))
    np.testing.assert_allclose(np.abs(principal_plane(counts)), np.abs(expected), atol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_resampled_distances_are_those_of_fitting_each_resample_afresh(seed):
    (counts, labels, _), rng = fitted_chain(seed, (5, 6, 40)), np.random.default_rng(seed)
    drawn = np.vstack([rng.multinomial(30, np.full(30, 1 / 30), 10).T for _ in range(3)]).astype(np.uint8)
    for times, found in zip(drawn.T, resampled_distances(counts, labels, promoter_grid(), drawn), strict=True):
        afresh = ClusterFit.of(level_histograms(counts.repeat(times, axis=0), labels.repeat(times)), promoter_grid())
        np.testing.assert_allclose(found, afresh.distances(), rtol=1e-9)
