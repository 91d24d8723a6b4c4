import pytest
import torch

from fateflow.model.products import product

LAYOUTS = {
    "rows": lambda values: values,
    "columns": lambda values: values.mT.contiguous().mT,
    "strided": lambda values: values.repeat_interleave(2, -1)[..., ::2],
}


@pytest.mark.parametrize("left_layout", LAYOUTS)
@pytest.mark.parametrize("right_layout", LAYOUTS)
@pytest.mark.parametrize("rows", [(0,), (3,), (301,), (40, 7)])
def test_a_product_has_single_precision_whatever_its_size_and_layout(rows, left_layout, right_layout):
    generator = torch.Generator().manual_seed(0)
    left, right = torch.rand(*rows, 200, generator=generator), torch.rand(200, 37, generator=generator)

    found = product(LAYOUTS[left_layout](left), LAYOUTS[right_layout](right))

    torch.testing.assert_close(found, (left.double() @ right.double()).float(), rtol=2e-6, atol=0)
