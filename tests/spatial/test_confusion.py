"""Which modules a slide cannot tell apart."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from fateflow.tissue.confusion import confused_groups, pair_table, split_sds

NAMES = pd.Index(["a", "like a", "b", "absent", "also absent"])


def slide(depth, seed, together=False):
    """The second module is the first within 10% a gene, and the last two are nowhere."""
    rng = np.random.default_rng(seed)
    signatures = rng.gamma(0.5, 1, (5, 100))
    signatures[1] = signatures[0] * rng.lognormal(0, 0.1, 100)
    signatures /= signatures.sum(1, keepdims=True)
    abundance = np.column_stack([rng.dirichlet([1, 1, 1], 400), 1e-4 * rng.random((400, 2))])
    if together:
        abundance[:, 2] = abundance[:, 0] / 2
    sensitivity = rng.lognormal(-0.1, 0.5, 100)
    counts = sparse.csr_matrix(rng.poisson(depth * abundance @ (signatures * sensitivity)))
    return pair_table(split_sds(counts, signatures, abundance, rng), pd.DataFrame(abundance, columns=NAMES))


@pytest.mark.parametrize("seed", range(3))
def test_like_modules_are_confused_until_the_slide_is_deep_enough(seed):
    assert confused_groups(slide(1000, seed), NAMES) == [["a", "like a"]]
    assert confused_groups(slide(100_000, seed), NAMES) == []


def test_unlike_modules_are_confused_where_they_always_lie_together():
    pairs = slide(100_000, 0, together=True)
    assert confused_groups(pairs, NAMES) == [["a", "b"]]
    assert pairs["share_sd"].iloc[0] < 0.05


@pytest.mark.parametrize("shape", [3, 1000])
def test_the_sd_is_that_of_estimates_from_single_spots(shape):
    rng = np.random.default_rng(0)
    signatures = rng.gamma(2, 1, 150) * rng.lognormal(0, 0.4, (2, 150))
    signatures *= 900 / signatures.sum(1, keepdims=True)
    counts = rng.poisson(signatures.mean(0) * rng.gamma(shape, 1 / shape, (300, 150)))
    shares = np.linspace(0.15, 0.85, 71)
    means = np.column_stack([shares, 1 - shares]) @ signatures
    likeliest = stats.nbinom.logpmf(counts[:, None], shape, shape / (shape + means)).sum(2).argmax(1)
    found = split_sds(sparse.csr_matrix(counts), signatures, np.full((300, 2), 0.5), rng)
    assert found[0, 1] == pytest.approx(shares[likeliest].std(), rel=0.15)
