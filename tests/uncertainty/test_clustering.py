import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from benchmarks.uncertainty_support import plain_greedy_run
from fateflow.landscape import clustering, kernels
from fateflow.landscape.agreement import adjusted_rand_index, matched_edges
from fateflow.landscape.clustering import Search, random_start
from fateflow.landscape.consensus import consensus_labels, eigengap_candidates, laplacian_spectrum
from fateflow.landscape.promoter import promoter_grid


def planted_types(cells, genes, types, seed):
    rng = np.random.default_rng(seed)
    truth, on = np.arange(cells) % types, rng.choice([0.5, 5], (types, genes))
    return rng.poisson(101 * rng.beta(on[truth], 6)).astype(np.uint8), truth


def noisy_runs(cells, clusters, seed):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((8, cells)) < 0.3, rng.integers(clusters, size=(8, cells)), np.arange(cells) % clusters)


def together(runs):
    return (runs[:, :, None] == runs[:, None, :]).sum(axis=0)


@pytest.mark.parametrize("seed", range(12))
def test_incremental_run_equals_refitting_everything_each_round(seed):
    rng, log_p = np.random.default_rng(seed), promoter_grid().log_p
    counts, _ = planted_types(rng.integers(30, 200), rng.integers(4, 15), 3, seed)
    clusters = int(rng.integers(2, 12))
    labels = random_start(len(counts), clusters, rng)
    expected, score = plain_greedy_run(counts, log_p, labels.copy())
    assert kernels.greedy_run(counts.T.copy(), log_p, labels, clusters, 200) == pytest.approx(score, rel=1e-10)
    np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize("method", ["steadied", "consensus", "best-run"])
@pytest.mark.parametrize("sample", [10_000, 150], ids=["all cells", "a sample"])
def test_planted_types_are_found_whatever_the_threads(method, sample, monkeypatch):
    monkeypatch.setattr(clustering, "SEARCH_CELLS", sample)
    counts, truth = planted_types(400, 20, 4, seed=1)
    one, two = (Search(counts, promoter_grid(), 10, method, t).cluster(4, np.random.default_rng(0)) for t in (1, 2))
    assert adjusted_rand_score(truth, one) > 0.98
    np.testing.assert_array_equal(one, two)


def test_widest_eigengap_is_at_the_planted_number():
    counts, _ = planted_types(300, 20, 4, seed=1)
    spectrum = Search(counts, promoter_grid(), 20, "steadied").spectrum(12, np.random.default_rng(0))
    assert eigengap_candidates(spectrum)[0] == 4
    assert len(eigengap_candidates(spectrum)) == 3
    assert eigengap_candidates(spectrum[:5]) == [4]


@pytest.mark.parametrize("seed", range(5))
def test_spectrum_is_that_of_the_full_matrix(seed):
    matrix = together(runs := noisy_runs(60, 4, seed))
    laplacian = np.eye(60) - matrix / np.sqrt(np.outer(matrix.sum(axis=0), matrix.sum(axis=0)))
    np.testing.assert_allclose(laplacian_spectrum(runs, 12), np.linalg.eigvalsh(laplacian)[:12], atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_medoids_are_the_best_of_all_triples_of_rows(seed):
    matrix = together(runs := noisy_runs(24, 3, seed))
    distances, labels = cdist(matrix, matrix, "sqeuclidean"), consensus_labels(runs, 3, np.random.default_rng(0))
    best = min(distances[list(triple)].min(axis=0).sum() for triple in itertools.combinations(range(24), 3))
    assert sum(distances[np.ix_(labels == k, labels == k)].sum(axis=0).min() for k in range(3)) == best


def test_consensus_holds_nothing_of_cells_by_cells():
    runs = noisy_runs(30_000, 3, seed=0)
    tracemalloc.start()
    labels = consensus_labels(runs, 3, np.random.default_rng(0))
    laplacian_spectrum(runs, 12)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000**2 / 8  # Less than a bit for each pair.
    assert adjusted_rand_score(np.arange(30_000) % 3, labels) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_rand_index_agrees_with_scikit_learn(seed):
    first, second = noisy_runs(50, 4, seed)[:2]
    assert adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))


def test_edges_of_a_renumbered_clustering_are_matched():
    assert matched_edges(np.array([0, 1, 2]), np.array([2, 0, 1]), [(0, 2), (0, 1)]) == [(0, 1), (1, 2)]
