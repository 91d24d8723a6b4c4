"""The operations that take most of a fit's time. torch's own go to MKL, which is 2 to 4 times slower on AMD's CPUs."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

# Multiplications. oneDNN compiles a kernel for each new shape, which a smaller product never repays.
LEAST_WORK = 2**20
# exp(-40) is as good as zero, and keeps products out of the subnormal floats, on which a CPU is a hundred times slower.
LONGEST_DECAY = 40.0


def product(left: Tensor, right: Tensor) -> Tensor:
    """(..., k) @ (k, n)"""
    suits = left.is_cpu and left.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    if not suits or left.numel() * right.shape[1] < LEAST_WORK:
        return left @ right
    torch.get_num_threads()  # Gives a new thread torch's limit, which oneDNN would otherwise not know.
    weight = right.T if right.is_contiguous() else right.T.contiguous()
    return torch.ops.mkldnn._linear_pointwise(left, weight, None, "none", [], "")


def sparse_products(left: Tensor, rights: Tensor) -> list[Tensor]:
    """(n, k) @ each (k, m) of `rights`, at a cost that follows the values of `left` that are not 0."""
    row, column = left.nonzero().T.contiguous()
    starts, values = torch.searchsorted(row, torch.arange(len(left))), left[row, column]
    return [embedding_bag(column, right, starts, mode="sum", per_sample_weights=values) for right in rights]


def log_(values: Tensor) -> Tensor:
    """In place."""
    if not values.is_cpu:
        return values.log_()
    with np.errstate(all="ignore"):
        np.log(values.numpy(), out=values.numpy())
    return values


def decayed(amount: Tensor) -> Tensor:
    """exp(-amount), but no less than exp(-LONGEST_DECAY)."""
    return amount.clamp_max(LONGEST_DECAY).mul_(-math.log2(math.e)).exp2_()
