"""Adam (Kingma and Ba 2015) with a rate for each element.

torch.optim has one rate a tensor, and importing it loads the compiler, which costs every fit two seconds.
"""

import math

import torch
from torch import Tensor

MEAN_DECAY = 0.9
SQUARE_DECAY = 0.98  # Shorter than usual: gradients shrink a hundredfold in the first steps, and stale ones stall.


class Adam:
    def __init__(self, parameter: Tensor, rates: Tensor, square_decay: float = SQUARE_DECAY) -> None:
        self.square_decay = square_decay
        self.parameter, self.rates, self.steps = parameter, rates.to(parameter.device), 0
        self.mean, self.square = torch.zeros_like(parameter), torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self, gradient: Tensor, pace: float) -> None:
        self.steps += 1
        self.mean.lerp_(gradient, 1 - MEAN_DECAY)
        self.square.lerp_(gradient.square(), 1 - self.square_decay)
        size = pace * math.sqrt(1 - self.square_decay**self.steps) / (1 - MEAN_DECAY**self.steps)
        self.parameter.addcdiv_(self.mean * self.rates, self.square.sqrt().add_(1e-8), value=-size)
