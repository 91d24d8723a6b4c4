"""The steps of a mapping, in order."""

import logging
import math

import numpy as np
import torch

from fateflow.core.devices import choose_device
from fateflow.io.checkpoint import CheckpointFile
from fateflow.pl._spatial import draw_training
from fateflow.rpc.job import Job
from fateflow.settings.spatial import SpatialSettings
from fateflow.tissue.adequacy import CAUTIONS, explained_share, verdict_on
from fateflow.tissue.alignment import Problem
from fateflow.tissue.guide import describe
from fateflow.tissue.model import Tissue
from fateflow.tissue.results import Results
from fateflow.tissue.train import SETTLED_CHANGE, train

logger = logging.getLogger(__name__)

LIBRARIES = ("anndata", "cell2location", "numpy", "pyro-ppl", "torch")
VALUES_PER_THREAD = 4_000_000  # On fewer, threads mostly wait for each other.


def map_modules(job: Job, problem: Problem, settings: SpatialSettings) -> None:
    device, checkpoint, filled = choose_device(settings.device), CheckpointFile(job.checkpoint), problem.depth > 0
    torch.set_flush_denormal(True)  # A CPU is a hundred times slower on them.
    torch.set_num_threads(min(settings.thread_count, math.ceil(math.prod(problem.counts.shape) / VALUES_PER_THREAD)))
    logger.info(
        "Mapping %d modules onto %s spots, with %s genes.",
        len(problem.modules),
        *map("{:,}".format, problem.counts.shape),
    )
    tissue = Tissue(
        problem.counts[filled],
        problem.slide[filled],
        problem.signatures,
        settings.cells_per_spot,
        settings.detection_shape,
    )
    trained = train(tissue, settings, device, checkpoint, lambda done, total: job.progress("Mapping", done, total))
    if not trained.settled:
        job.warn(f"The map had not settled after {settings.map_steps:,} steps. Raise --map-steps.")

    statistics = {}
    for name, values in describe(*trained.abundance).items():
        statistics[name] = np.zeros((len(filled), len(problem.modules)))
        statistics[name][filled] = values
    results = Results(problem, statistics, _explained(problem, statistics["mean"], settings.seed))
    for name, share in results.explained.items():
        finding = f"The signatures explain {share:.0%} of the pattern on the slide '{name}'."
        if caution := CAUTIONS.get(verdict_on(share)):
            job.warn(f"{finding} {caution}")
        else:
            logger.info("%s", finding)
        results.draw(name, job.folder)
    results.write_tables(job.folder)
    results.write_h5ad(job.folder)
    draw_training(trained.loss, trained.change, SETTLED_CHANGE, job.folder)
    training = {"steps": len(trained.loss), "blocks": trained.blocks, "settled": trained.settled, "device": device.type}
    job.summarise(
        "spatial",
        settings,
        LIBRARIES,
        results.summary() | {"training": training},
    )
    checkpoint.remove()


def _explained(problem: Problem, abundance: np.ndarray, seed: int) -> dict[str, float]:
    shares, rng = {}, np.random.default_rng(seed)
    for name in problem.slides:
        rows = problem.rows_of(name)[problem.depth[problem.rows_of(name)] > 0]
        shares[name] = explained_share(problem.counts[rows], problem.signatures, abundance[rows].mean(0), rng)
    return shares
