"""One pass over the cells: place them, and sum their counts by place and batch. The genes need nothing else of them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fateflow.core.threads import map_in_threads
from fateflow.lineage.layout import Layout
from fateflow.model.blocks import CellBlock, Minibatches
from fateflow.model.dispersion import CellTerms, cell_terms
from fateflow.model.places import Places
from fateflow.model.placing import Reference, place_block

BLOCKS_AT_ONCE = 16  # Their sums are held until they can be added in a fixed order, whatever the threads.
LEASH, LEASH_SOFTNESS = 1.0, 0.1  # in modules
LEASH_STRENGTH = 25.0  # nats. A cell that gains more elsewhere was laid wrongly, and goes.
TRACE = 1e-6  # Of a cell, at every place, so that none is empty.


class Leash(NamedTuple):
    """Keeps each cell near its place in the layout while the genes learn, so that they learn the lineage's order."""

    place: Tensor  # (cells,)
    log_prior: Tensor  # (places, places)

    @classmethod
    def of(cls, layout: Layout, places: Places) -> "Leash":
        progress = places.progress.view(-1, places.per_module).cpu().numpy()[layout.module]
        place = layout.module * places.per_module + np.abs(progress - layout.progress[:, None]).argmin(1)
        beyond = ((places.distances() - LEASH) / LEASH_SOFTNESS).clamp_min(0)
        return cls(torch.from_numpy(place).long().to(beyond.device), -(beyond.square() / 2).clamp_max(LEASH_STRENGTH))


class Census(NamedTuple):
    counts: Tensor  # (genes, 2, batches, places)
    cells: Tensor  # (batches, places)
    detection: Tensor  # (batches, places) their mean detection, relative to the batch

    def batch_means(self, values: Tensor) -> Tensor:
        """(batches, 1) over the cells, of (batches, places) `values`."""
        return (values * self.cells).sum(1, keepdim=True) / self.cells.sum(1, keepdim=True)


def census_of_layout(cells: Minibatches, leash: Leash, batches: int) -> Census:
    device, places = leash.place.device, len(leash.log_prior)
    counts = torch.zeros((*cells.blocks[0].counts.shape[1:], batches, places), device=device)
    members = torch.full((batches, places), TRACE, device=device)
    for block in cells.blocks:
        weights = torch.nn.functional.one_hot(leash.place[block.cells], places).float()
        counts[:, :, block.batch] += torch.tensordot(block.counts.to(device).float(), weights, ([0], [0]))
        members[block.batch] += weights.sum(0)
    return Census(counts, members, torch.ones_like(members))


def take_census(
    reference: Reference, cells: Minibatches, leash: Leash, threads: int, exact: bool
) -> tuple[Census, CellTerms]:
    """The terms cost as much as the rest, and are zero unless `exact` asks for them."""
    (batches, genes, _), places, like = reference.gain.shape, len(reference.places), reference.expression
    counts, totals = like.new_zeros((genes, 2, batches, places)), like.new_full((2, batches, places), TRACE)
    terms = nothing = CellTerms(like.new_zeros((5, 2 * genes)).double(), like.new_zeros(()).double())

    def count(block: CellBlock) -> tuple[Tensor, Tensor, CellTerms]:
        values, odds = block.counts.to(like.device).flatten(1).float(), reference.odds(block.batch)
        placed = place_block(reference, odds, values, leash.log_prior[leash.place[block.cells]])
        members = torch.stack([placed.weights.sum(0), placed.depth @ placed.weights / placed.size])
        return values.T @ placed.weights, members, cell_terms(reference, odds, values, placed) if exact else nothing

    for first in range(0, len(cells.blocks), BLOCKS_AT_ONCE):
        blocks = cells.blocks[first : first + BLOCKS_AT_ONCE]
        for block, (sums, members, own) in zip(blocks, map_in_threads(count, blocks, threads), strict=True):
            counts[:, :, block.batch] += sums.view(genes, 2, places)
            totals[:, block.batch] += members
            terms = CellTerms(terms.by_gene + own.by_gene, terms.rest + own.rest)
    return Census(torch.nn.functional.hardshrink(counts, TRACE), totals[0], totals[1] / totals[0]), terms
