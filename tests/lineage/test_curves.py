"""The geometry of a tree of straight pieces, against brute force."""

import networkx as nx
import numpy as np
import pytest

from fateflow.lineage.curves import Curves, most_typical, unbranched_runs


@pytest.fixture(params=range(4))
def curves(request):
    rng = np.random.default_rng(request.param)
    edges = np.array([rng.permutation([node, rng.integers(max(node - 3, 0), node)]) for node in range(1, 12)])
    return Curves(rng.normal(0, 3, (12, 3)), edges)


def test_a_foot_is_the_nearest_of_many_points_along_the_edges(curves):
    points, ways = np.random.default_rng(9).normal(0, 4, (50, 3)), np.linspace(0, 1, 2001)[:, None, None]
    starts, ends = curves.nodes[curves.edges.T]
    nearest = np.linalg.norm(points[:, None] - (starts + ways * (ends - starts)).reshape(-1, 3), axis=2).min(1)
    feet = curves.feet(points)
    np.testing.assert_allclose(feet.distance, nearest, atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(points - curves.at(feet, curves.nodes), axis=1), nearest, atol=1e-3)


def test_ways_and_depths_are_those_of_networkx(curves):
    graph = nx.Graph([(a, b, {"weight": length}) for (a, b), length in zip(curves.edges, curves.lengths, strict=True)])
    for start in range(12):
        lengths, paths = nx.single_source_dijkstra(graph, start)
        depths = curves.depths(curves.away_from(start))
        np.testing.assert_allclose(depths - depths[start], [lengths[node] for node in range(12)], atol=1e-9)
        assert all(set(curves.edges[curves.between(start, end)].ravel()) | {end} == set(paths[end]) for end in paths)


def test_runs_cover_each_edge_once_and_even_spacing_keeps_the_shape(curves):
    assert sum(len(run) - 1 for run in unbranched_runs(curves.edges)) == len(curves.edges)
    even = curves.evenly_spaced(0.05)
    assert sorted(even.degree[even.degree != 2]) == sorted(curves.degree[curves.degree != 2])
    assert curves.feet(even.nodes).distance.max() < 0.01
    assert even.lengths.sum() == pytest.approx(curves.lengths.sum(), rel=0.02)


@pytest.mark.parametrize("odd", range(3))
def test_a_skeleton_whose_fate_grows_out_of_its_sister_is_not_the_typical_one(odd):
    rng, nodes = np.random.default_rng(odd), np.array([[0, 0], [20, 0], [40, 8], [40, -8]])
    edges = [np.array([[0, 1], [1, 2], [2 if draw == odd else 1, 3]]) for draw in range(3)]
    draws = [Curves(nodes + rng.normal(0, 1, nodes.shape), each).evenly_spaced(4) for each in edges]
    assert (most_typical(draws, draws[0].nodes).degree == 1).sum() == 3
