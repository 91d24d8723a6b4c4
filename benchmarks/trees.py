"""Cells on planted graphs of states, by an integration that shares nothing with the model. The tests use them too."""

import itertools

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.cuts import in_samples

# A path is a string of states, and the cells between two states form the cluster named after both.
SHAPES = {
    "line": ["abcd"],
    "fork": ["abcd", "abef"],
    "late fork": ["abcde", "abcdf"],
    "three fates": ["abc", "abd", "abe"],
    "two forks": ["abcd", "abce", "abfg"],
    "four fates": ["abcd", "abce", "abfg", "abfh"],
    "start in the middle": ["abc", "ade"],
    "two starts": ["abcde", "fgcde"],
    "two lineages": ["abcd", "efgh"],
}
CYCLES = {"ring": ["abcdabcda"], "loop with an exit": ["abcdabcda", "abcdaefg"]}
HOURS_PER_STEP = 5.0
TICKS_PER_STEP = 100


def planted(
    paths: list[str],
    seed: int = 0,
    genes: int = 250,
    cells: int = 130,
    depth: float = 0.3,
    changing: float = 1.0,
    dispersion: float | None = None,
    uneven: float = 0.0,
) -> anndata.AnnData:
    """Transcription slides from each state to the next. Each step has `cells` cells, in order.

    A share `changing` of the genes get a new level in each state. With a `dispersion`, counts are negative binomial,
    cells differ in depth, genes in level and in the capture of their introns, and there is spliced ambient RNA.
    `uneven` is the sd of the log of a step's number of cells.
    """
    rng = np.random.default_rng(seed)
    courses = planted_courses(paths, genes, changing, rng)
    sizes = np.maximum(cells * rng.lognormal(0, uneven, len(courses)), 25).astype(int)
    ways = [np.arange(size) / size for size in sizes]
    steps = zip(courses.values(), ways, strict=True)
    mean = depth * np.concatenate([course[(way * TICKS_PER_STEP).astype(int)] for course, way in steps])
    if dispersion:
        mean *= rng.lognormal(-0.5, 1, genes) * np.stack([rng.lognormal(-0.5, 0.6, genes), np.ones(genes)])
        mean[:, 1] += 0.03 * mean[:, 1].mean(0)
        mean *= rng.gamma(10, 0.1, (len(mean), 1, 1)) * rng.gamma(dispersion, 1 / dispersion, (len(mean), 1, genes))
    counts = rng.poisson(mean).astype(np.int32)

    steps_before = {path[at : at + 2]: at for path in paths for at in reversed(range(len(path) - 1))}
    obs = pd.DataFrame({"clusters": np.repeat(list(courses), sizes)}, [f"cell{c}" for c in range(len(counts))])
    obs["true_time"] = obs["clusters"].map(steps_before) + np.concatenate(ways)
    pairs = {f"{path[at : at + 2]} -> {path[at + 1 : at + 3]}" for path in paths for at in range(len(path) - 2)}
    layers = {"unspliced": sparse.csr_matrix(counts[:, 0]), "spliced": sparse.csr_matrix(counts[:, 1])}
    var = pd.DataFrame(index=[f"Gene{g}" for g in range(genes)])
    return anndata.AnnData(layers["spliced"], obs=obs, var=var, layers=layers, uns={"transitions": sorted(pairs)})


def planted_courses(paths: list[str], genes: int, changing: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The (ticks, 2, genes) unspliced and spliced molecules along each step."""
    level: dict[str, np.ndarray] = {}
    for path in paths:
        for before, state in itertools.pairwise([None, *path]):
            fresh = rng.gamma(1, 4, genes) + 0.1
            level.setdefault(state, np.where(rng.random(genes) < changing, fresh, level[before]) if before else fresh)
    beta, gamma, courses, tick = rng.uniform(1, 2, genes), rng.uniform(0.4, 0.8, genes), {}, 1 / TICKS_PER_STEP
    for path in paths:
        u, s = level[path[0]] / beta, level[path[0]] / gamma
        for a, b in itertools.pairwise(path):
            course = []
            for way in np.arange(0, 1, tick):
                made = level[a] + way * (level[b] - level[a])
                u, s = u + HOURS_PER_STEP * tick * (made - beta * u), s + HOURS_PER_STEP * tick * (beta * u - gamma * s)
                course.append([u, s])
            courses[a + b] = np.array(course)
    return courses


def dividing(cells: anndata.AnnData, divides: np.ndarray, genes: int, seed: int = 0) -> anndata.AnnData:
    """With more `genes`, which run round a ring wherever a cell `divides`. The other cells rest at phase 0."""
    rng = np.random.default_rng([seed, genes])
    course = np.concatenate(list(planted_courses(CYCLES["ring"], genes, 1, rng).values()))
    turn = rng.random(cells.n_obs) * divides
    depth = np.asarray(cells.X.sum(1))[:, :, None] / cells.X.sum(1).mean()
    counts = rng.poisson(0.2 * depth * course[(turn * len(course)).astype(int)]).astype(np.int32)
    layers = {"unspliced": sparse.csr_matrix(counts[:, 0]), "spliced": sparse.csr_matrix(counts[:, 1])}
    var = pd.DataFrame(index=[f"Cycle{g}" for g in range(genes)])
    added = anndata.AnnData(layers["spliced"], obs=cells.obs, var=var, layers=layers)
    joined = anndata.concat([cells, added], axis=1, merge="first", uns_merge="first")
    joined.obs["true_phase"] = np.where(divides, 2 * np.pi * turn, np.nan)
    return joined


def dividing_in_time_points(genes: int, blur: float, seed: int) -> anndata.AnnData:
    """A line whose cells all divide, with a sample for each step. `blur` is the sd of a cell's age, in steps."""
    cells = planted(["abcd"], seed, cells=200, changing=0.5, dispersion=10)
    age = cells.obs["true_time"] + np.random.default_rng(seed).normal(0, blur, cells.n_obs)
    return in_samples(dividing(cells, np.ones(cells.n_obs, bool), genes, seed), np.digitize(age, [1, 2]), 0.2, seed)


def rough(paths: list[str], seed: int) -> anndata.AnnData:
    """As `planted`, with the size, depth and noise drawn from the range of small real experiments."""
    rng = np.random.default_rng([seed, len("".join(paths))])
    return planted(
        paths,
        seed,
        genes=int(rng.choice([150, 400, 1000])),
        cells=int(rng.choice([80, 150, 300])),
        depth=rng.uniform(0.1, 0.4),
        changing=rng.uniform(0.2, 0.6),
        dispersion=rng.uniform(3, 15),
        uneven=0.5,
    )
