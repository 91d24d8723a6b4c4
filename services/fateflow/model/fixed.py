"""A saved fit with its genes held fixed: parts of it, other cells and samples on it, and the layers of any cells."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fateflow.core.progress import Quiet
from fateflow.model.layers import whole_layers
from fateflow.model.posterior import Posterior
from fateflow.model.saved import CELL_ARRAYS, SavedFit
from fateflow.model.summaries import Summaries

# Of both formats. The genes are the last axis of the first kind, and the batches the first axis of the second.
GENE_SITES = (
    *("signature", "splicing", "degradation", "intron_capture", "count_cv", "batch_effect", "detected_ambient"),
    *("ambient", "gene_detection", "gene_level", "cycle_harmonics", "own_ratios"),
)
BATCH_SITES = (
    *("batch_detection", "batch_effect", "batch_intron_capture", "detected_ambient", "ambient_level"),
    *("ambient", "ambient_cv"),
)
GENE_FACTORS = ("gene", "response")  # The genes are their first axis.
SAMPLED_VELOCITIES = 5000


def of_cells(fit: SavedFit, cells: np.ndarray) -> SavedFit:
    """`cells` are positions."""
    arrays = {name: getattr(fit.posterior, name)[..., cells] for name in CELL_ARRAYS}
    return replace(fit, posterior=replace(fit.posterior, **arrays), cells=[fit.cells[at] for at in cells])


def of_genes(fit: SavedFit, genes: np.ndarray) -> SavedFit:
    """`genes` are positions, in any order."""
    loc, scale = (
        {name: values[..., genes] if name in GENE_SITES else values for name, values in sites.items()}
        for sites in (fit.posterior.loc, fit.posterior.scale)
    )
    factors = {
        name: values[genes] if name in GENE_FACTORS else values for name, values in fit.posterior.factors.items()
    }
    posterior = replace(fit.posterior, loc=loc, scale=scale, factors=factors)
    return replace(fit, posterior=posterior, genes=[fit.genes[at] for at in genes])


def with_cells(fit: SavedFit, names: list[str], cells: Mapping[str, Tensor], batch: np.ndarray) -> SavedFit:
    """In place of its own. `cells` has the fields of a `CellPosterior`, and `batch` indexes `fit.batches`."""
    arrays: dict[str, Any] = {name if name in CELL_ARRAYS else f"cell_{name}": values for name, values in cells.items()}
    return replace(fit, posterior=replace(fit.posterior, batch=torch.tensor(batch).long(), **arrays), cells=names)


def with_batches(fit: SavedFit, names: list[str], gain: Tensor) -> SavedFit:
    """In place of its own, each with their usual ambient RNA and with the (batches, genes, 2) `gain`."""
    loc, scale = (
        {
            name: values.mean(0).expand(len(names), *values.shape[1:]).clone() if name in BATCH_SITES else values
            for name, values in sites.items()
        }
        for sites in (fit.posterior.loc, fit.posterior.scale)
    )
    detection = loc["batch_detection"] = gain[:, :, 1].log().median(1).values
    if fit.posterior.format_version == 1:  # It holds a logit, so the effects take whatever lies beyond 1.
        detection = detection.clamp_max(-1e-3)
        loc["batch_detection"] = detection.exp().logit()
    loc["batch_effect"] = (gain.log().mT - detection[:, None, None]).contiguous()
    batch = torch.zeros_like(fit.posterior.batch)  # Its cells' own batches are gone.
    return replace(fit, posterior=replace(fit.posterior, loc=loc, scale=scale, batch=batch), batches=names)


def fitted_layers(fit: SavedFit, cells: np.ndarray, threads: int = 1) -> dict[str, np.ndarray]:
    """`Ms`, `Mu`, `velocity` and the other layers, each (cells, fitted genes). `cells` are positions."""
    summaries = Summaries(of_cells(fit, cells).posterior, fit.record["settings"]["seed"], threads)
    return whole_layers(summaries, np.arange(len(fit.genes)), len(fit.genes), Quiet(), threads)


def velocity_sample(fit: SavedFit, columns: np.ndarray, width: int, threads: int) -> sparse.csr_matrix:
    """(cells, width) for a fit with no layers: the differentiating velocity of some random cells. Others are empty."""
    cells = np.sort(np.random.default_rng(0).permutation(len(fit.cells))[:SAMPLED_VELOCITIES])
    layers, lengths = fitted_layers(fit, cells, threads), np.zeros(len(fit.cells) + 1, np.int32)
    values, lengths[cells + 1] = layers.get("velocity_differentiation", layers["velocity"]), len(columns)
    parts = values.ravel(), np.tile(columns.astype(np.int32), len(cells)), lengths.cumsum(dtype=np.int32)
    return sparse.csr_matrix(parts, (len(fit.cells), width))


def module_and_progress(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """The module in whose span each cell lies, and its way through that, which may pass 1 in a last module."""
    module = posterior.tree.module_at(posterior.cell_loc[0], posterior.lineage)
    return module.numpy(), (posterior.cell_loc[0] - posterior.tree.depth[module]).numpy()
