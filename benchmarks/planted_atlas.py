"""A large planted tree, written to a file a few cells at a time."""

from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.io import sparse_dataset, write_elem
from scipy import sparse

from benchmarks.measure import CACHE
from benchmarks.trees import SHAPES, TICKS_PER_STEP, planted_courses

PATHS, RARE_FATE, RARE_SHARE = SHAPES["four fates"], "fh", 0.002
SAMPLES, CHANGING, DEPTH, DISPERSION = 8, 0.3, 0.3, 8.0
CELLS_PER_WRITE = 4096


def planted(cells: int, genes: int) -> Path:
    """The file is kept for the next run."""
    if not (path := CACHE / f"atlas-{cells}x{genes}.h5ad").is_file():
        CACHE.mkdir(exist_ok=True)
        write_atlas(unfinished := path.with_suffix(".part.h5ad"), cells, genes)
        unfinished.rename(path)
    return path


def write_atlas(path: Path, cells: int, genes: int, seed: int = 0, rare_share: float = RARE_SHARE) -> None:
    """Four fates, of which one is rare. Samples lie one after another, and differ in depth and in each gene's capture.

    The truth is in `obs["true_time"]` and `obs["true_step"]`. There are no clusters.
    """
    rng = np.random.default_rng(seed)
    courses = planted_courses(PATHS, genes, CHANGING, rng)
    steps = list(courses)
    shares = [rare_share if name == RARE_FATE else (1 - rare_share) / (len(steps) - 1) for name in steps]
    step, tick = rng.choice(len(steps), cells, p=shares), rng.integers(TICKS_PER_STEP, size=cells)
    sample = np.arange(cells) * SAMPLES // cells
    table = DEPTH * np.array(list(courses.values())) * rng.lognormal(-0.5, 1, genes)
    table[:, :, 0] *= rng.lognormal(-0.2, 0.6, genes)
    table[:, :, 1] += 0.03 * table[:, :, 1].mean((0, 1))  # Ambient RNA.
    capture = rng.uniform(0.6, 1.4, (SAMPLES, 1)) * rng.lognormal(0, 0.15, (SAMPLES, genes))

    before = np.array([next(way.index(name) for way in PATHS if name in way) for name in steps])
    obs = {
        "sample": pd.Categorical.from_codes(sample, [f"sample{at + 1}" for at in range(SAMPLES)]),
        "true_step": pd.Categorical.from_codes(step, steps),
        "true_time": before[step] + tick / TICKS_PER_STEP,
    }
    names = pd.DataFrame(index=[f"Gene{gene}" for gene in range(genes)])
    anndata.AnnData(obs=pd.DataFrame(obs, [f"cell{cell}" for cell in range(cells)]), var=names).write_h5ad(path)
    starts = {"indptr_dtype": "int32" if cells * genes < 2**31 else "int64"}
    with h5py.File(path, "r+") as file:
        for start in range(0, cells, CELLS_PER_WRITE):
            some = slice(start, start + CELLS_PER_WRITE)
            scale = capture[sample[some]] * rng.gamma(10, 0.1, (len(sample[some]), 1))
            scale *= rng.gamma(DISPERSION, 1 / DISPERSION, scale.shape)
            for layer, name in enumerate(("unspliced", "spliced")):
                counts = sparse.csr_matrix(rng.poisson(table[step[some], tick[some], layer] * scale).astype(np.int32))
                if start:
                    sparse_dataset(file["layers"][name]).append(counts)
                else:
                    write_elem(file["layers"], name, counts, dataset_kwargs=starts)
