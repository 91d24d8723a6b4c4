"""The cost of training alone: one step in each form of the likelihood, and whole trainings side by side."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks.measure import markdown_table, simulated
from fateflow.core.checkpoint import Checkpoint
from fateflow.core.dataset import read_dataset
from fateflow.lineage.direction.lineage import Knowledge
from fateflow.lineage.placing import lay_out
from fateflow.lineage.plan import Survey
from fateflow.model.blocks import CellBlock, deal
from fateflow.model.kinetics.exact import Kinetics, module_states
from fateflow.model.posterior import Draw
from fateflow.model.start import starting_posterior
from fateflow.model.train import Trainer, Training, train
from fateflow.settings.priors import Priors

CPU = torch.device("cpu")
# The direct form is quicker a few cells at a time, as they then stay in the cache. All at once would take 20 GB.
DIRECT_CHUNK = 10


def training_of(path: Path, modules: int | None = None) -> tuple[Training, np.ndarray]:
    """What a default fit of simulated counts trains, on one thread, and the true times."""
    dataset = read_dataset(path, path.name, None)
    counts, survey = dataset.counts, Survey.of(dataset.counts, 1)
    clusters = survey.clusters(dataset.obs["clusters"].array)
    lineage = survey.evidence(counts, clusters, Knowledge()).lineage
    layout = lay_out(survey.manifold, clusters, lineage, modules or survey.modules_wanted(lineage), True)
    start = starting_posterior(counts, layout, Priors())
    return Training(counts, start, Priors(), CPU, 1, None), dataset.obs["true_time"].to_numpy()


def timed_trainings(ways: dict[str, Training], truth: np.ndarray, repeats: int = 1) -> str:
    """The ways take turns, so that a change in the machine's load meets them all."""
    torch.set_num_threads(1)
    spent, found = {name: [] for name in ways}, {}
    for training in ways.values():  # Loads the kernels.
        deck = deal(training.counts, training.block_cells, np.random.default_rng(0), training.device)
        Trainer(training, deck, 0, 0.01).take_steps([1])
    for _ in range(repeats):
        for name, training in ways.items():
            started = time.perf_counter()
            found[name] = train(training, 0, lambda *_: None, Checkpoint())
            spent[name].append(time.perf_counter() - started)
    seconds = {name: np.mean(times) for name, times in spent.items()}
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


def forms_of_a_step() -> str:
    cells, genes, modules = 1000, 3000, 16
    training, _ = training_of(simulated(cells, genes), modules)
    torch.set_num_threads(1)
    trainer = Trainer(training, deck := deal(training.counts, cells, np.random.default_rng(0), CPU), seed=0, rate=0.01)
    fused = _cpu_seconds(lambda: trainer.take_steps([1]), repeats=100)
    trainer.model.likelihood.fused = False
    plain = _cpu_seconds(lambda: trainer.take_steps([1]), repeats=10)
    direct = _cpu_seconds(lambda: _direct_gradient(training.start.centre(), deck.blocks[0]), repeats=1)
    forms = {"Table and fused pass": fused, "Table in plain torch": plain, "Direct form, likelihood only": direct}
    rows = [[name, f"{1000 * seconds:,.0f} ms", f"{seconds / fused:.0f}"] for name, seconds in forms.items()]
    return markdown_table(
        [f"One step: {cells:,} cells x {genes:,} genes x {modules} modules", "CPU time", "Ratio"], rows
    )


def _direct_gradient(draw: Draw, block: CellBlock) -> None:
    """The likelihood and its gradient through the cells x modules x genes array."""
    kinetics = Kinetics(*(part.detach().requires_grad_() for part in vars(draw.kinetics).values()))
    gene_detection, ambient, theta = (part.detach().requires_grad_() for part in draw.measurement)
    time_, detection = draw.time.requires_grad_(), draw.sites["cell_detection"].requires_grad_()
    for cells in torch.arange(len(block)).split(DIRECT_CHUNK):
        molecules = torch.stack([layer.sum(1) for layer in module_states(kinetics, time_[cells])[1:]], dim=1)
        mean = detection[cells, None, None] * gene_detection * (molecules + ambient[0])
        counts = torch.distributions.NegativeBinomial(theta, logits=(mean / theta).log(), validate_args=False)
        counts.log_prob(block.counts[cells].float()).sum().backward()


def _cpu_seconds(work: Callable[[], object], repeats: int) -> float:
    """The median."""
    spent = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        spent.append(time.process_time() - started)
    return float(np.median(spent))
