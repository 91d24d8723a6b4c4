"""The exact log-likelihood of the cells, and a Newton step on the dispersions, for which sums by place do not do."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.model.blocks import Histogram
from fateflow.model.estimate import Estimate
from fateflow.model.introns import learned_shape, log_prior_of, spread_terms
from fateflow.model.kernels import log_
from fateflow.model.placing import Placed, Reference
from fateflow.model.sites import LEAST_DISPERSION, dispersion_of
from fateflow.settings.priors import Priors

VALUES_AT_ONCE = {"cpu": 2**16}  # These stay in the cache.


class CellTerms(NamedTuple):
    """Sums over cells, each at its best place and phase and its own detection. share = odds / (1 + odds)."""

    # (5, genes * 2) log(1 + odds), share, share^2, count (1 - share) and count (1 - share)^2
    by_gene: Tensor
    rest: Tensor  # () the part of the log-likelihood, over all places, that has no dispersion in it but for the share
    introns: Tensor  # (3,) their `spread_terms`


class Dispersed(NamedTuple):
    estimate: Estimate
    count_cv_sd: Tensor  # (genes, 2) of its logarithm
    log_likelihood: float  # before the step


def cell_terms(reference: Reference, odds: Tensor, counts: Tensor, placed: Placed) -> CellTerms:
    weight, best = placed.weights.max(1)
    detection = placed.detection_at(best)
    rest = reference.shares[best].log() - weight.log() + log_prior_of(detection[:, 1], reference.detection_shape)
    rest += log_prior_of(detection[:, 0] / detection[:, 1], reference.intron_shape)
    rest, table, terms = rest.sum(dtype=torch.float64), odds.T.contiguous(), odds.new_zeros((5, len(odds)))
    at_once = max(1, VALUES_AT_ONCE.get(odds.device.type, counts.numel()) // len(odds))
    state = best if placed.phases is None else placed.phases.argmax(1)
    for seen, place, factor, phase in zip(
        *(part.split(at_once) for part in (counts, best, detection, state)), strict=True
    ):
        work = odds.new_empty((6, *seen.shape))
        own = torch.index_select(table, 0, place, out=work[5]).mul_(torch.mm(factor, reference.layers, out=work[0]))
        if reference.swing is not None:
            own *= torch.index_select(reference.swing, 0, phase, out=work[0])
        total = torch.add(own, 1, out=work[0])
        share = torch.div(own, total, out=work[1])
        torch.mul(share, share, out=work[2])
        torch.div(torch.div(seen, total, out=work[3]), total, out=work[4])
        log_(total)
        terms += work[:5].sum(1)
        rest += log_(share).flatten() @ seen.flatten()
    place, order = best.sort(stable=True)
    introns = spread_terms(placed.seen[:, order], placed.expected[:, place], reference.intron_shape)
    return CellTerms(terms.double(), rest, introns)


def dispersed(estimate: Estimate, terms: CellTerms, histogram: Histogram, priors: Priors) -> Dispersed:
    """The log-gamma terms are summed over the histogram, in float64, as they cancel at a large theta."""
    count_cv, (column, value, times, log_factorials) = estimate.count_cv.exp(), histogram
    theta = dispersion_of(count_cv).flatten().double()
    before, after = (
        torch.stack([point.lgamma(), point.digamma(), point.polygamma(1)]) for point in (theta, theta[column] + value)
    )
    rising = theta.new_zeros((3, len(theta))).index_add_(1, column, (after - before[:, column]) * times)
    log_total, share, share_squared, kept, kept_squared = terms.by_gene
    log_likelihood = rising[0].sum() - theta @ log_total + terms.rest + terms.introns[2] - log_factorials
    slope = rising[1] - log_total + share - kept / theta
    bend = rising[2] + share_squared / theta + kept_squared / theta**2

    free, pull = theta - LEAST_DISPERSION, (count_cv * estimate.count_evenness.exp()).flatten()
    gradient = -2 * free * slope + 1 - pull  # by log count_cv
    curvature = torch.maximum(-4 * free * (free * bend + slope) + pull, gradient.abs() + 1)  # A step is under 1.
    moved = estimate.count_cv + (gradient / curvature).float().view(-1, 2)
    rate = priors.count_evenness_shape / priors.count_evenness + moved.exp().sum(0)
    estimate = replace(
        estimate,
        intron_shape=learned_shape(terms.introns),
        count_cv=moved,
        count_evenness=((priors.count_evenness_shape + len(moved)) / rate).log(),
    )
    return Dispersed(estimate, curvature.rsqrt().float().view(-1, 2), float(log_likelihood))
