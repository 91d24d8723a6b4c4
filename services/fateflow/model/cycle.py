"""The cycle: a cycling cell's counts are its lineage's, times a swing that is periodic in the cell's own phase.

The log of the swing is a short Fourier series for each gene and layer, as in VeloCycle (Lederer et al. 2024,
doi:10.1038/s41592-024-02471-8). Its constant is what sets cycling cells apart from resting ones of the same age.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.model.kernels import product

ORDERS = 3
HARMONIC_SD = (0.5, *(0.7 / order for _ in range(2) for order in range(1, ORDERS + 1)))  # Their normal prior.
PHASES = 24  # Cells are scored at this many phases, and at one more state: not cycling.
LEAST_CYCLING_SHARE = 0.1  # Where the layout has fewer cycling cells, none cycles.
LAGS = (0.05, 1.3)  # The least and the most radians by which spliced RNA is taken to trail.
LAG_SCATTER = 0.2  # The sd by which a gene's unspliced harmonic strays from what its kinetics would give.
MOST_STEP, MOST_LOG_SWING = 1.0, 8.0


class CycleSums(NamedTuple):
    counts: Tensor  # (PHASES + 1, genes * 2)
    cells: Tensor  # (batches, PHASES + 1, places)

    def spread_alike(self) -> Tensor:
        """The `cells`, if those of every phase were spread over the places as all that cycle are.

        A swing that is fitted to these takes all that changes with the phase, and leaves none of it to time.
        """
        cycling = self.cells[:, :PHASES]
        shares = torch.nn.functional.normalize(cycling.sum(1, keepdim=True), p=1, dim=2)
        return torch.cat([cycling.sum(2, keepdim=True) * shares, self.cells[:, PHASES:]], dim=1)


def waves(phase: Tensor, sd: Tensor | None = None, slope: int = 0) -> Tensor:
    """(n, 2 ORDERS + 1) the constant, cosines and sines, or their `slope`-th derivative, under a normal phase."""
    order = torch.arange(1, ORDERS + 1, device=phase.device)
    angle = phase[:, None] * order + slope * math.pi / 2
    size = order**slope * (1 if sd is None else (-(sd[:, None] * order).square() / 2).exp())
    return torch.cat([torch.full_like(angle[:, :1], slope == 0), size * angle.cos(), size * angle.sin()], dim=1)


def phase_grid(device: torch.device) -> Tensor:
    return torch.arange(PHASES, device=device) * (2 * math.pi / PHASES)


def swing_of(terms: Tensor, harmonics: Tensor) -> Tensor:
    """(n, ...) from (n, terms) `waves` and the (terms, ...) `harmonics`."""
    return torch.tensordot(terms, harmonics, 1).clamp_(-MOST_LOG_SWING, MOST_LOG_SWING).exp_()


def swing_table(harmonics: Tensor) -> Tensor:
    """(PHASES + 1, genes * 2) from the (terms, 2, genes) `harmonics`. The last row is all ones."""
    terms = waves(phase_grid(harmonics.device))
    return swing_of(torch.nn.functional.pad(terms, (0, 0, 0, 1)), harmonics.mT.flatten(1))


def phase_states(phase: Tensor) -> Tensor:
    """(n,) the nearest phase of the grid, or PHASES for NaN."""
    return ((phase * (PHASES / (2 * math.pi))).round() % PHASES).nan_to_num(PHASES).long()


def phase_weights(swing: Tensor, odds: Tensor, usual: Tensor, theta: Tensor, counts: Tensor, chance: Tensor) -> Tensor:
    """(cells, PHASES + 1) the posterior of each state, whatever the cell's detection.

    `odds` (cells or 1, genes * 2) are those of the cell's place. The `usual` ones have its swing so far, and tell how
    noisy each count is. `chance` (cells or 1, 1) is the prior one that it cycles.
    """
    damping = (usual + 1).reciprocal_()
    seen, expected = counts * damping, product(odds * damping, (swing * theta).T)
    score = product(seen, swing.log().T) - seen.sum(1, keepdim=True) * (expected + 1e-6).log()
    score += torch.cat([(chance / PHASES).expand(-1, PHASES), 1 - chance], dim=1).log()
    return torch.nn.functional.hardshrink(score.softmax(1), 1e-9)


def phase_posterior(weights: Tensor) -> Tensor:
    """(2, cells) the circular mean and sd, or NaN for a cell that more likely does not cycle."""
    grid, cycling = phase_grid(weights.device), weights[:, :PHASES].sum(1)
    x, y = (weights[:, :PHASES] @ part / cycling for part in (grid.cos(), grid.sin()))
    variance = -2 * x.hypot(y).clamp(1e-3, 1).log() + (2 * math.pi / PHASES) ** 2 / 12
    phase = (y.atan2(x) + 2 * math.pi) % (2 * math.pi)
    return torch.where(cycling > 0.5, torch.stack([phase, variance.sqrt()]), torch.nan)


def fitted_harmonics(harmonics: Tensor, sums: CycleSums, expected: Tensor, theta: Tensor) -> tuple[Tensor, Tensor]:
    """A step of Fisher scoring on the (terms, 2, genes) `harmonics`, and their posterior sd.

    `expected` (PHASES + 1, genes * 2) is what the cells of each state would count if they did not cycle.
    """
    terms, prior = waves(phase_grid(harmonics.device)), harmonics.new_tensor(HARMONIC_SD) ** -2
    mean, cells = (expected * swing_table(harmonics))[:PHASES], sums.cells.sum((0, 2))[:PHASES, None] + 1e-6
    damping, flat = 1 / (1 + mean / (cells * theta)), harmonics.mT.flatten(1).T
    precision = ((mean * damping).T @ (terms[:, :, None] * terms[:, None]).flatten(1)).unflatten(1, (len(prior), -1))
    covariance = torch.cholesky_inverse(torch.linalg.cholesky_ex(precision.double() + prior.diag())[0]).float()
    step = (covariance @ (((sums.counts[:PHASES] - mean) * damping).T @ terms - prior * flat)[:, :, None])[..., 0]
    step /= ((step @ terms.T).abs().amax(1, keepdim=True) / MOST_STEP).clamp_min(1)
    # The constant matches the plain total, as the lineage does. With other weights the two would push each other along.
    total = (mean * (step @ terms.T).T.exp()).sum(0)
    excess = ((sums.counts[:PHASES].sum(0) + 1) / (total + 1)).log() - prior[0] * flat[:, 0] / precision[
        :, 0, 0
    ].clamp_min(1e-6)
    step[:, 0] += (excess * precision[:, 0, 0] / (precision[:, 0, 0] + prior[0])).clamp(-MOST_STEP, MOST_STEP)
    moved, sd = (part.T.unflatten(1, (-1, 2)).mT for part in (flat + step, covariance.diagonal(dim1=1, dim2=2).sqrt()))
    return moved, sd


def cycle_speed(harmonics: Tensor, sd: Tensor, degradation: Tensor) -> Tensor:
    """Radians an hour, from how far spliced RNA trails unspliced.

    Relative swings obey s' = gamma (u - s), so s trails by the angle whose tangent is the speed over gamma.
    """
    first = torch.stack([harmonics[1], harmonics[1 + ORDERS]])  # (cosine and sine, 2, genes)
    first = first - first.median(2, keepdim=True).values  # What all genes share is the cell's size.
    unspliced, spliced = torch.complex(first[0], -first[1])
    pull = unspliced * spliced.conj() / (sd[1].square().sum(0) + LAG_SCATTER**2)
    typical = (pull.abs() @ degradation.log() / pull.abs().sum()).exp()
    return typical * pull.sum().angle().nan_to_num().clamp(*LAGS).tan()
