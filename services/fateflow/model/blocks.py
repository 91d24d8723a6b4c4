"""Minibatches. Cells are dealt into blocks once, so that each block's histogram of counts is made only once."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import gammaln
from torch import Tensor

from fateflow.core.counts import Counts
from fateflow.core.threads import map_in_threads

# Of a card's memory. A step's own arrays need the rest, so larger counts stay on the host, and go over block by block.
MOST_SHARE_OF_GPU = 0.3


@dataclass(frozen=True)
class CellBlock:
    span: slice  # of the deck
    cells: Tensor  # (n,) their rows in the input
    batch: Tensor  # (n,)
    counts: Tensor  # (n, 2, genes)
    # The histogram, in rising order: in `times` cells, the flattened (layer, gene) `column` has the count `value` > 0.
    column: Tensor
    value: Tensor
    times: Tensor
    log_factorials: float

    def __len__(self) -> int:
        return len(self.cells)


@dataclass(frozen=True)
class Deck:
    """All cells, in the order in which they were dealt."""

    cells: Tensor
    batch: Tensor
    counts: Tensor  # (cells, 2, genes) dense, in 16 bits if that holds them
    blocks: list[CellBlock]


def deal(counts: Counts, most_cells: int, rng: np.random.Generator, device: torch.device, threads: int = 1) -> Deck:
    hands = [np.sort(hand) for hand in np.array_split(rng.permutation(counts.cells), -(-counts.cells // most_cells))]
    order, edges = np.concatenate(hands), np.cumsum([0, *map(len, hands)]).tolist()
    dtype = np.int16 if counts.largest <= np.iinfo(np.int16).max else np.int32
    dense = np.empty((counts.cells, 2, counts.genes), dtype)
    spans = list(map(slice, edges, edges[1:]))
    histograms = map_in_threads(lambda span: _fill(counts, order[span], dense[span]), spans, threads)

    stays = device.type == "cuda" and dense.nbytes > MOST_SHARE_OF_GPU * torch.cuda.mem_get_info(device)[0]
    place = torch.device("cpu") if stays else device
    cells, batch = (torch.from_numpy(part).long().to(device) for part in (order, counts.batch[order]))
    held = torch.from_numpy(dense).to(place)
    blocks = []
    for span, histogram in zip(spans, histograms, strict=True):
        log_factorials = float(histogram[2] @ gammaln(histogram[1] + 1.0))
        column, value, times = (torch.from_numpy(part).to(place) for part in histogram)
        blocks.append(CellBlock(span, cells[span], batch[span], held[span], column, value, times, log_factorials))
    return Deck(cells, batch, held, blocks)


def _fill(counts: Counts, cells: np.ndarray, dense: np.ndarray) -> tuple[np.ndarray, ...]:
    """Write these cells' counts to `dense`, and return their histogram."""
    keys = []
    for number, layer in enumerate((counts.unspliced[cells], counts.spliced[cells])):
        dense[:, number] = layer.astype(dense.dtype).toarray()
        keys.append((layer.indices.astype(np.int64) + number * counts.genes) << 32 | layer.data)
    key, times = np.unique(np.concatenate(keys), return_counts=True)
    return tuple(part.astype(np.int32) for part in (key >> 32, key & 0xFFFFFFFF, times))
