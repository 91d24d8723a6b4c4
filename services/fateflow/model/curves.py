"""The counts that the fit expects of each gene along each lineage."""

import numpy as np
import torch

from fateflow.model.bystanders import with_own_ratios
from fateflow.model.ensemble import GRID_STEP, MOST_ROWS, Ensemble
from fateflow.model.kinetics.table import Grid, compiled_table, interpolate
from fateflow.model.posterior import Posterior


def expected_counts(posterior: Posterior, model: Ensemble, times: np.ndarray) -> np.ndarray:
    """(G, lineages, 2, points) unspliced and spliced counts of a cell with a detection of 1, in the mean batch.

    `times` is (lineages, points), on the scale of `obs["time"]`.
    """
    centre, curves = posterior.centre(), []
    (gene_detection, ambient, _), ratios = centre.measurement, centre.sites.get("own_ratios")
    for path, own in zip(model.tree.paths, torch.as_tensor(times + model.origin).float().clamp_min(0), strict=True):
        grid = Grid.covering(float(own.max()), GRID_STEP, MOST_ROWS)
        molecules = interpolate(compiled_table(model.mean, path[None], grid), grid, own, torch.zeros(len(own)).long())
        captured = (gene_detection[:, None] * molecules).permute(2, 0, 1)
        curves.append(with_own_ratios(captured, ratios, model.tree, path.int().argmax()[None]))
    return (torch.stack(curves, dim=1) + (gene_detection * ambient.mean(0)).T[:, None, :, None]).numpy()
