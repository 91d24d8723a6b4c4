"""How far a cell's spliced counts are from those of its best place, beyond the noise of the fit's own cells.

If a cell's true means are off by a factor whose log has the variance v, its deviance exceeds the expected one by about
v times the Fisher information of those logs. The misfit is the root of that v, and so means the same at any depth.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.model.placing import Reference

NOVEL_MISFIT = 0.5  # A typical gene is off by a factor of 1.65.
NOVEL_Z = 3.0
MOST_FROM_A_GENE = 10.0  # Of the half deviance, so that one burst or one stray molecule makes no cell novel.
# The table of expected deviances. Beyond its last mean and dispersion they no longer change.
LEAST_LOG_MEAN, MOST_LOG_MEAN, STEPS_PER_LOG = -10, 3, 12
DISPERSIONS = (2.0, 2.2, 2.5, 2.8, 3.2, 3.8, 4.6, 6.0, 8.0, 12.0, 25.0, 100.0)
LARGEST_COUNT = 200


class Misfit(NamedTuple):
    size: Tensor  # (cells,)
    is_novel: Tensor


def misfit_of(reference: Reference, own: Tensor, counts: Tensor) -> Misfit:
    """The cells' `own_odds` and their counts are (cells, genes * 2)."""
    dispersion = reference.dispersion[:, 1]
    mean = own[:, 1::2] * dispersion
    log_mean = mean.clamp_min_(1e-6).log()
    level = (1 / dispersion[:, None] - 1 / torch.tensor(DISPERSIONS)).abs().argmin(1)
    theta, table = torch.tensor(DISPERSIONS)[level], _expected_deviances()
    seen = _half_deviance(counts[:, 1::2].contiguous(), mean, log_mean, theta).sum(1)
    step = log_mean.clamp_(LEAST_LOG_MEAN, MOST_LOG_MEAN).sub_(LEAST_LOG_MEAN).mul_(STEPS_PER_LOG)
    entry = step.add_(0.5 + level * table.shape[1]).int()
    expected = table.flatten().index_select(0, entry.flatten()).view_as(entry).sum(1)
    excess, information = seen - expected, mean.div_(mean + theta) @ theta
    size = (2 * excess / information).clamp_min(0).sqrt()
    return Misfit(size, (size > NOVEL_MISFIT) & (excess > NOVEL_Z * expected.sqrt()))


def _half_deviance(counts: Tensor, mean: Tensor, log_mean: Tensor, theta: Tensor) -> Tensor:
    """Of the negative binomial."""
    own, total = counts.clamp_min(1).log_().sub_(log_mean).mul_(counts), counts + theta
    return own.addcmul_(total, (total / (mean + theta)).log_(), value=-1).clamp_max_(MOST_FROM_A_GENE)


@functools.cache
def _expected_deviances() -> Tensor:
    """(dispersions, means)"""
    log_mean = torch.linspace(LEAST_LOG_MEAN, MOST_LOG_MEAN, (MOST_LOG_MEAN - LEAST_LOG_MEAN) * STEPS_PER_LOG + 1)
    theta, count = torch.tensor(DISPERSIONS)[:, None, None], torch.arange(float(LARGEST_COUNT))
    mean, log_mean = log_mean.exp()[:, None], log_mean[:, None]
    log_chance = (count + theta).lgamma() - (count + 1).lgamma() + count * (mean / (mean + theta)).log()
    chance = (log_chance - log_chance.amax(2, keepdim=True)).clamp_min(-50).softmax(2)
    return (chance * _half_deviance(count.expand_as(chance), mean, log_mean, theta)).sum(2)
