"""One pass over the cells: place them, and sum their counts by place and batch. The genes need nothing else of them."""

from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.core.threads import map_in_threads
from fateflow.model.blocks import CellBlock, Minibatches
from fateflow.model.placing import Placed, Reference, place_block

BLOCKS_AT_ONCE = 16  # Their sums are held until they can be added in a fixed order, whatever the threads.
VALUES_AT_ONCE = {"cpu": 2**16}  # These stay in the cache.


class Leash(NamedTuple):
    """Keeps each cell near its place in the layout while the genes learn, so that they learn the lineage's order."""

    place: Tensor  # (cells,)
    log_prior: Tensor  # (places, places)


class Census(NamedTuple):
    counts: Tensor  # (genes, 2, batches, places)
    cells: Tensor  # (batches, places)
    detection: Tensor  # (batches, places) their mean detection, relative to the batch


class Scores(NamedTuple):
    log_likelihood: Tensor  # of all counts, over all places
    slope: Tensor  # (genes, 2) its derivative by the dispersion
    bend: Tensor  # (genes, 2) and its second derivative


def take_census(reference: Reference, cells: Minibatches, leash: Leash, threads: int) -> tuple[Census, Scores]:
    (batches, genes, _), places, like = reference.gain.shape, len(reference.places), reference.expression
    counts, totals = like.new_zeros((genes, 2, batches, places)), like.new_zeros((2, batches, places))
    terms, rest = like.new_zeros((5, 2 * genes), dtype=torch.float64), like.new_zeros((), dtype=torch.float64)

    def count(block: CellBlock) -> tuple[Tensor, ...]:
        values, odds = block.counts.to(like.device).flatten(1).float(), reference.odds(block.batch)
        placed = place_block(reference, odds, values, leash.log_prior[leash.place[block.cells]])
        members = torch.stack([placed.weights.sum(0), placed.depth @ placed.weights / placed.size])
        return values.T @ placed.weights, members, *_exact_terms(reference, odds, values, placed)

    for first in range(0, len(cells.blocks), BLOCKS_AT_ONCE):
        blocks = cells.blocks[first : first + BLOCKS_AT_ONCE]
        for block, found in zip(blocks, map_in_threads(count, blocks, threads), strict=True):
            counts[:, :, block.batch] += found[0].view(genes, 2, places)
            totals[:, block.batch] += found[1]
            terms += found[2]
            rest += found[3]
    census = Census(
        torch.nn.functional.hardshrink(counts, 1e-6), totals[0] + 1e-6, (totals[1] + 1e-6) / (totals[0] + 1e-6)
    )
    return census, _scores(reference, cells, terms, rest)


def _exact_terms(reference: Reference, odds: Tensor, counts: Tensor, placed: Placed) -> tuple[Tensor, Tensor]:
    """Sums over the cells, each at its best place and its own detection, of what the dispersion's derivatives need.

    With share = odds / (1 + odds), they are log(1 + odds), share, share^2, count (1 - share) and count (1 - share)^2.
    The second result is the part of the log-likelihood that they leave out.
    """
    weight, best = placed.weights.max(1)
    detection, shape = placed.depth / placed.size[best], reference.detection_shape
    rest = reference.shares[best].log() - weight.log() + shape * (detection.log() - detection + 1)
    rest, table = rest.sum(dtype=torch.float64), odds.T.contiguous()
    terms = odds.new_zeros((5, len(odds)))
    at_once = max(1, VALUES_AT_ONCE.get(odds.device.type, counts.numel()) // len(odds))
    for seen, place, factor in zip(*(part.split(at_once) for part in (counts, best, detection)), strict=True):
        work = odds.new_empty((6, *seen.shape))
        own = torch.index_select(table, 0, place, out=work[5]).mul_(factor[:, None])
        total = torch.add(own, 1, out=work[0])
        share = torch.div(own, total, out=work[1])
        torch.mul(share, share, out=work[2])
        torch.div(torch.div(seen, total, out=work[3]), total, out=work[4])
        total.log_()
        terms += work[:5].sum(1)
        rest += torch.log(share, out=own).flatten() @ seen.flatten()
    return terms, rest


def _scores(reference: Reference, cells: Minibatches, terms: Tensor, rest: Tensor) -> Scores:
    """The log-gamma terms are summed over a histogram of the counts, in float64, as they cancel at a large theta."""
    theta, (column, value, times, log_factorials) = reference.dispersion.flatten().double(), cells.histogram
    before = torch.stack([theta.lgamma(), theta.digamma(), theta.polygamma(1)])[:, column]
    after = theta[column] + value
    rising = (torch.stack([after.lgamma(), after.digamma(), after.polygamma(1)]) - before) * times
    rising = terms.new_zeros((3, len(theta))).index_add_(1, column, rising)
    log_total, share, share_squared, kept, kept_squared = terms
    slope = rising[1] - log_total + share - kept / theta
    bend = rising[2] + share_squared / theta + kept_squared / theta**2
    log_likelihood = rising[0].sum() - theta @ log_total + rest - log_factorials
    return Scores(log_likelihood, slope.view(-1, 2), bend.view(-1, 2))
