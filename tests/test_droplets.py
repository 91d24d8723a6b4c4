import numpy as np
import pytest
from scipy import sparse

from fateflow.io.starsolo import read_matrix
from fateflow.qc.droplets import ambient_profile, call_cells, has_empty_droplets


def draw_totals(rng, *groups):
    """Each group is (barcodes, median total, spread of the log)."""
    return np.concatenate([rng.poisson(level * rng.lognormal(0, spread, n)) for n, level, spread in groups])


RUNS = {
    "small": ([(300, 1500, 0.4)], [(2000, 20, 0.3)]),
    "few empty droplets": ([(300, 800, 0.3)], [(300, 15, 0.3)]),
    "shallow": ([(500, 300, 0.4)], [(20_000, 1.5, 0.5)]),
    "small cells too": ([(2000, 20_000, 0.4), (1000, 700, 0.3)], [(60_000, 30, 0.4), (200_000, 1, 0.7)]),
    "mostly small cells": ([(200, 15_000, 0.3), (2000, 900, 0.3)], [(50_000, 25, 0.4)]),
    "rare small cells": ([(3000, 10_000, 0.4), (200, 600, 0.3)], [(70_000, 20, 0.4)]),
    "heavy ambient": ([(5000, 12_000, 0.5)], [(70_000, 600, 0.25), (500_000, 2, 1.0)]),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("run", RUNS)
def test_planted_cells_are_called(run, seed):
    rng = np.random.default_rng(seed)
    cells, empty = (draw_totals(rng, *groups) for groups in RUNS[run])
    totals = np.concatenate([cells, empty])
    called = call_cells(totals)
    assert has_empty_droplets(totals)
    assert called[: len(cells)].mean() > 0.98
    assert called[len(cells) :].sum() < 0.03 * len(cells)
    assert not has_empty_droplets(cells) or run == "mostly small cells"


def test_expected_cells_overrules_a_call_that_is_far_off():
    totals = draw_totals(np.random.default_rng(0), (200, 15_000, 0.3), (2000, 900, 0.3), (50_000, 25, 0.4))
    assert call_cells(totals, expected_cells=250).sum() == 200
    assert call_cells(totals, expected_cells=2000).sum() == call_cells(totals).sum()


@pytest.mark.parametrize("totals", [[], [0, 0], [7], [3] * 500])
def test_degenerate_totals_hold_no_empty_droplets(totals):
    totals = np.array(totals, dtype=int)
    assert not has_empty_droplets(totals)
    np.testing.assert_array_equal(call_cells(totals), totals > 0)
    np.testing.assert_array_equal(call_cells(totals, expected_cells=1000), totals > 0)


def test_ambient_profile_ignores_misread_barcodes_and_debris():
    rng = np.random.default_rng(0)
    soup = np.array([20.0, 8.0, 2.0, 0.0])
    groups = [(100, [0, 0, 900, 900]), (5000, soup), (20_000, soup / 30), (20, [0, 0, 0, 300])]
    layer = sparse.csr_matrix(np.vstack([rng.poisson(mean, (n, 4)) for n, mean in groups]))
    totals = np.asarray(layer.sum(axis=1)).ravel()
    np.testing.assert_allclose(ambient_profile(layer, totals, np.arange(len(totals)) < 100), soup, rtol=0.03)


def test_real_droplets(data):
    totals = np.asarray(read_matrix(data / "droplets/raw").X.sum(axis=1)).ravel()
    called = call_cells(totals)
    assert 100 <= called.sum() <= 125
    assert called[totals >= 1000].all()
    assert has_empty_droplets(totals)
    assert not has_empty_droplets(totals[called])
