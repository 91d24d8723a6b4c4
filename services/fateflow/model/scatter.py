"""How far real cells lie from the tree. One that lies far off it cannot be placed more finely than that along it.

The likelihood takes a cell's genes to scatter on their own. A cell between two branches is off in hundreds of them at
once, and would be given to the nearer branch with certainty.
"""

import torch
from torch import Tensor

from fateflow.model.kernels import product

AXES = 6  # The widest of the tree. Scatter along any other moves no cell to another place.
NOISE_ALLOWED = 2.0  # Times the squared distance that counting noise gives.


def scatter_of(counts: Tensor, own: Tensor, odds: Tensor, theta: Tensor) -> Tensor:
    """(cells,) at least 1: the variance of each cell around the tree, in units of its counting noise.

    `own` (cells, genes * 2) are each cell's odds at its best place, and are overwritten. `odds` (genes * 2, places)
    are those of some places all over the tree. The distance is a score statistic (Rao 1948), on the tree's axes.
    """
    contrasts = odds.log()
    contrasts -= contrasts.mean(1, keepdim=True)
    information = theta * (odds / (1 + odds)).mean(1)
    turn = torch.linalg.eigh(product(contrasts.T * information, contrasts))[1][:, -AXES:]
    axes = torch.cat([contrasts @ turn, torch.ones_like(theta)[:, None]], dim=1)  # The last is detection.

    damping = (own + 1).reciprocal_()
    weights = own.mul_(damping).mul_(theta)
    score = (damping.mul_(counts).sub_(weights) @ axes).double()
    curvature = (
        product(weights, (axes[:, :, None] * axes[:, None]).flatten(1)).unflatten(1, (-1, axes.shape[1])).double()
    )
    curvature.diagonal(dim1=1, dim2=2).add_(1e-3)
    distance = (score * torch.linalg.solve_ex(curvature, score)[0]).sum(1)
    return (distance - NOISE_ALLOWED * AXES).clamp_min(1).float()
