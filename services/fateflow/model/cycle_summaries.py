"""What the cycle adds to a fit's results."""

import math

import numpy as np
import torch
from torch import Tensor

from fateflow.model.cycle import swing_of, waves
from fateflow.model.posterior import Posterior

PEAK_PHASES = 360


def cycle_columns(posterior: Posterior) -> dict[str, np.ndarray]:
    """For each gene's spliced RNA: the phase at which it peaks, and half the range of its natural logarithm."""
    phases = torch.arange(PEAK_PHASES) * (2 * math.pi / PEAK_PHASES)
    logs = waves(phases) @ posterior.loc["cycle_harmonics"][:, 1]
    amplitude = (logs.amax(0) - logs.amin(0)) / 2
    return {"cycle_peak_phase": phases[logs.argmax(0)].numpy(), "cycle_amplitude": amplitude.numpy()}


def with_cycle(layers: dict[str, Tensor], posterior: Posterior, cells: slice) -> dict[str, Tensor]:
    """The lineage's `layers` of these cells, times their swing, and with the velocity that turning adds."""
    cycling = ~posterior.phase[0, cells].isnan()
    phase, sd = posterior.phase[:, cells][:, cycling]
    harmonics, harmonic_sd = posterior.loc["cycle_harmonics"], posterior.scale["cycle_harmonics"][:, 1]
    swings = swing_of(waves(phase, sd), harmonics)
    for name, layer in (("Mu", 0), ("Ms", 1), ("velocity", 1), ("velocity_sd", 1)):
        layers[name][cycling] *= swings[:, layer]

    slopes, per_radian = waves(phase, sd, slope=1), posterior.loc["cycle_speed"].exp() * layers["Ms"][cycling]
    turning = torch.zeros_like(layers["velocity"])
    turning[cycling] = per_radian * (slopes @ harmonics[:, 1])
    by_phase = sd[:, None] * (waves(phase, sd, slope=2) @ harmonics[:, 1])
    spread = per_radian * (slopes.square() @ harmonic_sd.square() + by_phase.square()).sqrt()
    layers["velocity_sd"][cycling] = layers["velocity_sd"][cycling].hypot(spread)
    parts = {"velocity_differentiation": layers["velocity"], "velocity_cycle": turning}
    return layers | parts | {"velocity": layers["velocity"] + turning}
