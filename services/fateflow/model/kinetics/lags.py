"""The kinetics as a sum over lags, which makes all genes at all times one matrix product.

The molecules at time t are what was transcribed at t - lag, times the share of it that is still there. The first factor
belongs to the modules and the second to the gene. Lags are put in bins that widen with age, and both factors are exact
within a bin. There is no pole at equal rates, and nothing is negative.
"""

import math

import torch
from torch import Tensor

from fateflow.model.kernels import decayed, product
from fateflow.model.kinetics.exact import Kinetics

FIRST_BIN, BIN_GROWTH = 0.05, 1.16  # h, and the ratio of each bin to the one before
NEGLIGIBLE = 1e-9


def lag_edges(hours: Tensor) -> Tensor:
    """(bins + 1,) from 0 to a whole bin beyond the latest of `hours`. A later time only adds bins."""
    reach = max(float(hours.max()), FIRST_BIN) * (BIN_GROWTH - 1) / FIRST_BIN
    steps = torch.arange(math.ceil(math.log1p(reach) / math.log(BIN_GROWTH)) + 2, device=hours.device)
    return FIRST_BIN * (BIN_GROWTH ** steps.double() - 1) / (BIN_GROWTH - 1)


def memory(splicing: Tensor, degradation: Tensor, edges: Tensor) -> Tensor:
    """(genes, 2, bins) in float64: the share of each layer's steady state that was transcribed within each bin.

    The last bin stands for all that is older, when only the lone modules were on.
    """
    beta, gamma = splicing.double()[:, None], degradation.double()[:, None]
    unspliced, slow = decayed(beta * edges), torch.minimum(beta, gamma)
    apart = (beta - gamma).abs().clamp_min(1e-6)
    spliced = decayed(slow * edges) * (1 + slow * (1 - decayed(apart * edges)) / apart)
    left = torch.stack([unspliced, spliced], dim=1)
    left[..., -1] = 0
    return -left.diff()


def past_activity(kinetics: Kinetics, hours: Tensor, paths: Tensor, edges: Tensor, slopes: bool = False) -> Tensor:
    """(M, bins, times) each module's mean transcription in each bin before each time, as a share of its target.

    `paths` is (times, M), and 1 for the modules that count. With `slopes` there is a first axis of five: the same,
    and its derivatives by the module's start, by its duration, and by the logs of its two speeds.
    """
    timing = kinetics.switch_on, kinetics.switch_off, kinetics.rise, kinetics.fall, kinetics.pace
    on, off, rise, fall, pace = (part.double()[:, None, None] for part in timing)
    lags = edges[:, None] / pace
    since_on = (hours.double() - (lags + on)).clamp_min(0)
    hours_on = torch.minimum(since_on, off - on)
    hours_off = since_on - hours_on
    lacking, left = decayed(rise * hours_on), decayed(fall * hours_off)
    top, tail = 1 - lacking, (1 - left) / fall
    total = hours_on - top / rise + top * tail  # The integral of the activity so far.
    if slopes:
        by_duration = top * (1 - left) + rise * lacking * tail
        by_rise = top / rise + hours_on * lacking * (rise * tail - 1)
        total = torch.stack([total, -top * left, by_duration, by_rise, top * (hours_off * left - tail)])
    return without_dust(total.diff(dim=-2) * (paths.T[:, None] / -lags.diff(dim=1)))


def without_dust(values: Tensor) -> Tensor:
    """In float32, with zeros for what is negligible."""
    return torch.nn.functional.hardshrink(values.float(), NEGLIGIBLE)


def levels(signature: Tensor, remembered: Tensor, activity: Tensor) -> Tensor:
    """(genes, 2, times) from the (genes, M) steady states, the genes' `memory` and the `past_activity`."""
    return product((signature[:, None, :, None] * remembered[:, :, None]).flatten(2), activity.flatten(0, 1))
