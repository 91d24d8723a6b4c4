"""Counts with known truth, drawn from the velocity model through its exact kinetics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from scipy import sparse

from fateflow.model.kinetics.exact import Kinetics, gene_states
from fateflow.simulate.annotations import marker_scores
from fateflow.simulate.conditions import delayed
from fateflow.simulate.cycle import PlantedCycle

MODULES, TRUNK = 6, 3  # on each lineage, and before the fork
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
    cells: int,
    genes: int,
    seed: int,
    batches: int = 1,
    depth: float = 1.0,
    delay: float = 0.0,
    fates: int | Sequence[float] = 1,
    cycling: float = 0.0,
) -> AnnData:
    """A trajectory of overlapping modules. At depth 1, a cell has about two spliced counts a gene.

    The cells of every second batch are on average `delay` hours behind. Halfway, the trajectory forks into `fates`:
    a number of equal ones, or each one's share of the cells that have passed the fork. The share `cycling` of the cells
    are progenitors that divide, and have not set out. If all are, there is a cycle and nothing else.
    """
    rng, later = np.random.default_rng(seed), np.random.default_rng([seed, 4])
    shares = np.ones(fates) if isinstance(fates, int) else np.array(fates, float)
    kinetics, paths = with_fates(draw_kinetics(genes, rng), len(shares), later)
    start = float(kinetics.switch_off[0].minimum(kinetics.switch_on[1])) if cycling else 0.04 * HOURS
    time = rng.choice(np.linspace(start, HOURS, DISTINCT_TIMES), cells)
    measurement = draw_measurement(cells, genes, batches, depth, rng)
    fate, cycles = later.choice(len(shares), cells, p=shares / shares.sum()), later.permutation(cells) < cycling * cells
    time = np.where(cycles, start, delayed(time, measurement.batch, delay))
    cycle = PlantedCycle.drawn(cycles, time - start, genes, later) if cycling else None
    if cycle:
        kinetics.switch_on[0] = -10 * HOURS  # The progenitors are at rest.

    counts = draw_counts(kinetics, time, measurement, rng, paths[fate], cycle)
    counts.varm["true_marker_score"] = marker_scores(kinetics, time)
    counts.varm["true_signature"] = kinetics.signature.T.numpy().copy()
    names = pd.Series(np.minimum(time / HOURS * STAGES, STAGES - 1).astype(int) + 1).map("stage{}".format)
    if len(shares) > 1:
        counts.obs["true_fate"] = pd.Categorical([f"fate{index + 1}" for index in fate])
        counts.obs["true_forked"] = forked = time > float(kinetics.switch_on[TRUNK])
        names = names.mask(forked, counts.obs["true_fate"].to_numpy(str))
    if cycle:
        counts.obs["true_phase"], counts.var["true_peak_phase"] = cycle.phase, cycle.spliced_peak(kinetics)
        names = names.mask(cycles, "progenitor")
    counts.obs["clusters"] = pd.Categorical(names)
    return counts


def with_fates(kinetics: Kinetics, fates: int, rng: np.random.Generator) -> tuple[Kinetics, np.ndarray]:
    """Each further fate repeats the modules after the trunk, with new signatures. Also the (fates, modules) paths."""
    own, genes = MODULES - TRUNK, kinetics.signature.shape[1]
    module = np.r_[:TRUNK, np.tile(np.arange(TRUNK, MODULES), fates)]
    level = (kinetics.signature.mean(0).numpy() + 1) / 0.625  # About the level that the gene was drawn with.
    further = torch.from_numpy(rng.gamma(3 / MODULES, level, (own * (fates - 1), genes)))
    paths = np.hstack([np.ones((fates, TRUNK)), np.eye(fates).repeat(own, axis=1)])
    repeated = kinetics.of_modules(torch.from_numpy(module))
    return replace(repeated, signature=torch.cat([kinetics.signature, further])), paths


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
        np.ones(MODULES),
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
    cycle: PlantedCycle | None = None,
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
            present += cycle.of_cells(kinetics, cells)[layer].clip(0) if cycle else 0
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
