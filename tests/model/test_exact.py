import itertools

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from fateflow.model.kinetics.exact import Kinetics, gene_states

# beta, gamma, rise, fall, time; then alpha, u, s. One module with target 2, on from 1 to 4.
CHECK_VALUES = [
    (1.2, 0.8, 2, 3, 0.5, 0, 0, 0),
    (1.2, 0.8, 2, 3, 2.5, 1.900425863, 1.102388970, 0.676840783),
    (1.2, 0.8, 2, 3, 6, 0.004945216, 0.239231154, 1.112605717),
    (1, 1, 2, 3, 2.5, 1.900425863, 1.207053496, 0.561644902),
    (1, 1, 2, 3, 6, 0.004945216, 0.376916916, 0.881659720),
    (2, 0.8, 2, 2, 6, 0.036540478, 0.091078795, 1.072318560),
    (1.2, 2, 2, 2, 6, 0.036540478, 0.321987741, 0.346363418),
    (1, 1, 1, 1, 2.5, 1.553739680, 0.884349199, 0.382306339),
    (1, 1, 1, 1, 6, 0.257194672, 0.731156335, 1.104048793),
    (1, 1.00001, 1.00002, 0.99999, 6, 0.257200625, 0.731164309, 1.104045636),
    (5, 0.05, 2, 3, 40, 0, 0, 0.896242463),
]


def one_gene(beta, gamma, modules, dtype=torch.float64, pace=1):
    """Each module is (target, on, off, rise, fall)."""
    target, *timing = torch.tensor(modules, dtype=dtype).T
    rates = torch.tensor([[beta], [gamma]], dtype=dtype)
    return Kinetics((target / gamma)[:, None], *rates, *timing, torch.full_like(target, pace))


def state_at(kinetics, time):
    return torch.cat(gene_states(kinetics, torch.tensor([time], dtype=kinetics.rise.dtype)))[:, 0]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 2e-9), (torch.float32, 3e-5)])
@pytest.mark.parametrize("row", CHECK_VALUES)
def test_check_values(row, dtype, tolerance):
    beta, gamma, rise, fall, time, *expected = row
    kinetics = one_gene(beta, gamma, [(2, 1, 4, rise, fall)], dtype)
    np.testing.assert_allclose(state_at(kinetics, time), expected, atol=tolerance)


def test_modules_add_up_and_a_path_leaves_some_out():
    kinetics = one_gene(1.2, 0.8, [(2, 1, 4, 2, 3), (0.5, 3, 9, 1.5, 2.5)])
    np.testing.assert_allclose(state_at(kinetics, 5), [0.57443378, 1.05886444, 1.94686918], atol=1e-8)
    first_only = gene_states(kinetics, torch.tensor([6.0]).double(), torch.tensor([[True, False]]))
    np.testing.assert_allclose(torch.cat(first_only)[:, 0], CHECK_VALUES[2][5:], atol=1e-8)


@pytest.mark.parametrize("seed", range(24))
def test_matches_an_ode_solver_at_equal_near_and_distant_rates(seed):
    rng = np.random.default_rng(seed)
    beta, gamma, rise, fall = rng.uniform(0.2, 3) * np.exp(rng.choice([0, 1e-9, 1e-4, 1e-2, 1], 4) * rng.normal(size=4))
    on, off, time = 1, 1 + rng.uniform(0.1, 5), 1 + rng.uniform(0, 9)
    state, pace = np.zeros(3), 1 if seed % 4 else 30
    for (start, end), target, speed in zip(
        itertools.pairwise([on, min(off, time), time]), (2, 0), (rise, fall), strict=True
    ):
        system = np.array([[-speed / pace, 0, 0], [1, -beta, 0], [0, beta, -gamma]]) * pace, [speed * target, 0, 0]
        state = solve_ivp(
            lambda _, y, a, b: a @ y + b, (start, end), state, "DOP853", args=system, rtol=1e-11, atol=1e-13
        ).y[:, -1]
    kinetics = one_gene(beta, gamma, [(2, on, off, rise, fall)], pace=pace)
    np.testing.assert_allclose(state_at(kinetics, time), state, atol=1e-9)


def test_gradients_are_right_where_all_rates_are_equal():
    parts = [part.clone().requires_grad_() for part in vars(one_gene(1, 1, [(2, 1, 4, 1, 1)])).values()]
    time = torch.tensor([0.5, 2.5, 6], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda time, *parts: gene_states(Kinetics(*parts), time), (time, *parts))
