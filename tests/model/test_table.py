import numpy as np
import pytest
import torch

from fateflow.model.kinetics.exact import gene_states
from fateflow.model.kinetics.table import Grid, compiled_table, interpolate, plain_table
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


def test_the_compiled_scan_matches_plain_torch():
    given = draw_kinetics(1100, np.random.default_rng(0)).to(torch.float32), FORKED.paths, Grid(0.7, 37)
    torch.testing.assert_close(compiled_table(*given), plain_table(*given), rtol=1e-4, atol=1e-5)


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


@pytest.mark.parametrize("hours", [-3, 0, 0.1, 7.77, 5000])
def test_a_grid_reaches_its_end_within_its_rows(hours):
    grid = Grid.covering(hours, 0.2, 256)
    assert grid.step * (grid.rows - 1) >= hours
    assert 2 <= grid.rows <= 256
