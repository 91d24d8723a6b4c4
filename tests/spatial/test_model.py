"""The numerics, against cell2location itself and against planted truth."""

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine
from scipy import sparse

from fateflow.core.checkpoint import Checkpoint
from fateflow.errors import DivergedError
from fateflow.io.checkpoint import CheckpointFile
from fateflow.settings.spatial import SpatialSettings
from fateflow.simulate.slide import draw_spots
from fateflow.tissue import likelihood, model, train
from fateflow.tissue.adequacy import POOR_BELOW, explained_share
from fateflow.tissue.guide import LogNormals, describe
from fateflow.tissue.model import BlockModel, Tissue
from fateflow.tissue.optimiser import Adam
from fateflow.tissue.times import time_maps

CPU = torch.device("cpu")


def draw_tissue(spots, seed=0, genes=60, modules=4):
    """Two slides, and the true abundance."""
    rng = np.random.default_rng(seed)
    signatures, abundance = rng.gamma(0.5, 10, (modules, genes)), 30 * rng.dirichlet([0.4] * modules, spots)
    counts = sparse.csr_matrix(draw_spots(abundance, signatures, rng))
    return Tissue(counts, (np.arange(spots) >= spots // 3).astype(int), signatures, 30, 20), abundance


def trained(tissue, checkpoint=None, progress=lambda *_: None, **options):
    return train.train(
        tissue, SpatialSettings(**options), CPU, CheckpointFile(checkpoint) if checkpoint else Checkpoint(), progress
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_density_and_its_gradients_are_those_of_cell2location(seed, monkeypatch):
    monkeypatch.setitem(likelihood.VALUES_PER_CHUNK, "cpu", 400)
    monkeypatch.setattr(model, "LEAST_COUNT_VARIANCE", 0)
    tissue, _ = draw_tissue(30, seed)
    ours, generator = BlockModel(tissue, np.arange(30), CPU), torch.Generator().manual_seed(seed)
    shared, own = ours.prior_means()
    sites = {
        name: (value * (0.5 + torch.rand(value.shape, generator=generator))).requires_grad_()
        for name, value in (shared | own).items()
    }
    theirs = poutine.trace(poutine.condition(tissue.priors(30), sites))
    expected = theirs.get_trace(torch.tensor(tissue.counts.toarray()).float(), *ours.arguments[1:]).log_prob_sum()
    found = ours.log_joint(sites)
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    for own_slope, slope in zip(*(torch.autograd.grad(x, [*sites.values()]) for x in (found, expected)), strict=True):
        torch.testing.assert_close(own_slope, slope, rtol=1e-3, atol=1e-4 * slope.abs().max().item())


def test_adam_takes_the_steps_of_torchs():
    ours, theirs = torch.linspace(-2, 3, 7), torch.linspace(-2, 3, 7).requires_grad_()
    adam, reference = Adam(ours, 0.2), torch.optim.Adam([theirs], 0.1)
    for _ in range(30):
        adam.step(ours**3 - 1, 0.5)
        theirs.grad = theirs.detach() ** 3 - 1
        reference.step()
    torch.testing.assert_close(ours, theirs.detach(), atol=1e-4, rtol=0)


def test_the_summaries_are_those_of_draws():
    normals = LogNormals({"w": torch.tensor([0.01, 1.0, 25.0]).expand(40_000, 3)})
    normals.parameters.data[1] = -0.5
    draws = normals.draw(torch.Generator().manual_seed(0))[0]["w"].detach().numpy()
    found = describe(*normals.loc_and_scale(normals.parameters.detach(), "w")[:, 0])
    expected = draws.mean(0), draws.std(0), *np.quantile(draws, [0.05, 0.95], axis=0)
    np.testing.assert_allclose([found[name] for name in ("mean", "sd", "q05", "q95")], expected, rtol=0.06)


@pytest.mark.parametrize("seed", range(20))
def test_blocks_are_bounded_and_the_first_holds_every_slide(seed):
    rng = np.random.default_rng(seed)
    slide, most = np.repeat(np.arange(4), [1, *rng.integers(1, 900, 3)]), rng.integers(100, 1000)
    blocks = train.split_spots(slide, most, rng)
    assert sorted(np.concatenate(blocks)) == list(range(len(slide)))
    assert max(map(len, blocks)) <= most
    assert set(slide[blocks[0]]) == {0, 1, 2, 3}


@pytest.mark.slow
def test_a_later_block_is_mapped_as_well_as_the_first_and_on_its_scale():
    tissue, truth = draw_tissue(400)
    result = trained(tissue, block_spots=200)
    mean = describe(*result.abundance)["mean"]
    first, later = train.split_spots(tissue.slide, 200, np.random.default_rng(0))
    assert result.settled
    assert all(np.corrcoef(mean[block].ravel(), truth[block].ravel())[0, 1] > 0.95 for block in (first, later))
    assert mean[later].mean() == pytest.approx(mean[first].mean(), rel=0.1)


@pytest.mark.parametrize("rounds", [1, 4, 5], ids=["first block", "between blocks", "later block"])
def test_an_interrupted_training_goes_on_to_the_same_numbers(rounds, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "ROUND_STEPS", 5)
    monkeypatch.setattr(train, "COOLING", [np.full(5, 0.5)] * 2)
    tissue, seen = draw_tissue(130)[0], []
    settings = SpatialSettings(block_spots=100).model_copy(update={"map_steps": 20})

    def run(path, progress):
        return train.train(tissue, settings, CPU, CheckpointFile(path) if path else Checkpoint(), progress)

    def interrupt(done, _total):
        if done == 5 * rounds:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "state", interrupt)
    resumed = run(tmp_path / "state", lambda done, _total: seen.append(done))
    assert seen == list(range(5 * rounds + 5, 45, 5))
    assert not resumed.settled
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:1000])  # A damaged one starts afresh.
    np.testing.assert_array_equal(resumed.abundance, run(tmp_path / "state", lambda *_: None).abundance)


def test_divergence_is_retried_with_gentler_steps_and_then_refused(monkeypatch):
    monkeypatch.setattr(train, "LEARNING_RATES", (1e4, 0.02))
    assert np.isfinite(trained(draw_tissue(20)[0], map_steps=200).abundance).all()
    monkeypatch.setattr(train, "LEARNING_RATES", (1e4,))
    with pytest.raises(DivergedError):
        trained(draw_tissue(20)[0], map_steps=200)


@pytest.mark.parametrize("seed", range(5))
def test_only_a_slides_own_signatures_explain_it(seed):
    rng, (tissue, abundance) = np.random.default_rng(seed), draw_tissue(300, seed, genes=200)
    flat = sparse.csr_matrix(draw_spots(np.full((300, 4), 7.5), tissue.signatures, rng))
    foreign = rng.permuted(tissue.signatures, axis=0)  # The same genes at the same levels, in other programs
    assert explained_share(tissue.counts, tissue.signatures, abundance.mean(0), rng) > 0.85
    assert explained_share(tissue.counts, foreign, abundance.mean(0), rng) < POOR_BELOW
    assert explained_share(flat, tissue.signatures, abundance.mean(0), rng) < POOR_BELOW


def test_times_are_averaged_only_within_a_family():
    modules = pd.DataFrame({"follows": [-1, 0, -1, -1, 3, 4, 3], "time": [1, 3, 50, 2, 99, 6, 10.0]}, list("abcdefg"))
    abundance = pd.DataFrame([[1, 3, 4, 1, 0, 1], [0, 0, 0, 0, 0, 0.0]], columns=list("abcdfg"))
    largest, other = time_maps(modules, abundance)
    assert (largest.key, largest.modules, other.key) == ("time", ["d", "f", "g"], "time_from_a")
    np.testing.assert_allclose([largest.time, largest.share], [[6, 6], [0.2, 0]])
    np.testing.assert_allclose([other.time[0], other.share[0]], [2.5, 0.4])
