"""One pass over the cells: place them, and sum their counts by place and batch. The genes need nothing else of them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import hardshrink, one_hot

from fateflow.core.threads import map_in_threads
from fateflow.lineage.layout import Layout
from fateflow.model.blocks import CellBlock, Minibatches
from fateflow.model.cycle import PHASES, CycleSums, phase_states, swing_table
from fateflow.model.dispersion import CellTerms, cell_terms
from fateflow.model.kernels import product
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
    # (cells,) in the cycle, if there is one. It stays as it is, since the phases would drift round.
    state: Tensor | None
    by_state: Tensor | None  # (PHASES + 1, genes * 2) the sums of the counts

    @classmethod
    def of(cls, layout: Layout, places: Places, cells: Minibatches) -> "Leash":
        beyond = ((places.distances() - LEASH) / LEASH_SOFTNESS).clamp_min(0)
        place = places.nearest(*(torch.tensor(part, device=beyond.device) for part in (layout.module, layout.progress)))
        log_prior = -(beyond.square() / 2).clamp_max(LEASH_STRENGTH)
        if layout.phase is None:
            return cls(place, log_prior, None, None)
        state = phase_states(torch.tensor(layout.phase, device=beyond.device))
        by_state = log_prior.new_zeros((PHASES + 1, cells.blocks[0].counts[0].numel()))
        for block in cells.blocks:
            members = one_hot(state[block.cells], PHASES + 1).float()
            by_state += product(members.T, block.counts.to(beyond.device).flatten(1).float())
        return cls(place, log_prior, state, by_state)


class Census(NamedTuple):
    counts: Tensor  # (genes, 2, batches, places)
    cells: Tensor  # (batches, places)
    detection: Tensor  # (2, batches, places) their mean detection of each layer, relative to the batch
    cycle: CycleSums | None = None
    swing: Tensor | None = None  # (genes, 2, batches, places) the cells' mean, once it is known

    def batch_means(self, values: Tensor) -> Tensor:
        """(batches, 1) over the cells, of (batches, places) `values`."""
        return (values * self.cells).sum(1, keepdim=True) / self.cells.sum(1, keepdim=True)

    def with_swing(self, harmonics: Tensor) -> "Census":
        if self.cycle is None:
            return self
        excess = torch.einsum("kg,bkp->gbp", swing_table(harmonics) - 1, self.cycle.cells / self.cells[:, None])
        return self._replace(swing=(1 + excess).unflatten(0, (-1, 2)))


class _Members(NamedTuple):
    """Where the cells of one block are."""

    weights: Tensor  # (cells, places)
    detection: Tensor  # (2, places) summed over the cells
    phases: Tensor | None
    terms: CellTerms | None


def census_of_layout(cells: Minibatches, leash: Leash, batches: int) -> Census:
    def laid_out(block: CellBlock, values: Tensor) -> _Members:
        weights = one_hot(leash.place[block.cells], len(leash.log_prior)).float()
        phases = None if leash.state is None else one_hot(leash.state[block.cells], PHASES + 1).float()
        return _Members(weights, weights.sum(0).expand(2, -1), phases, None)

    return _summed(cells, leash, batches, laid_out, 1)[0]


def take_census(
    reference: Reference, cells: Minibatches, leash: Leash, threads: int, exact: bool
) -> tuple[Census, CellTerms]:
    """The terms cost as much as the rest, and are zero unless `exact` asks for them."""

    def place(block: CellBlock, values: Tensor) -> _Members:
        odds, state = reference.odds(block.batch), None if leash.state is None else leash.state[block.cells]
        placed = place_block(reference, odds, values, leash.log_prior[leash.place[block.cells]], state)
        terms = cell_terms(reference, odds, values, placed) if exact else None
        return _Members(placed.weights, placed.exposure.sum(1), placed.phases, terms)

    return _summed(cells, leash, len(reference.gain), place, threads)


def _summed(
    cells: Minibatches,
    leash: Leash,
    batches: int,
    place: Callable[[CellBlock, Tensor], _Members],
    threads: int,
) -> tuple[Census, CellTerms]:
    genes, places, zeros = cells.blocks[0].counts.shape[1], len(leash.log_prior), leash.log_prior.new_zeros
    counts, totals = zeros((batches, places, 2 * genes)), zeros((3, batches, places)) + TRACE
    members_by_phase = zeros((batches, PHASES + 1, places))
    sums_of_terms = CellTerms(*(zeros(shape).double() for shape in ((5, 2 * genes), (), (3,))))

    def count(block: CellBlock) -> tuple[Tensor, Tensor, Tensor | None, CellTerms | None]:
        values = block.counts.to(counts.device).flatten(1).float()
        weights, detection, phases, terms = place(block, values)
        cycle = None if phases is None else phases.T @ weights
        return product(weights.T, values), torch.cat([weights.sum(0)[None], detection]), cycle, terms

    for first in range(0, len(cells.blocks), BLOCKS_AT_ONCE):
        blocks = cells.blocks[first : first + BLOCKS_AT_ONCE]
        for block, (sums, members, cycle, terms) in zip(blocks, map_in_threads(count, blocks, threads), strict=True):
            counts[block.batch] += sums
            totals[:, block.batch] += members
            if cycle is not None:
                members_by_phase[block.batch] += cycle
            for total, own in zip(sums_of_terms, terms or (), strict=False):
                total += own
    cycle = None if leash.by_state is None else CycleSums(leash.by_state, hardshrink(members_by_phase, TRACE**2))
    counts = hardshrink(counts, TRACE).permute(2, 0, 1).contiguous().unflatten(0, (genes, 2))
    return Census(counts, totals[0], totals[1:] / totals[0], cycle), sums_of_terms
