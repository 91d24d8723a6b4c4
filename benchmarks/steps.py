"""The cost of training alone, and whole trainings side by side."""

import time
from pathlib import Path

import anndata
import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks.measure import markdown_table
from fateflow.core.checkpoint import Checkpoint
from fateflow.core.dataset import checked_dataset
from fateflow.core.progress import Quiet
from fateflow.lineage.layout import lay_out
from fateflow.lineage.problem import FitProblem
from fateflow.model.train import Training, train
from fateflow.settings.fit import FitSettings


def training_of(path: Path) -> tuple[Training, np.ndarray]:
    """What a default fit of simulated counts trains, on one thread, and the true times."""
    data, settings = anndata.read_h5ad(path), FitSettings()
    problem = FitProblem.checked(checked_dataset(data, path.name, None, Quiet()), settings, Quiet())
    course = problem.course()
    layout = lay_out(course, None, True, Quiet())
    training = Training(problem.dataset.counts, layout, settings.priors, torch.device("cpu"), 1, None)
    return training, data.obs["true_time"].to_numpy()


def timed_trainings(ways: dict[str, Training], truth: np.ndarray, repeats: int = 1) -> str:
    """The ways take turns, so that a change in the machine's load meets them all. The first turn only warms them."""
    spent, found = {name: [] for name in ways}, {}
    for _ in range(1 + repeats):
        for name, training in ways.items():
            started = time.perf_counter()
            found[name] = train(training, 0, lambda *_: None, Checkpoint())
            spent[name].append(time.perf_counter() - started)
    seconds = {name: np.mean(times[1:]) for name, times in spent.items()}
    rows = [
        [
            name,
            len(trained.loss),
            f"{seconds[name]:.1f} s",
            f"{next(iter(seconds.values())) / seconds[name]:.2f}",
            f"{spearmanr(trained.posterior.centre().time, truth).statistic:.3f}",
        ]
        for name, trained in found.items()
    ]
    title = f"Training {training.counts.cells:,} cells x {training.counts.genes:,} genes"
    return markdown_table([title, "Steps", "Time", "Speed", "Time, Spearman"], rows)
