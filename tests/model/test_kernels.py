import pytest
import torch

from fateflow.model.kernels import log_, product, sparse_products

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


def test_sparse_products_are_the_dense_ones_also_with_empty_rows():
    generator = torch.Generator().manual_seed(0)
    left, rights = torch.randn(30, 50, generator=generator), torch.rand(2, 50, 7, generator=generator)
    left[left.abs() < 1], left[[0, 11, -1]] = 0, 0

    torch.testing.assert_close(torch.stack(sparse_products(left, rights)), left @ rights)


def test_a_logarithm_is_taken_in_place_in_any_layout_and_never_warns(recwarn):
    values = torch.tensor([[0.0, 1.0, -1.0], [1e-30, 2.5, 1e30]])
    own = values.clone()

    assert log_(own.T).data_ptr() == own.data_ptr()

    torch.testing.assert_close(own, values.double().log().float(), equal_nan=True)
    assert not recwarn
