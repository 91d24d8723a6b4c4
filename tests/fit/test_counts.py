import numpy as np
import pytest
from scipy import sparse

from fateflow.core.compact import CompactRows
from fateflow.core.counts import Counts, chunks, group_sums


@pytest.mark.parametrize("seed", range(6))
def test_compact_rows_are_the_rows_that_went_in(seed):
    rng = np.random.default_rng(seed)
    columns, largest = rng.choice([3, 256, 70_000]), [1, 255, 256, 65_536, 2**31 - 1, 7][seed]
    matrix = sparse.random(50, columns, min(0.3, 20 / columns), "csr", rng=rng).ceil().astype(np.int32).tolil()
    matrix[0], matrix[40, columns - 1] = 0, largest
    matrix = matrix.tocsr()
    compact = CompactRows((matrix[cells] for cells in chunks(50, 16)), columns)
    assert compact.max() == largest
    for rows in (slice(None), slice(7, 7), slice(30, 99), rng.integers(50, size=20)):
        assert compact[rows].shape == matrix[rows].shape
        assert not (compact[rows] != matrix[rows]).nnz


def test_sums_over_many_chunks_do_not_overflow_a_narrow_type():
    rng = np.random.default_rng(0)
    dense, group = rng.integers(200, 256, (2, 5000, 4)), rng.integers(3, size=5000)
    layers = (CompactRows([sparse.csr_matrix(layer)], 4) for layer in dense)
    counts = Counts(*layers, np.zeros(5000, int), np.ones((1, 2, 4))).of_genes(np.array([0, 2, 3]))
    dense = dense[:, :, [0, 2, 3]]
    np.testing.assert_array_equal(counts.layer_totals, dense.sum(2))
    np.testing.assert_array_equal(counts.both_layers(slice(None)).toarray(), dense.sum(0))
    np.testing.assert_array_equal(group_sums(counts.spliced, group, 4), [dense[1, group == g].sum(0) for g in range(4)])
