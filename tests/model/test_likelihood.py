import dataclasses

import numpy as np
import pytest
import torch
from scipy import sparse, stats

from fateflow.core.compact import CompactRows
from fateflow.core.counts import Counts
from fateflow.model.blocks import deal
from fateflow.model.kinetics.exact import Kinetics
from fateflow.model.kinetics.table import Grid, interpolate, plain_table
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.likelihood import Likelihood, training_grid
from fateflow.model.sites import Measurement


def one_block(counts, device="cpu"):
    return deal(counts, counts.cells, np.random.default_rng(0), torch.device(device)).blocks[0]


def whole(pending):
    return pending.term + pending.rest()


def evaluate(training, *, fused, threads=1, dtype=torch.float32, device="cpu"):
    """The value and every gradient, at one draw with dispersions from 0.01 to 10^6 and some cells off the grid."""
    start, draw = training.start, next(training.start.draws())
    theta = torch.logspace(-2, 6, 2 * training.counts.genes).view(2, -1)
    time = draw.time + torch.tensor([-100, 100] + [0] * (training.counts.cells - 2))
    parts = [*vars(draw.kinetics).values(), *draw.measurement[:2], theta, time, draw.sites["cell_detection"]]
    parts = [part.to(device, dtype).requires_grad_() for part in parts]
    block = one_block(training.counts, device)
    likelihood = Likelihood(ModuleTree(start.tree.parents, device), training_grid(start), fused, threads)
    lineage = start.lineage.to(device)
    value = whole(
        likelihood.begin(Kinetics(*parts[:7]), Measurement(*parts[7:10]), parts[10], lineage, parts[11], block)
    )
    # By the logarithm, as training takes them, so that all elements are on one scale.
    gradients = [(g * p).detach().cpu().double() for g, p in zip(torch.autograd.grad(value, parts), parts, strict=True)]
    return value.item(), gradients, [part.detach() for part in parts]


def assert_agree(actual, expected):
    assert actual[0] == pytest.approx(expected[0], rel=1e-5)
    for ours, theirs in zip(actual[1], expected[1], strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=3e-4 * float(theirs.abs().max()))


def test_the_plain_form_is_scipys_negative_binomial(training_of):
    training = training_of()
    value, _, parts = evaluate(training, fused=False, dtype=torch.float64)
    (gene_detection, ambient, theta, time, detection), start = parts[7:], training.start
    grid = training_grid(start)
    molecules = interpolate(plain_table(Kinetics(*parts[:7]), start.tree.paths, grid), grid, time, start.lineage)
    expected = 0
    for j, layer in enumerate((training.counts.unspliced, training.counts.spliced)):
        mean = detection[:, None] * gene_detection[j] * (molecules[j] + ambient[start.batch, j])
        expected += stats.nbinom.logpmf(layer[:].toarray(), theta[j], theta[j] / (theta[j] + mean)).sum()
    assert value == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("fused", [True, False])
def test_check_value(fused):
    three = CompactRows([sparse.csr_matrix([[3]])], 1)
    block = one_block(Counts(three, three, np.zeros(1, int), np.ones((1, 2, 1))))
    one = torch.ones(1)
    silent = Kinetics(torch.zeros(1, 1), one, one, one, 2 * one, one, one)
    measurement = Measurement(torch.ones(2, 1), torch.full((1, 2, 1), 2.5), torch.full((2, 1), 4.0))
    value = Likelihood(ModuleTree.chain(1), Grid(1, 3), fused).begin(
        silent, measurement, one, torch.zeros(1).long(), one, block
    )
    assert float(whole(value)) / 2 == pytest.approx(-1.812833325, rel=1e-6)


@pytest.mark.parametrize(
    ("genes", "depth"), [(7, 1), (530, 1), (40, 0.02), (20, 3000)], ids=["few", "three-runs", "thin", "deep"]
)
def test_the_fused_pass_matches_the_plain_form_in_value_and_gradient(training_of, genes, depth):
    training = training_of(genes=genes, depth=depth)
    assert_agree(evaluate(training, fused=True), evaluate(training, fused=False, dtype=torch.float64))


def test_threads_do_not_change_a_single_bit(training_of):
    training = training_of(genes=1100)
    one, three = (evaluate(training, fused=True, threads=threads) for threads in (1, 3))
    assert one[0] == three[0]
    assert all(map(torch.equal, one[1], three[1]))


def test_a_count_beyond_16_bits_is_kept(training_of):
    counts = training_of().counts
    large = counts.spliced[:] * 40_000
    block = one_block(dataclasses.replace(counts, spliced=CompactRows([large], counts.genes)))
    np.testing.assert_array_equal(block.counts[:, 1], large.toarray())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_matches_the_cpu(training_of):
    training = training_of()
    assert_agree(evaluate(training, fused=False, device="cuda"), evaluate(training, fused=True))
