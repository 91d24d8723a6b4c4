"""For the uncertainty benchmark and its tests: a plain NumPy clustering, planted data, and a run with no service."""

from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.progress import Quiet
from fateflow.landscape.analysis import Analysis, analyse
from fateflow.landscape.experiment import Experiment
from fateflow.landscape.structure import find_structure
from fateflow.rpc.job import Input
from fateflow.settings.uncertainty import UncertaintySettings
from fateflow.uncertainty.read import read_experiment


def plain_greedy_run(counts: np.ndarray, log_p: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """The published method word for word: every round fits every cluster and scores every cell."""
    genes, levels = counts.shape[1], len(log_p)
    bins = counts + levels * np.arange(genes)
    for _ in range(200):
        likelihoods = np.full((len(counts), labels.max() + 1), -np.inf)
        for cluster in np.unique(labels):
            histogram = np.bincount(bins[labels == cluster].ravel(), minlength=genes * levels).reshape(genes, levels)
            likelihoods[:, cluster] = log_p.T[(histogram @ log_p).argmax(axis=1)].ravel()[bins].sum(axis=1)
        labels, before = likelihoods.argmax(axis=1), labels
        if (labels == before).all():
            break
    return labels, float(likelihoods.max(axis=1).sum())


def plain_consensus(runs: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """k-medoids on the rows of the cells x cells matrix. It alternates, which is cheaper than PAM's swaps."""
    together = sum((run[:, None] == run).astype(np.uint8) for run in runs).astype(float)
    products = together @ together.T
    distances = np.maximum(np.diag(products)[:, None] + np.diag(products) - 2 * products, 0)
    solutions = []
    for _ in range(5):
        medoids, before = [rng.integers(len(distances))], None
        while len(medoids) < clusters:
            odds = distances[medoids].min(axis=0)
            medoids.append(rng.choice(len(odds), p=odds / odds.sum()))
        while medoids != before:
            members = [np.flatnonzero(distances[medoids].argmin(axis=0) == at) for at in range(clusters)]
            medoids, before = [own[distances[np.ix_(own, own)].sum(axis=1).argmin()] for own in members], medoids
        solutions.append(distances[medoids])
    return min(solutions, key=lambda solution: solution.min(axis=0).sum()).argmin(axis=0)


def bump(time: np.ndarray, peak: float) -> np.ndarray:
    return np.exp(-0.5 * ((time - peak) / 0.12) ** 2)


def planted_course(cells: int, genes: int, seed: int, *, stages: int = 5, background: int = 0) -> anndata.AnnData:
    """Droplet counts along one path. Genes switch on or off along it, and a third flare up in the middle.

    `background` adds genes that do not change, with about 10% of their entries above zero.
    """
    rng = np.random.default_rng(seed)
    time, blocks = rng.random(cells), []
    switch, sign, flares = rng.random(genes), rng.choice([-1, 1], genes), np.arange(genes) % 3 == 0
    steady = rng.lognormal(-3, 1.3, background)
    for when in np.array_split(time[:, None], -(-cells // 2000)):
        means = np.where(flares, 0.05 + 5 * bump(when, 0.5), 0.1 + 6 / (1 + np.exp(sign * (when - switch) * 8)))
        means = np.hstack([means * rng.gamma(8, 1 / 8, means.shape), np.tile(steady, (len(when), 1))])
        blocks.append(sparse.csr_matrix(rng.poisson(means * rng.lognormal(0, 0.15, when.shape)).astype(np.float32)))
    stage = (time * stages).astype(int)
    obs = pd.DataFrame({"true_time": time, "day": stage, "stage": [f"s{at}" for at in stage]})
    var = pd.DataFrame(index=[f"g{gene}" for gene in range(genes + background)])
    return anndata.AnnData(sparse.vstack(blocks, "csr"), obs.set_axis([f"c{cell}" for cell in range(cells)]), var)


def planted_fork(cells: int, flare: float, seed: int) -> anndata.AnnData:
    """Stages s0, s1 and s2 lead to a3, a4 and to b3, b4. Ten genes flare up at the time `flare`, which runs to 5.

    Three genes rise only on the way to a4, three to b4, three to both, and three fall.
    """
    rng = np.random.default_rng(seed)
    time, is_a = 5 * rng.random(cells), rng.random(cells) < 0.5
    late = (time - 2.5).clip(0)
    courses = {"a": late * is_a, "b": late * ~is_a, "both": time / 2, "early": 2.5 - time / 2}
    means = {f"{name}{copy}": 0.2 + 4 * course for name, course in courses.items() for copy in range(3)}
    means |= {f"flare{copy}": 0.02 + 5 * bump(time / 3, flare / 3) for copy in range(10)}
    means |= {f"steady{copy}": np.full(cells, 30.0) for copy in range(20)}
    stage = [f"{'s' if when < 3 else 'ba'[int(side)]}{int(when)}" for when, side in zip(time, is_a, strict=True)]
    obs = pd.DataFrame({"true_time": time, "stage": stage}, [f"c{cell}" for cell in range(cells)])
    counts = sparse.csr_matrix(rng.poisson(pd.DataFrame(means)).astype(np.float32))
    return anndata.AnnData(counts, obs, pd.DataFrame(index=list(means)))


def planted_fit(data: anndata.AnnData, speed: np.ndarray, **direction: Any) -> anndata.AnnData:
    """A fit whose clusters are the stages, and whose cells move at `speed`, with noise."""
    stages, rng = sorted(set(data.obs["stage"].dropna())), np.random.default_rng(0)
    velocity = speed[:, None] * rng.choice([-1, 1], data.n_vars) + rng.normal(0, 0.2, data.shape)
    transitions = pd.DataFrame({"from": stages[:-1], "to": stages[1:]}).rename(index=str)
    told = {"verdict": "supported", "oriented_by": ["counts"], "roots": stages[:1], "transitions": transitions}
    uns = {"direction": told | direction, "fit": {"cluster_key": "stage"}}
    return anndata.AnnData(data.X, data.obs.copy(), data.var, uns=uns, layers={"velocity": velocity.astype(np.float32)})


def write_planted_fit(data: anndata.AnnData, speed: np.ndarray, folder: Path, **direction: Any) -> Path:
    folder.mkdir(exist_ok=True)
    planted_fit(data, speed, **direction).write_h5ad(folder / "velocity.h5ad")
    return folder / "velocity.h5ad"


def experiment_of(expression: Path, warnings: list[str] | None = None, **options: Any) -> Experiment:
    """Options that are paths are further inputs, by their role."""
    paths = {"expression": expression} | {role: path for role, path in options.items() if isinstance(path, Path)}
    settings = UncertaintySettings.checked({"threads": 1} | {key: options[key] for key in options.keys() - paths})
    inputs = {role: Input(path, path.name, "") for role, path in paths.items()}
    return read_experiment(inputs, settings, ([] if warnings is None else warnings).append)


def analysis_of(experiment: Experiment) -> Analysis:
    return analyse(experiment, find_structure(experiment, Quiet()), Quiet())
