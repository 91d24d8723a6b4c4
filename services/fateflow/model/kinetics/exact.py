"""The closed form of the kinetics, stable at equal rates.

For each module and gene, from zero at the module's switch-on time:

    alpha' = lambda (a - alpha)      u' = alpha - beta u      s' = beta u - gamma s

where (a, lambda) is (gamma * signature, rise) while the module is on, and (0, fall) after it. A module's `pace`
multiplies u' and s'.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Kinetics:
    """The parameters of M modules and G genes. Times are in model hours, and rates in 1/h."""

    signature: Tensor  # (M, G) spliced molecules at steady state
    splicing: Tensor  # (G,) beta
    degradation: Tensor  # (G,) gamma
    switch_on: Tensor  # (M,)
    switch_off: Tensor  # (M,)
    rise: Tensor  # (M,) speed at which transcription approaches its target
    fall: Tensor  # (M,) speed at which it dies away
    pace: Tensor  # (M,) how many times faster than the rates say its RNA follows. It is the same along a lineage.

    @property
    def target(self) -> Tensor:
        """(M, G) the transcription that a module approaches while it is on, in molecules / h."""
        return self.degradation * self.signature

    def pace_along(self, paths: Tensor) -> Tensor:
        """(n,) for the (n, M) masks of modules."""
        return (paths * self.pace).amax(1).clamp_min(1)

    def of_genes(self, genes: slice | Tensor) -> Self:
        return replace(
            self, signature=self.signature[:, genes], splicing=self.splicing[genes], degradation=self.degradation[genes]
        )

    def of_modules(self, modules: Tensor) -> Self:
        own = ("signature", "switch_on", "switch_off", "rise", "fall", "pace")
        return replace(self, **{name: getattr(self, name)[modules] for name in own})

    def to(self, target: torch.dtype | torch.device | str) -> Self:
        return type(self)(*(getattr(self, field.name).to(target) for field in fields(self)))


class State(NamedTuple):
    transcription: Tensor  # molecules / h
    unspliced: Tensor  # molecules
    spliced: Tensor  # molecules


def module_states(kinetics: Kinetics, time: Tensor) -> State:
    """Each module's share of each gene at `time` (cells,), as arrays of shape (cells, M, G)."""
    on, off, pace = kinetics.switch_on[:, None], kinetics.switch_off[:, None], kinetics.pace[:, None]
    rise, fall = kinetics.rise[:, None] / pace, kinetics.fall[:, None] / pace
    rates = kinetics.splicing, kinetics.degradation
    time = time[:, None, None]
    zero = time.new_zeros(())
    hours_on = torch.minimum((time - on).clamp_min(0), off - on)
    at_switch_off = _advance(State(zero, zero, zero), kinetics.target, rise, *rates, pace * hours_on)
    return _advance(at_switch_off, zero, fall, *rates, pace * (time - off).clamp_min(0))


def gene_states(kinetics: Kinetics, time: Tensor, path: Tensor | None = None) -> State:
    """The sum over modules, as arrays of shape (cells, G), worked out a few cells at a time.

    `path` is (cells, M), and true for the modules of each cell's lineage. Unset, every module counts.
    """
    weights = time.new_ones(len(time), len(kinetics.signature)) if path is None else path.to(time.dtype)
    size = max(1, 2**18 // kinetics.signature.numel())
    chunks = [
        [(weight[:, :, None] * part).sum(1) for part in module_states(kinetics, hours)]
        for hours, weight in zip(time.split(size), weights.split(size), strict=True)
    ]
    return State(*map(torch.cat, zip(*chunks, strict=True)))


def _advance(start: State, target: Tensor, speed: Tensor, beta: Tensor, gamma: Tensor, hours: Tensor) -> State:
    zero = hours.new_zeros(())
    excess = start.transcription - target
    unspliced = (
        start.unspliced * torch.exp(-beta * hours)
        + target * _two_decays(zero, beta, hours)
        + excess * _two_decays(speed, beta, hours)
    )
    spliced = start.spliced * torch.exp(-gamma * hours) + beta * (
        start.unspliced * _two_decays(beta, gamma, hours)
        + target * _three_decays(zero, beta, gamma, hours)
        + excess * _three_decays(speed, beta, gamma, hours)
    )
    return State(target + excess * torch.exp(-speed * hours), unspliced, spliced)


def _ordered(p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    swap = p > q
    return torch.where(swap, q, p), torch.where(swap, p, q)


def _series_cutoff(like: Tensor) -> float:
    """Below this, a difference of exponentials loses more digits than its four-term series does."""
    return 1e-3 if like.dtype == torch.float64 else 0.1


def _two_decays(p: Tensor, q: Tensor, t: Tensor) -> Tensor:
    """The convolution of exp(-p t) and exp(-q t)."""
    p, q = _ordered(p, q)
    z = (q - p) * t
    near = z < _series_cutoff(z)
    safe = torch.where(near, 1, z)  # A NaN in the unused branch would still reach the gradient.
    return t * torch.exp(-p * t) * torch.where(near, 1 - z / 2 + z**2 / 6 - z**3 / 24, -torch.expm1(-safe) / safe)


def _three_decays(p: Tensor, q: Tensor, r: Tensor, t: Tensor) -> Tensor:
    """The convolution of exp(-p t), exp(-q t) and exp(-r t)."""
    p, q = _ordered(p, q)
    q, r = _ordered(q, r)
    p, q = _ordered(p, q)
    x, y = (q - p) * t, (r - p) * t
    near = y < _series_cutoff(y)
    series = 1 / 2 - (x + y) / 6 + (x**2 + x * y + y**2) / 24 - (x + y) * (x**2 + y**2) / 120
    quotient = (_two_decays(p, q, t) - _two_decays(q, r, t)) / torch.where(near, 1, r - p)
    return torch.where(near, t**2 * torch.exp(-p * t) * series, quotient)
