"""cell2location's negative binomial, a few spots at a time, so that no spots x genes array is ever kept.

With t = mean / theta, a count x has the log probability

    lgamma(x + theta) - lgamma(theta) - lgamma(x + 1) + x log t - (x + theta) log(1 + t)

The log-gammas, which are most of the cost, are taken once for each distinct count of a gene, not for each spot.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

VALUES_PER_CHUNK = {"cpu": 2**16, "cuda": 2**24}  # On a CPU, what stays in one core's cache.


class Chunk(NamedTuple):
    spots: slice
    places: Tensor  # Of the counts above zero, in the flattened (spots, genes) array.
    values: Tensor


class SlideCounts:
    """The (spots, genes) counts of one slide."""

    def __init__(self, counts: sparse.csr_matrix, device: torch.device) -> None:
        spots, genes = counts.shape
        threads = torch.get_num_threads() if device.type == "cpu" else 1
        size = max(1, VALUES_PER_CHUNK[device.type] * threads // genes)
        self.chunks = []
        for start in range(0, spots, size):
            part = counts[start : start + size].tocoo()
            places = torch.as_tensor(part.row.astype(np.int64) * genes + part.col, device=device)
            values = torch.as_tensor(part.data, dtype=torch.float32, device=device)
            self.chunks.append(Chunk(slice(start, start + size), places, values))
        pairs, repeats = np.unique(counts.data.astype(np.int64) * genes + counts.indices, return_counts=True)
        self.value, self.gene, self.repeats = (
            torch.as_tensor(part, device=device) for part in (*np.divmod(pairs, genes), repeats)
        )
        self.log_factorials = self.repeats.double() @ (self.value.double() + 1).lgamma()

    def log_probability(self, loadings: Tensor, profiles: Tensor, theta: Tensor) -> Tensor:
        """Of all counts, at the mean `loadings` (spots, K) @ `profiles` (K, genes), with `theta` (genes,)."""
        wide = theta.double().index_select(0, self.gene)  # The difference cancels at large theta.
        normaliser = self.repeats.double() @ ((wide + self.value).lgamma() - wide.lgamma()) - self.log_factorials
        return normaliser + _OddsTerms.apply(loadings, profiles / theta, theta, self.chunks)


class _OddsTerms(torch.autograd.Function):
    """The terms in t. Their gradients are summed in the same pass, so autograd keeps nothing of a chunk."""

    @staticmethod
    def forward(context: Any, loadings: Tensor, profiles: Tensor, theta: Tensor, chunks: Sequence[Chunk]) -> Tensor:
        gradients = by_loadings, by_profiles, by_theta = [torch.zeros_like(x) for x in (loadings, profiles, theta)]
        total = theta.new_zeros((), dtype=torch.float64)
        for spots, places, values in chunks:
            odds = (loadings[spots] @ profiles).clamp_min_(1e-25)
            counts = torch.zeros_like(odds).put_(places, values.to(odds.dtype))
            softened = odds.log1p()
            by_theta -= softened.sum(0)
            total += counts.flatten() @ odds.log().sub_(softened).flatten()
            slope = counts.addcmul_(odds, theta, value=-1).div_(odds.addcmul_(odds, odds))
            by_loadings[spots] = slope @ profiles.T
            by_profiles.addmm_(loadings[spots].T, slope)
        context.gradients = gradients
        return total + by_theta.double() @ theta.double()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(outer.to(gradient.dtype) * gradient for gradient in context.gradients), None
