"""How far the two quick forms of the kinetics are from the exact one.

usage: python -m benchmarks.grid_error [FIT_DIR]
"""

import sys

import numpy as np
import torch

from benchmarks.measure import markdown_table
from fateflow.model.ensemble import GRID_STEP
from fateflow.model.kinetics.exact import Kinetics, gene_states
from fateflow.model.kinetics.lags import lag_edges, levels, memory, past_activity
from fateflow.model.kinetics.table import Grid, compiled_table, interpolate
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.posterior.file import load_fit
from fateflow.simulate.counts import HOURS, MODULES, draw_kinetics


def over_lags(kinetics: Kinetics, tree: ModuleTree, time: torch.Tensor, lineage: torch.Tensor) -> torch.Tensor:
    edges = lag_edges(time)
    remembered = memory(kinetics.splicing, kinetics.degradation, edges).float()
    remembered[:, 0] *= (kinetics.degradation / kinetics.splicing)[:, None]
    activity = past_activity(kinetics, time, tree.paths[lineage], edges)
    return levels(kinetics.signature.T, remembered, activity).permute(1, 2, 0)


def on_a_grid(kinetics: Kinetics, tree: ModuleTree, time: torch.Tensor, lineage: torch.Tensor) -> torch.Tensor:
    grid = Grid.covering(float(time.max()), GRID_STEP, 10**6)
    return interpolate(compiled_table(kinetics, tree.paths, grid), grid, time, lineage)


FORMS = {"Sum over lags (the fit)": over_lags, "Grid (downstream)": on_a_grid}


def errors(kinetics: Kinetics, tree: ModuleTree, time: torch.Tensor, lineage: torch.Tensor, form: str) -> list[str]:
    exact = torch.stack(gene_states(kinetics.to(torch.float64), time.double(), tree.paths[lineage])[1:])
    table = FORMS[form](kinetics, tree, time, lineage).double()
    # Counting noise is at least Poisson's, and no count is expected to be rarer than the ambient prior's 0.01.
    in_noise = (table - exact) / (exact + 0.01).sqrt()
    true, gridded = (kinetics.splicing * u - kinetics.degradation * s for u, s in (exact, table))
    velocity = (gridded - true).norm(dim=0) / true.norm(dim=0)
    figures = in_noise.square().mean().sqrt(), np.quantile(in_noise.abs(), 0.999), velocity.median(), velocity.max()
    return [f"{float(figure):.2%}" for figure in figures]


if __name__ == "__main__":
    times = torch.linspace(0, HOURS, 997)
    drawn = draw_kinetics(1000, np.random.default_rng(0)).to(torch.float32)
    cases = {"Simulated": (drawn, ModuleTree.chain(MODULES), times, torch.zeros(len(times), dtype=torch.long))}
    for folder in sys.argv[1:]:
        posterior = load_fit(folder).posterior
        draw = posterior.centre()
        cases[folder] = draw.kinetics, posterior.tree, draw.time[::4], posterior.lineage[::4]
    rows = [[name, form, *errors(*case, form)] for name, case in cases.items() for form in FORMS]
    header = [
        "Kinetics",
        "Form",
        "Mean: rms",
        "Mean: 99.9th percentile",
        "Velocity: median gene",
        "Velocity: worst gene",
    ]
    print(markdown_table(header, rows))
