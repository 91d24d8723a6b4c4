"""The large matrix products, which are two fifths of a fit's time."""

import torch
from torch import Tensor

LEAST_WORK = (
    2**20
)  # Multiplications. oneDNN compiles a kernel for each new shape, which a smaller product never repays.


def product(left: Tensor, right: Tensor) -> Tensor:
    """(..., k) @ (k, n). torch's own goes to MKL, which leaves half of the vector width of AMD's CPUs unused."""
    suits = left.is_cpu and left.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    if not suits or left.numel() * right.shape[1] < LEAST_WORK:
        return left @ right
    torch.get_num_threads()  # Gives a new thread torch's limit, which oneDNN would otherwise not know.
    weight = right.T if right.is_contiguous() else right.T.contiguous()
    return torch.ops.mkldnn._linear_pointwise(left, weight, None, "none", [], "")
