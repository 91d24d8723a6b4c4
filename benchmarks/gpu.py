"""CUDA against the CPU: the same first step, the time of a training, and the card's memory.

usage: python -m benchmarks.gpu
"""

import os
import sys
from dataclasses import replace

import torch

from benchmarks.measure import simulated
from benchmarks.steps import timed_trainings, training_of
from fateflow.model.train import Trainer, Training

TOLERANCE = 5e-2  # The two devices put different cells in a block, and so place them a little differently.
CARD_GB = 4


def first_step(training: Training) -> list[torch.Tensor]:
    """The loss, the sums by place, and the genes' posterior variances."""
    trainer = Trainer(training, 0)
    around = trainer.look()
    return [torch.tensor(trainer.losses), around.census.counts.cpu(), around.genes.variance.cpu()]


def main(device: torch.device) -> None:
    on_cpu, truth = training_of(simulated(10_000, 3000))
    on_cpu = replace(on_cpu, threads=os.cpu_count())
    on_gpu = replace(on_cpu, device=device)
    pairs = zip(first_step(on_gpu), first_step(on_cpu), strict=True)
    error = max(float((gpu - cpu).norm() / cpu.norm()) for gpu, cpu in pairs)
    print(f"The loss, sums and variances of a step differ by at most {error:.0e} of their size.\n")
    print(timed_trainings({f"CPU, {on_cpu.threads} threads": on_cpu, "GPU": on_gpu}, truth))
    peak = torch.cuda.max_memory_reserved() / 1e9
    print(f"\n{torch.cuda.get_device_name()} held at most {peak:.1f} GB.")
    if error > TOLERANCE or peak > CARD_GB:
        sys.exit(f"The limits are {TOLERANCE:g} and {CARD_GB} GB.")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU, and torch finds none.")
    main(torch.device("cuda"))
