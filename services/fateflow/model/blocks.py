"""The counts as dense blocks of cells that are alike in batch and depth, and so can share a table of means."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import gammaln
from torch import Tensor

from fateflow.core.counts import Counts
from fateflow.core.threads import map_in_threads

# Of a card's memory. A step's own arrays need the rest, so larger counts stay on the host, and go over block by block.
MOST_SHARE_OF_GPU = 0.3
BLOCK_CELLS = {"cpu": 512, "cuda": 4096}


class CellBlock(NamedTuple):
    cells: Tensor  # (n,) their rows in the input
    batch: int
    counts: Tensor  # (n, genes, 2) in the smallest type that holds them


class Histogram(NamedTuple):
    """In `times` cells, the flattened (gene, layer) `column` has the count `value` > 0."""

    column: Tensor
    value: Tensor
    times: Tensor
    log_factorials: float


@dataclass(frozen=True)
class Minibatches:
    blocks: list[CellBlock]
    histogram: Histogram


def split_cells(counts: Counts, cells: np.ndarray, device: torch.device, threads: int = 1) -> Minibatches:
    groups = alike_cells(counts, cells, device)
    stays = device.type == "cuda" and 4 * len(cells) * counts.genes > MOST_SHARE_OF_GPU * torch.cuda.mem_get_info()[0]

    def build(group: np.ndarray) -> tuple[CellBlock, tuple[np.ndarray, np.ndarray]]:
        block = dense_block(counts, group)
        dense = block.counts.flatten(1).numpy()
        seen = np.flatnonzero(dense.ravel() > 0)
        found = np.unique(seen % dense.shape[1] << 32 | dense.ravel()[seen], return_counts=True)
        return (block if stays else block._replace(counts=block.counts.to(device))), found

    blocks, found = zip(*map_in_threads(build, groups, threads), strict=True)
    keys, index = np.unique(np.concatenate([keys for keys, _ in found]), return_inverse=True)
    value, times = (keys & 0xFFFFFFFF).astype(float), np.bincount(index, np.concatenate([times for _, times in found]))
    column, values, cells_with = (torch.from_numpy(part).to(device) for part in (keys >> 32, value, times))
    return Minibatches(list(blocks), Histogram(column, values, cells_with, float((times * gammaln(value + 1)).sum())))


def alike_cells(counts: Counts, cells: np.ndarray, device: torch.device) -> list[np.ndarray]:
    """The `cells` in groups of one batch and of about one depth."""
    ordered = cells[np.lexsort([counts.layer_totals.sum(0)[cells], counts.batch[cells]])]
    batches = np.split(ordered, np.flatnonzero(np.diff(counts.batch[ordered])) + 1)
    most = BLOCK_CELLS.get(device.type, BLOCK_CELLS["cuda"])
    return [group for batch in batches if len(batch) for group in np.array_split(batch, -(-len(batch) // most))]


def dense_block(counts: Counts, cells: np.ndarray) -> CellBlock:
    """On the CPU. The cells are of one batch."""
    layers = counts.unspliced[cells], counts.spliced[cells]
    largest = max(layer.data.max(initial=0) for layer in layers)
    dtype = next(kind for kind in (np.uint8, np.int16, np.int32) if largest <= np.iinfo(kind).max)
    dense = np.zeros((len(cells), counts.genes, 2), dtype)
    for number, layer in enumerate(layers):
        layer.data = layer.data.astype(dtype)
        dense[:, :, number] = layer.toarray()
    return CellBlock(torch.from_numpy(cells), int(counts.batch[cells[0]]), torch.from_numpy(dense))
