"""Adam (Kingma and Ba 2015). Importing torch.optim's would load the compiler, which takes two seconds."""

import math

import torch
from torch import Tensor

MEAN_DECAY = 0.9
SQUARE_DECAY = 0.999  # It must remember the rare large draws of a wide log-normal, or that widens without end.


class Adam:
    def __init__(self, parameter: Tensor, rate: float) -> None:
        self.parameter, self.rate, self.steps = parameter, rate, 0
        self.mean, self.square = torch.zeros_like(parameter), torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self, gradient: Tensor, rate_factor: float) -> None:
        self.steps += 1
        self.mean.lerp_(gradient, 1 - MEAN_DECAY)
        self.square.lerp_(gradient.square(), 1 - SQUARE_DECAY)
        size = rate_factor * math.sqrt(1 - SQUARE_DECAY**self.steps) / (1 - MEAN_DECAY**self.steps)
        self.parameter.addcdiv_(self.mean * self.rate, self.square.sqrt().add_(1e-8), value=-size)
