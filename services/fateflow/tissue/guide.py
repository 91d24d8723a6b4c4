"""cell2location's variational posterior: each element of each site is a log-normal of its own."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.stats import norm
from torch import Tensor
from torch.nn.functional import softplus

FIRST_SCALE = 0.1  # As in Pyro's AutoNormal.
LOG_FLOOR = -45.0  # A site that the data do not need sinks without end. This keeps its square a float32.


class LogNormals:
    """Several sites in one (2, elements) tensor of parameters: the loc, and what softplus makes the scale of."""

    def __init__(self, sites: Mapping[str, Tensor]) -> None:
        self.shapes = {name: value.shape for name, value in sites.items()}
        loc = torch.cat([value.flatten() for value in sites.values()]).log()
        self.parameters = torch.stack([loc, torch.full_like(loc, FIRST_SCALE).expm1().log()]).requires_grad_()

    def draw(self, generator: torch.Generator) -> tuple[dict[str, Tensor], Tensor]:
        """The sites, and an estimate of their entropy up to a constant."""
        loc, scale = self.parameters[0], softplus(self.parameters[1])
        logs = torch.addcmul(loc, scale, torch.randn(loc.shape, generator=generator, device=loc.device))
        return self._by_site(logs.clamp_min(LOG_FLOOR).exp()), (scale.log() + logs).sum()

    def loc_and_scale(self, parameters: Tensor, site: str) -> np.ndarray:
        """(2, the site's shape) at some value of the parameters."""
        loc, raw_scale = (self._by_site(row)[site] for row in parameters)
        return torch.stack([loc, softplus(raw_scale)]).cpu().numpy()

    def _by_site(self, flat: Tensor) -> dict[str, Tensor]:
        sizes = [shape.numel() for shape in self.shapes.values()]
        return {name: part.view(self.shapes[name]) for name, part in zip(self.shapes, flat.split(sizes), strict=True)}


def describe(loc: np.ndarray, scale: np.ndarray) -> dict[str, np.ndarray]:
    """The mean, sd and 90% interval of log-normals."""
    loc, scale = loc.astype(float), scale.astype(float)
    mean, reach = np.exp(loc + scale**2 / 2), norm.ppf(0.95) * scale
    return {
        "mean": mean,
        "sd": mean * np.sqrt(np.expm1(scale**2)),
        "q05": np.exp(loc - reach),
        "q95": np.exp(loc + reach),
    }
