"""Each cell's own share of introns, which scales all its unspliced counts.

Cells keep more or less of their cytoplasm, and cell types differ in the size of their nuclei. Without this factor the
tree would wind to and fro to explain that share, and cells at rest would seem as fast as any.
"""

import torch
from torch import Tensor

# The factor is Gamma(shape, shape), and the shape is learned. At first the factor has about the sd of real cells.
FIRST_SHAPE, SHAPES = 25.0, (2.0, 1e6)


def best_introns(seen: Tensor, size: Tensor, shape: Tensor) -> Tensor:
    """The factor's mode, whatever the detection. The counts `seen` and the expected `size` are (2, ...)."""
    resistance = shape * size.sum(0) / size[1]  # The spliced counts, which tell the detection, are noisy too.
    return (seen[0] + resistance) / (seen[1] * size[0] / size[1] + resistance)


def log_prior_of(introns: Tensor, shape: Tensor | float) -> Tensor:
    """But for a constant."""
    return shape * (introns.log() - (introns - 1))


def spread_terms(seen: Tensor, size: Tensor, shape: Tensor) -> Tensor:
    """(3,) sums over the (2, cells): the two that `learned_shape` takes, and the log of the factors' Occam terms.

    The cells are in the order of their places, and only the differences between neighbours count. What a whole place
    misses may be lag that is yet to be fitted, which the factor would then keep for itself.
    """
    expected = seen[1] * size[0] / size[1] + 0.5
    noise = 1 / expected + 1 / (seen[1] + 0.5)
    of_pair = (noise[1:] + noise[:-1]) / 2
    excess, weight = ((seen[0] + 0.5) / expected).log().diff().square() / 2 - of_pair, (of_pair + 1 / shape) ** -2
    terms = weight * excess, weight, -(1 / (noise * shape)).log1p() / 2
    return torch.stack([each.sum(dtype=torch.float64) for each in terms])


def learned_shape(terms: Tensor) -> Tensor:
    """Its logarithm, by a step of Fisher scoring on the factor's variance."""
    variance = terms[0] / terms[1].clamp_min(1e-9)
    # Rounding must not leave the prior's range.
    return -variance.clamp(1.01 / SHAPES[1], 0.99 / SHAPES[0]).log().float()
