"""The promoter model, scaling and the choice of genes."""

import numpy as np
import pytest
from scipy import integrate, sparse, stats

from fateflow.core import packed
from fateflow.landscape import selection
from fateflow.landscape.ct import ct_as_expression
from fateflow.landscape.likelihood import ClusterFit, level_histograms
from fateflow.landscape.promoter import LOG_FLOOR, dropout_rate, log_probabilities, promoter_grid
from fateflow.landscape.scaling import Expression, drop_silent, pseudo_counts
from fateflow.landscape.selection import select_genes


def whole(values):
    return Expression.whole(sparse.csr_matrix(np.asarray(values, float)))


def grid_point(on, off, synthesis):
    grid = promoter_grid()
    return np.flatnonzero((grid.on == on) & (grid.off == off) & (grid.synthesis == synthesis)).item()


def test_grid_matches_fifty_digit_arithmetic():
    grid = promoter_grid()
    masses = np.exp(grid.log_p).sum(axis=0)
    assert np.unique(grid.on, return_counts=True)[1].tolist() == [178, 173, 162, 152, 144, 136]
    assert masses.sum() == pytest.approx(944.56026, abs=1e-5)
    assert (masses.argmin(), masses.min()) == (grid_point(1, 3, 251), pytest.approx(0.990214, abs=1e-6))
    for m, rates, expected in [
        (0, (0.5, 0.25, 1), -0.59896994),
        (10, (1, 1, 51), -3.93182563),
        (50, (2, 10, 301), -4.45937217),
        (199, (5, 19, 451), -7.67113504),
        (199, (0.5, 19, 1), LOG_FLOOR),
    ]:
        assert grid.log_p[m, grid_point(*rates)] == pytest.approx(expected, abs=1e-8)
    assert log_probabilities(*np.array([[0.5], [19], [1]]))[199, 0] == pytest.approx(-923.01, abs=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_probability_is_the_beta_mixture_of_poissons(seed):
    rng, grid = np.random.default_rng(seed), promoter_grid()
    point = rng.integers(len(grid.on))
    on, off, synthesis = grid.on[point], grid.off[point], grid.synthesis[point]
    m = min(rng.poisson(synthesis * rng.beta(on, off)), 200)
    mass, _ = integrate.quad(lambda q: stats.poisson.pmf(m, synthesis * stats.beta.ppf(q, on, off)), 0, 1)
    assert np.exp(grid.log_p[m, point]) == pytest.approx(mass, rel=1e-5)


def test_fit_recovers_planted_rates():
    rng, planted = np.random.default_rng(0), [(0.5, 2, 101), (2, 1, 51), (1, 0.5, 151)]
    counts = np.column_stack([rng.poisson(s * rng.beta(a, b, 5000)) for a, b, s in planted]).clip(max=200)
    fit = ClusterFit.of(level_histograms(counts.astype(np.uint8)), promoter_grid())
    assert fit.points[0].tolist() == [grid_point(*rates) for rates in planted]


def test_dropout_matches_thinned_draws():
    rng = np.random.default_rng(0)
    drawn = rng.poisson(51 * rng.beta(2, 3, 200_000))
    seen = np.where(rng.random(len(drawn)) < np.exp(-0.05 * drawn), 0, drawn)
    model = np.exp(promoter_grid().with_dropout(0.05).log_p[:, grid_point(2, 3, 51)])
    np.testing.assert_allclose(model, np.bincount(seen, minlength=201) / len(seen), atol=0.003)


def test_dropout_rate_of_poisson_counts_is_one():
    counts = np.random.default_rng(0).poisson(np.geomspace(0.1, 5, 40), (4000, 40)).astype(np.uint8)
    assert dropout_rate(level_histograms(counts)[0]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("data_type", "values"),
    [("molecules", [0, 3, 15]), ("logged", [0, 3, 15]), ("plate", [0, 7, 32767]), ("droplet", [0, 7, 32767])],
)
def test_halfway_on_each_scale_is_the_root_of_200(data_type, values):
    table = np.column_stack([values, [0, 0, 1]])
    assert pseudo_counts(whole(table), data_type, np.arange(2)).tolist() == [[0, 0], [13, 0], [199, 199]]


def test_ct_values_are_capped_and_share_one_scale():
    levels = ct_as_expression(np.array([[999.0, 30], [18, 28], [8, 18]]), 28, print)
    assert pseudo_counts(whole(levels), "ct", np.arange(2)).tolist() == [[0, 0], [13, 0], [199, 13]]


def test_filters_count_on_the_unfiltered_table_and_then_drop_emptied_genes():
    table = whole([[1, 1, 0, 0], [1, 1, 0, 0], [1, 0, 0, 1], [0, 0, 1, 0]])
    kept = drop_silent(table, per_gene=None, per_cell=0.75, droplet=False)
    assert (kept.cells.tolist(), kept.genes.tolist()) == ([0, 1, 2], [0, 1, 3])
    kept = drop_silent(table, per_gene=0.75, per_cell=None, droplet=False)
    assert (kept.cells.tolist(), kept.genes.tolist()) == ([0, 1, 2, 3], [0, 1])


@pytest.mark.parametrize(("genes", "needed"), [(3000, 200), (100, 10)])
def test_droplet_limits_follow_the_size_of_the_panel(genes, needed):
    table = np.ones((8, genes))
    table[0, needed:] = table[1, needed + 1 :] = table[2:5, -1] = table[2:4, -2] = 0
    kept = drop_silent(whole(table), per_gene=None, per_cell=None, droplet=True)
    assert (kept.cells.tolist(), len(kept.genes)) == ([1, 2, 3, 4, 5, 6, 7], genes - 1)


def test_depth_and_block_size_do_not_change_droplet_counts(course, monkeypatch):
    def counts(values):
        return pseudo_counts(whole(values).at_median_depth(), "droplet", np.arange(course.n_vars))

    values = course.X.toarray()
    expected = counts(values)
    values[values.sum(axis=1).argmax()] *= 4
    monkeypatch.setattr(packed, "VALUES_PER_CHUNK", 500)
    np.testing.assert_array_equal(counts(values), expected)


@pytest.mark.parametrize(("data_type", "top"), [("plate", 20), ("logged", 0.01)])
def test_selection_finds_the_planted_variable_genes(data_type, top):
    rng, planted = np.random.default_rng(0), np.arange(50, 2000, 100)
    means = np.tile(np.linspace(10, 50, 2000), (200, 1))
    means[:, planted] *= rng.permuted(np.tile([[0.5], [1.5]], (100, 20)), axis=0)
    assert select_genes(whole(rng.poisson(means)), data_type, top, dropout=False).genes.tolist() == planted.tolist()


def test_droplet_selection_shortlists_by_dispersion_and_keeps_the_least_likely(monkeypatch):
    monkeypatch.setattr(selection, "DROPLET_SHORTLIST", 20)
    rng, planted = np.random.default_rng(0), np.arange(50, 2000, 100)
    means = np.tile(np.geomspace(0.3, 10, 2000), (300, 1))
    means[:, planted] *= rng.gamma(0.5, 2, (300, 20))
    table = whole(rng.poisson(means))
    shortlist, chosen = (select_genes(table, "droplet", top, dropout=True) for top in (20, 5))
    assert np.isin(shortlist.genes, planted).sum() >= 18
    likelihoods = shortlist.grid.log_p[shortlist.counts].sum(axis=0).max(axis=1)
    assert set(chosen.genes) == set(shortlist.genes[np.argsort(likelihoods)[:5]])
