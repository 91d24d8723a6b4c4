"""The counts that the fit expects of each gene along each lineage."""

import numpy as np
import torch

from fateflow.model.ensemble import GRID_STEP, MOST_ROWS, Ensemble
from fateflow.model.kinetics.table import Grid, compiled_table, interpolate
from fateflow.model.posterior import Posterior


def expected_counts(posterior: Posterior, model: Ensemble, times: np.ndarray) -> np.ndarray:
    """(G, lineages, 2, points) unspliced and spliced counts of a cell with a detection of 1, in the mean batch.

    `times` is (lineages, points), on the scale of `obs["time"]`.
    """
    gene_detection, ambient, _ = posterior.centre().measurement
    curves = []
    for path, own in zip(model.tree.paths, torch.as_tensor(times + model.origin).float().clamp_min(0), strict=True):
        grid = Grid.covering(float(own.max()), GRID_STEP, MOST_ROWS)
        molecules = interpolate(compiled_table(model.mean, path[None], grid), grid, own, torch.zeros(len(own)).long())
        curves.append(gene_detection[:, None] * (molecules + ambient.mean(0)[:, None]))
    return torch.stack(curves).permute(3, 0, 1, 2).numpy()
