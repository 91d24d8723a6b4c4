"""The posterior as trainable tensors, and the loss that trains it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import pyro
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from fateflow.model.blocks import Deck
from fateflow.model.coordinates import cell_sites, shared_sites
from fateflow.model.model import VelocityModel
from fateflow.model.posterior import Posterior

NORMAL_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)  # At unit scale.


class Estimate(NamedTuple):
    loss: Tensor  # Minus the ELBO of all cells.
    shared_gradient: Tensor
    block_gradient: Tensor


class Guide:
    """Each tensor stacks (loc, log scale) on its first axis: one for the shared sites, and one for the dealt cells."""

    def __init__(self, start: Posterior, deck: Deck) -> None:
        device = deck.cells.device
        self.deck, self.batch, self.tree = deck, start.batch, start.tree
        self.shapes = {name: loc.shape for name, loc in start.loc.items()}
        self.shared = torch.stack([self.pack(start.loc), self.pack(start.scale).log()]).to(device).requires_grad_()
        self.cells = torch.stack([start.cell_loc, start.cell_scale.log()]).to(device)[:, :, deck.cells]
        self.lineage = start.lineage.to(device)[deck.cells]
        self.block_views = [self.cells[:, :, block.span].requires_grad_() for block in deck.blocks]

    def pack(self, sites: dict[str, Tensor]) -> Tensor:
        return torch.cat([sites[name].flatten() for name in self.shapes])

    def unpack(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split([shape.numel() for shape in self.shapes.values()])
        return {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}

    def begin(self, model: VelocityModel, index: int, generator: torch.Generator | None) -> Callable[[], Estimate]:
        """Make one draw, and start the other threads on the block `index`. What it returns finishes the estimate."""
        block = self.deck.blocks[index]
        lineage, weight = self.lineage[block.span], model.cells / len(block)
        shared, shared_entropy = _draw(self.shared, generator)
        cells, cell_entropy = _draw(self.block_views[index], generator)
        sites, shared_jacobian = shared_sites(self.unpack(shared))
        own_sites, cell_jacobian = cell_sites(cells, block.batch, lineage, sites, model.likelihood.tree)
        # The counts come first, so that other threads have them to work on while this one does the priors.
        counts = model.count_likelihood(sites | own_sites, block, lineage)
        with pyro.validation_enabled(False), LogJoint(sites | own_sites) as prior:
            model.prior(block)
        by_block = counts.term + cell_entropy + cell_jacobian
        loss = -(prior.total() + shared_entropy + shared_jacobian + weight * by_block)

        def finish() -> Estimate:
            gradients = torch.autograd.grad(loss, [self.shared, self.block_views[index]])
            return Estimate(loss.detach() - weight * counts.rest(), *gradients)

        return finish

    @torch.no_grad()
    def posterior(self) -> Posterior:
        """A copy on the CPU, with the cells in the order of the input."""
        shared, order = self.shared.cpu().clone(), self.deck.cells.argsort()
        cells, lineage = self.cells[:, :, order].cpu(), self.lineage[order].cpu()
        loc, scale = self.unpack(shared[0]), self.unpack(shared[1].exp())
        return Posterior(loc, scale, cells[0], cells[1].exp(), self.batch, lineage, self.tree)


class LogJoint(Messenger):
    """Runs a Pyro model at given values and sums its log density, at a fraction of the cost of building traces."""

    def __init__(self, values: dict[str, Tensor]) -> None:
        super().__init__()
        self.values = values
        self.terms: list[Tensor] = []

    def _pyro_sample(self, msg: Any) -> None:
        if not msg["is_observed"]:
            msg["value"] = self.values[msg["name"]]
        term = msg["fn"].log_prob(msg["value"])
        self.terms.append(term if msg["scale"] == 1 else term * msg["scale"])

    def total(self) -> Tensor:
        return torch.stack(self.terms).sum()


def _draw(normal: Tensor, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
    loc, log_scale = normal
    noise = torch.randn(loc.shape, generator=generator, device=loc.device)
    return torch.addcmul(loc, log_scale.exp(), noise), log_scale.sum() + NORMAL_ENTROPY * loc.numel()
