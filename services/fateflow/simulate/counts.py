"""Counts with known truth, drawn from the velocity model through its exact kinetics."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from scipy import sparse

from fateflow.model.kinetics.exact import Kinetics, gene_states
from fateflow.simulate.annotations import marker_scores
from fateflow.simulate.conditions import delayed

MODULES = 6
HOURS = 24.0
STAGES = 5
SPLICING_RATE, DEGRADATION_RATE = 1.8, 0.7  # Means, in 1/h. A third of the counts is then unspliced, as in whole cells.
# Cells sit on this many distinct times, so that the exact kinetics cost the same for any number of cells.
DISTINCT_TIMES = 2048
CELLS_PER_CHUNK = 2048


@dataclass(frozen=True)
class Measurement:
    """How molecules become counts. The layer axis is (unspliced, spliced)."""

    batch: np.ndarray  # (cells,) index of each cell's batch
    cell_detection: np.ndarray  # (cells,)
    gene_detection: np.ndarray  # (2, genes)
    ambient: np.ndarray  # (batches, 2, genes) molecules
    dispersion: np.ndarray  # (2, genes) theta of the negative binomial


def simulate_counts(
    cells: int, genes: int, seed: int, batches: int = 1, depth: float = 1.0, delay: float = 0.0
) -> AnnData:
    """One trajectory of overlapping modules. At depth 1, a cell has about two spliced counts a gene.

    The cells of every second batch are on average `delay` hours behind.
    """
    rng = np.random.default_rng(seed)
    kinetics = draw_kinetics(genes, rng)
    time = rng.choice(np.linspace(0.04 * HOURS, HOURS, DISTINCT_TIMES), cells)
    measurement = draw_measurement(cells, genes, batches, depth, rng)
    time = delayed(time, measurement.batch, delay)
    counts = draw_counts(kinetics, time, measurement, rng)
    counts.varm["true_marker_score"] = marker_scores(kinetics, time)
    counts.varm["true_signature"] = kinetics.signature.T.numpy().copy()
    stage = np.minimum(time / HOURS * STAGES, STAGES - 1).astype(int)
    counts.obs["clusters"] = pd.Categorical([f"stage{index + 1}" for index in stage])
    return counts


def draw_kinetics(genes: int, rng: np.random.Generator) -> Kinetics:
    """Rates and signatures as the priors have them, and switch times that leave no stretch without a module."""
    gaps = rng.gamma(20, HOURS / (20 * MODULES), MODULES)
    switch_on = np.cumsum(gaps) - gaps
    switch_off = switch_on + gaps * rng.uniform(1, 1.6, MODULES)
    switch_off[-1] = 2 * HOURS
    speed = rng.gamma(36, 2 / 36, MODULES)
    level = rng.gamma(2, 4, genes)
    parts = (
        rng.gamma(3 / MODULES, level, (MODULES, genes)),
        rng.gamma(5, SPLICING_RATE / 5, genes),
        rng.gamma(5, DEGRADATION_RATE / 5, genes),
        switch_on,
        switch_off,
        speed * rng.gamma(400, 1 / 400, MODULES),
        speed * rng.gamma(400, 1 / 400, MODULES),
    )
    return Kinetics(*map(torch.from_numpy, parts))


def draw_measurement(cells: int, genes: int, batches: int, depth: float, rng: np.random.Generator) -> Measurement:
    return Measurement(
        batch=rng.permutation(np.arange(cells) % batches),
        cell_detection=rng.gamma(10, 0.45 * depth / 10, cells),
        gene_detection=rng.gamma(200, 1 / 200, (2, genes)),
        ambient=rng.gamma(4, 0.01 / 4, (batches, 2, genes)),
        dispersion=rng.uniform(0.1, 0.5, (2, genes)) ** -2,
    )


def draw_counts(
    kinetics: Kinetics,
    time: np.ndarray,
    measurement: Measurement,
    rng: np.random.Generator,
    path: np.ndarray | None = None,
) -> AnnData:
    """Negative binomial counts for cells at `time` (hours), with the truth in `obs` and `var`.

    `path` is (cells, modules), and true for the modules of each cell's lineage. Unset, there is one lineage.
    """
    path = np.ones((len(time), len(kinetics.signature))) if path is None else path
    distinct, row = np.unique(np.column_stack([time, path]).astype(float), axis=0, return_inverse=True)
    places = torch.from_numpy(distinct)
    state = gene_states(kinetics.to(torch.float64), places[:, 0], places[:, 1:])
    layers = {}
    for layer, (name, molecules) in enumerate({"unspliced": state.unspliced, "spliced": state.spliced}.items()):
        theta, chunks = measurement.dispersion[layer], []
        for start in range(0, len(time), CELLS_PER_CHUNK):
            cells = slice(start, start + CELLS_PER_CHUNK)
            present = molecules.numpy()[row[cells]].clip(0) + measurement.ambient[measurement.batch[cells], layer]
            mean = measurement.cell_detection[cells, None] * measurement.gene_detection[layer] * present
            chunks.append(sparse.csr_matrix(rng.poisson(rng.gamma(theta, mean / theta)).astype(np.int32)))
        layers[name] = sparse.vstack(chunks, format="csr")
    obs = pd.DataFrame(
        {"true_time": time, "sample": pd.Categorical([f"sample{index + 1}" for index in measurement.batch])},
        index=[f"cell{index + 1}" for index in range(len(time))],
    )
    var = pd.DataFrame(
        {"true_splicing_rate": kinetics.splicing.numpy(), "true_degradation_rate": kinetics.degradation.numpy()},
        index=[f"Gene{index + 1}" for index in range(len(kinetics.splicing))],
    )
    return AnnData(layers["spliced"], obs=obs, var=var, layers=layers)
