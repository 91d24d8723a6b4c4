"""CUDA against the CPU: the same likelihood and gradients, the time of a training, and the card's memory.

usage: python -m benchmarks.gpu
"""

import os
import sys
from dataclasses import replace

import numpy as np
import torch

from benchmarks.measure import simulated
from benchmarks.steps import timed_trainings, training_of
from fateflow.model.blocks import deal
from fateflow.model.train import Trainer, Training

TOLERANCE = 1e-3  # Of the largest element of each gradient.
CARD_GB = 4


def value_and_gradients(training: Training) -> list[torch.Tensor]:
    """Of the first block's likelihood, at one draw."""
    deck = deal(training.counts, training.block_cells, np.random.default_rng(0), training.device)
    trainer, block = Trainer(training, deck, 0, 0.01), deck.blocks[0]
    sites = {name: site.to(training.device) for name, site in next(training.start.draws()).sites.items()}
    sites |= {name: sites[name][block.cells] for name in ("cell_time", "cell_detection")}
    sites = {name: site.requires_grad_() for name, site in sites.items()}
    counts = trainer.model.count_likelihood(sites, block, trainer.guide.lineage[block.span])
    gradients = torch.autograd.grad(counts.term, list(sites.values()), allow_unused=True)
    by_log = [gradient * site for gradient, site in zip(gradients, sites.values(), strict=True) if gradient is not None]
    return [part.detach().cpu() for part in (counts.term + counts.rest(), *by_log)]


def main(device: torch.device) -> None:
    on_cpu, truth = training_of(simulated(10_000, 3000))
    on_cpu = replace(on_cpu, threads=os.cpu_count())
    on_gpu = replace(on_cpu, device=device)
    pairs = zip(value_and_gradients(on_gpu), value_and_gradients(on_cpu), strict=True)
    error = max(float((gpu - cpu).abs().max() / cpu.abs().max()) for gpu, cpu in pairs)
    print(f"The likelihood and its gradients differ by at most {error:.0e} of their size.\n")
    print(timed_trainings({f"CPU, {on_cpu.threads} threads": on_cpu, "GPU": on_gpu}, truth))
    peak = torch.cuda.max_memory_reserved() / 1e9
    print(f"\n{torch.cuda.get_device_name()} held at most {peak:.1f} GB.")
    if error > TOLERANCE or peak > CARD_GB:
        sys.exit(f"The limits are {TOLERANCE:g} and {CARD_GB} GB.")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU, and torch finds none.")
    main(torch.device("cuda"))
