"""One vectorised, threaded pass from transcription to the log-likelihood of the counts, with all its gradients.

With m = table(time) + ambient and r = detection * gain * m (the mean over theta), a count x adds

    log C(x + theta - 1, x) + x log(r / (1 + r)) - theta log(1 + r)

whose derivative by log r is (x - theta r) / (1 + r). Nothing of size cells x genes is stored. A task is one run of
genes, whose table stays in the cache from the scan to its gradient. No number depends on which thread takes it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import float32
from torch import Tensor

from fateflow.core.threads import Tasks
from fateflow.model.blocks import CellBlock
from fateflow.model.inline import log, log_one_plus, prefetch
from fateflow.model.kinetics.scan import kernel, scan, scan_back

GENES_PER_RUN = 256
# log(1 + r) is taken once for the product of this many cells, which float32 holds while r is below 10^9.
CELLS_PER_LOGARITHM = 4
CELLS_AHEAD = 2  # Cells come in order of time, so the processor cannot guess whose counts are next.
CACHE_LINE = 64  # bytes
DIGAMMA_SERIES_FROM = 8  # Its first three terms are then good to 2e-6.


class Inputs(NamedTuple):
    """What the likelihood has a gradient for, in float32."""

    transcription: Any  # (lineages, rows, G)
    weights: Any  # (2, 3, G) of the kinetics' filters
    ambient: Any  # (batches, 2, G)
    gain: Any  # (2, G) detection over theta
    theta: Any  # (2, G)
    fraction: Any  # (cells,) the way from the cell's row to the next
    detection: Any  # (cells,)


class FusedPass:
    """It starts on the other threads at once, and this one joins them when the value or the gradient is asked for."""

    def __init__(self, inputs: Inputs, row: Tensor, block: CellBlock, threads: int) -> None:
        firsts = range(0, inputs.theta.shape[1], GENES_PER_RUN)
        self._given = given = Inputs(*(tensor.detach().contiguous().numpy() for tensor in inputs))
        by_run = np.zeros((2, len(firsts), len(row)), np.float32)
        self._found = found = Inputs(*map(np.empty_like, given[:5]), *by_run)
        cells = row.numpy().argsort(kind="stable"), row.numpy(), block.batch.numpy(), block.counts.numpy()
        histogram = block.column.numpy(), block.value.numpy(), block.times.numpy()
        self._tasks = Tasks(lambda first: _run_of_genes(first, given, *cells, *histogram, found), firsts, threads)
        # Autograd takes the oldest node last, so what is built after this one is differentiated while the pass runs.
        self.zero_with_gradient = _Gradient.apply(self, *inputs)

    def value(self) -> float:
        """Without the counts' log factorials."""
        return sum(self._tasks.results())

    def gradients(self) -> list[Tensor]:
        self._tasks.results()
        *by_gene, d_fraction, d_log_detection = self._found
        return list(
            map(torch.from_numpy, (*by_gene, d_fraction.sum(0), d_log_detection.sum(0) / self._given.detection))
        )


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, running: FusedPass, *inputs: Tensor) -> Tensor:
        ctx.gradients = running.gradients
        return torch.zeros((), dtype=torch.float64)

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients(), None  # Or the pass and its graph would keep each other alive.
        return None, *(gradient.mul_(float(weight)) for gradient in gradients)


@kernel
def _run_of_genes(
    first: int,
    given: Inputs,
    order: np.ndarray,
    row: np.ndarray,
    batch: np.ndarray,
    counts: np.ndarray,
    column: np.ndarray,
    value: np.ndarray,
    times: np.ndarray,
    found: Inputs,
) -> float:
    lineages, rows, genes = given.transcription.shape
    width = min(GENES_PER_RUN, genes - first)
    table, d_table = np.empty((2, lineages, rows, width), np.float32), np.zeros((2, lineages, rows, width), np.float32)
    scan(given.transcription, given.weights, first, table)
    total = 0.0
    for layer in range(2):
        molecules, d_molecules = table[layer].reshape(-1, width), d_table[layer].reshape(-1, width)
        total += _layer(layer, first, given, order, row, batch, counts, molecules, d_molecules, found)
        start, stop = layer * genes + first, layer * genes + first + width
        own = slice(np.searchsorted(column, start), np.searchsorted(column, stop))
        total += _log_rising(column[own], value[own], times[own], given.theta.ravel(), found.theta.ravel())
    scan_back(given.transcription, given.weights, first, table, d_table, found.transcription, found.weights)
    return total


@kernel
def _layer(
    layer: int,
    first: int,
    given: Inputs,
    order: np.ndarray,
    row: np.ndarray,
    batch: np.ndarray,
    counts: np.ndarray,
    table: np.ndarray,
    d_table: np.ndarray,
    found: Inputs,
) -> float:
    """Several short loops for each cell, since the processor overlaps their turns, and not those of one long loop."""
    one, run, width, total = float32(1), first // GENES_PER_RUN, table.shape[1], 0.0
    a, b = first, first + width
    # Arrays of our own cannot alias the inputs, which lets the loops vectorise.
    gain, theta, ambient = (
        given.gain[layer, a:b].copy(),
        given.theta[layer, a:b].copy(),
        given.ambient[:, layer, a:b].copy(),
    )
    d_log_gain, d_theta, d_ambient = np.zeros_like(gain), np.zeros_like(gain), np.zeros_like(ambient)
    x, share, d_molecules, product = np.empty_like(gain), np.empty_like(gain), np.empty_like(gain), np.zeros_like(gain)
    fraction, detection, d_fraction, d_log_detection = given.fraction, given.detection, found.fraction, found.detection
    address = np.int64(counts.ctypes.data) + layer * counts.strides[1] + a * counts.itemsize
    for number in range(len(order)):
        cell, coming = order[number], order[min(number + CELLS_AHEAD, len(order) - 1)]
        for offset in range(0, width * counts.itemsize + CACHE_LINE, CACHE_LINE):
            prefetch(address + coming * counts.strides[0] + offset)
        for g in range(width):
            x[g] = counts[cell, layer, np.uint64(a + g)]
        k, late, seen = row[cell], fraction[cell], detection[cell]
        before, after, background = table[k], table[k + 1], ambient[batch[cell]]
        d_late = d_log_seen = value = float32(0)
        for g in range(width):
            slope = after[g] - before[g]
            molecules = before[g] + late * slope + background[g]
            r = seen * gain[g] * molecules
            inverse = one / (molecules + r * molecules)
            d_molecules[g] = (x[g] - theta[g] * r) * inverse
            share[g] = r * molecules * inverse
            product[g] += r + r * product[g]  # Less one, which keeps the digits of a small r.
            d_late += d_molecules[g] * slope
            d_log_seen += d_molecules[g] * molecules
            d_log_gain[g] += d_molecules[g] * molecules
        for g in range(width):
            value += x[g] * log(share[g])
        d_before, d_after, d_background = d_table[k], d_table[k + 1], d_ambient[batch[cell]]
        for g in range(width):
            d_before[g] += (one - late) * d_molecules[g]
            d_after[g] += late * d_molecules[g]
            d_background[g] += d_molecules[g]
        if (number + 1) % CELLS_PER_LOGARITHM == 0 or number + 1 == len(order):
            for g in range(width):
                d_theta[g] -= log_one_plus(product[g])
                product[g] = 0
        total += float(value)
        d_fraction[run, cell] += d_late
        d_log_detection[run, cell] += d_log_seen
    for g in range(width):
        found.gain[layer, a + g], found.theta[layer, a + g] = d_log_gain[g] / gain[g], d_theta[g]
        total += np.float64(theta[g]) * d_theta[g]
        for sample in range(len(ambient)):
            found.ambient[sample, layer, a + g] = d_ambient[sample, g]
    return total


@kernel
def _log_rising(
    column: np.ndarray, value: np.ndarray, times: np.ndarray, theta: np.ndarray, d_theta: np.ndarray
) -> float:
    """The sum of log(theta (theta + 1) ... (theta + count - 1)) over a histogram. Adds its gradient to `d_theta`."""
    total = reached = rising = slope = pull = 0.0
    for entry in range(len(column)):
        base = np.float64(theta[column[entry]])
        while reached < value[entry] and (reached < DIGAMMA_SERIES_FROM or reached + 2 >= value[entry]):
            rising, slope, reached = rising + math.log(base + reached), slope + 1 / (base + reached), reached + 1
        if reached < value[entry]:
            low, high, reached = base + reached, base + value[entry], value[entry]
            rising += math.lgamma(high) - math.lgamma(low)
            slope += math.log(high / low) + (1 / low - 1 / high) / 2 + (1 / low**2 - 1 / high**2) / 12
        total, pull = total + times[entry] * rising, pull + times[entry] * slope
        if entry + 1 == len(column) or column[entry + 1] != column[entry]:
            d_theta[column[entry]] += pull
            reached = rising = slope = pull = 0.0
    return total
