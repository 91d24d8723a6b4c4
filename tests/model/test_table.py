import dataclasses

import numpy as np
import pytest
import torch

from fateflow.model.bystanders import PACE
from fateflow.model.kinetics.exact import gene_states
from fateflow.model.kinetics.lags import lag_edges, levels, memory, past_activity
from fateflow.model.kinetics.table import Grid, compiled_table, interpolate
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.simulate.counts import draw_kinetics

FORKED = ModuleTree([-1, 0, 1, 1, 3, -1])


def test_a_tree_knows_its_lineages_and_switch_times():
    assert FORKED.paths.int().tolist() == [[1, 1, 1, 0, 0, 0], [1, 1, 0, 1, 1, 0], [0, 0, 0, 0, 0, 1]]
    assert FORKED.switch_on(torch.tensor([1.0, 2, 4, 8, 16, 32])).tolist() == [0, 1, 3, 3, 11, 0]
    assert FORKED.module_at(torch.tensor([-1, 1.5, 2.5, 2.5, 9, 9]), torch.tensor([0, 0, 0, 1, 1, 2])).tolist() == [
        0,
        1,
        2,
        3,
        4,
        5,
    ]


def test_the_table_converges_on_the_exact_form_at_second_order():
    kinetics = draw_kinetics(40, np.random.default_rng(1))
    kinetics.degradation[:10] = kinetics.splicing[:10]
    kinetics.splicing[10:15], kinetics.degradation[15:20] = 80, 0.003
    time, lineage = torch.linspace(-1, 24, 601).double(), torch.arange(601) % 3
    exact = torch.stack(gene_states(kinetics, time, FORKED.paths[lineage])[1:])
    errors = []
    for step in (0.2, 0.05):
        grid = Grid.covering(24, step, 10**4)
        table = interpolate(compiled_table(kinetics.to(torch.float32), FORKED.paths, grid), grid, time.float(), lineage)
        errors.append(((table - exact).square() / (exact + 0.01)).mean().sqrt())
    assert errors[0] < 0.03  # Of the Poisson noise.
    assert errors[1] < errors[0] / 10


def test_a_lineage_with_a_pace_of_its_own_is_exact_in_the_table_and_in_the_sum_over_lags():
    kinetics = draw_kinetics(40, np.random.default_rng(1))
    kinetics.pace[5], kinetics.switch_on[5], kinetics.rise[5] = PACE, 0, 0.3
    time, lineage, grid = torch.linspace(0, 24, 301).double(), torch.arange(301) % 3, Grid.covering(24, 0.05, 10**4)
    paths, edges = FORKED.paths[lineage], lag_edges(time)
    exact = torch.stack(gene_states(kinetics, time, paths)[1:])
    table = interpolate(compiled_table(kinetics.to(torch.float32), FORKED.paths, grid), grid, time.float(), lineage)
    remembered = memory(kinetics.splicing, kinetics.degradation, edges)
    summed = levels(kinetics.signature.T, remembered, past_activity(kinetics, time, paths, edges).double())
    for found, expected in ((table, exact), (summed[:, 1].T, exact[1])):
        assert ((found - expected).square() / (expected + 0.01)).mean().sqrt() < 0.01  # Of the Poisson noise.


@pytest.mark.parametrize("hours", [-3, 0, 0.1, 7.77, 5000])
def test_a_grid_reaches_its_end_within_its_rows(hours):
    grid = Grid.covering(hours, 0.2, 256)
    assert grid.step * (grid.rows - 1) >= hours
    assert 2 <= grid.rows <= 256


@pytest.mark.parametrize("seed", range(3))
def test_the_sum_over_lags_is_the_exact_form_at_equal_slow_and_fast_rates(seed):
    kinetics = draw_kinetics(40, np.random.default_rng(seed))
    kinetics.degradation[:10] = kinetics.splicing[:10]
    kinetics.splicing[10:15], kinetics.degradation[15:20] = 20, 0.003
    time, paths = torch.linspace(-1, 24, 301).double(), FORKED.paths[torch.arange(301) % 3]
    exact, edges = torch.stack(gene_states(kinetics, time, paths)[1:]).permute(2, 0, 1), lag_edges(time)
    remembered = memory(kinetics.splicing, kinetics.degradation, edges)
    summed = levels(kinetics.signature.T, remembered, past_activity(kinetics, time, paths, edges).double())
    summed[:, 0] *= (kinetics.degradation / kinetics.splicing)[:, None]
    assert summed.min() >= 0
    assert ((summed - exact).square() / (exact + 0.01)).mean().sqrt() < 0.01  # Of the Poisson noise.
    assert ((summed - exact).abs().amax(2) / exact.amax(2)).max() < 0.015


def test_a_module_that_went_on_long_ago_is_at_its_steady_state_in_each_form():
    kinetics = draw_kinetics(20, np.random.default_rng(0)).of_modules(torch.tensor([-1]))
    kinetics.switch_on[0], kinetics.degradation[:5] = -500, 0.05
    time, paths = torch.linspace(0, 5, 6).double(), torch.ones(6, 1)
    edges = lag_edges(time)
    remembered = memory(kinetics.splicing, kinetics.degradation, edges)
    summed = levels(kinetics.signature.T, remembered, past_activity(kinetics, time, paths, edges).double())[:, 1].T
    tabled = compiled_table(kinetics, paths[:1], Grid(1.0, 6))[1]
    for spliced in (gene_states(kinetics, time).spliced, summed, tabled):
        torch.testing.assert_close(spliced, kinetics.signature.expand(6, -1), rtol=1e-5, atol=0)


def test_the_slopes_of_past_activity_are_its_finite_differences():
    kinetics, time, step = draw_kinetics(1, np.random.default_rng(0)), torch.linspace(0, 24, 50).double(), 1e-3
    given = time, torch.ones(50, 6), lag_edges(time)
    nudges = (
        lambda by: {"switch_on": kinetics.switch_on + by, "switch_off": kinetics.switch_off + by},
        lambda by: {"switch_off": kinetics.switch_off + by},
        lambda by: {"rise": kinetics.rise * np.exp(by)},
        lambda by: {"fall": kinetics.fall * np.exp(by)},
    )
    for slope, nudge in zip(past_activity(kinetics, *given, slopes=True)[1:], nudges, strict=True):
        above, below = (past_activity(dataclasses.replace(kinetics, **nudge(by)), *given) for by in (step, -step))
        torch.testing.assert_close(slope, (above - below) / (2 * step), atol=0.02, rtol=0)
