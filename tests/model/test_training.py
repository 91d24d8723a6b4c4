import dataclasses

import numpy as np
import pytest
import torch

from fateflow.core.checkpoint import Checkpoint
from fateflow.core.optimiser import MEAN_DECAY, SQUARE_DECAY, Adam
from fateflow.errors import DivergedError
from fateflow.io.checkpoint import CheckpointFile
from fateflow.model import summaries as summaries_module
from fateflow.model import train as training_module
from fateflow.model.blocks import deal
from fateflow.model.kinetics.exact import gene_states
from fateflow.model.search import move_cells_to_best_times
from fateflow.model.summaries import Summaries
from fateflow.model.train import Trainer, train


def quietly(*_):
    pass


def test_adam_is_torchs():
    ours, theirs = torch.ones(3), torch.ones(3, requires_grad=True)
    own, reference = Adam(ours, torch.ones(3)), torch.optim.Adam([theirs], 0.1, (MEAN_DECAY, SQUARE_DECAY))
    for gradient in torch.randn(20, 3, generator=torch.Generator().manual_seed(0)):
        theirs.grad = gradient
        reference.step()
        own.step(gradient, 0.1)
    torch.testing.assert_close(ours, theirs.detach())


def test_a_diverging_loss_is_retried_with_gentler_steps(training_of, monkeypatch):
    monkeypatch.setattr(training_module, "LEARNING_RATES", (300, 0.05))
    trained = train(training_of(), 0, quietly, Checkpoint())
    assert trained.learning_rate == 0.05
    assert trained.posterior.is_finite()
    assert trained.loss[-10:].mean() < trained.loss[:10].mean()


def test_a_loss_that_keeps_diverging_is_a_clear_failure(training_of, monkeypatch):
    monkeypatch.setattr(training_module, "LEARNING_RATES", (300, 100))
    with pytest.raises(DivergedError, match="diverged 2 times"):
        train(training_of(), 0, quietly, Checkpoint())


def test_training_in_blocks_keeps_each_cell_in_its_place(training_of, monkeypatch):
    monkeypatch.setattr(training_module, "BLOCK_CELLS", (30, 30))
    training = training_of(genes=100)
    depth = np.log(training.counts.layer_totals.sum(0))
    detection = train(training, 0, quietly, Checkpoint()).posterior.centre().sites["cell_detection"]
    assert np.corrcoef(depth, detection.log())[0, 1] > 0.7


def test_the_search_brings_displaced_cells_home(training_of):
    training = dataclasses.replace(training_of(cells=300, genes=150), max_steps=200)
    trainer = Trainer(training, deal(training.counts, 1000, np.random.default_rng(0), training.device), 0, 0.05)
    while not trainer.is_done:
        trainer.round()
    home = trainer.result().posterior
    trainer.guide.cells[0, 0, :40] = home.cell_loc[0, 40:80]
    trainer.guide.lineage[:40] = home.lineage[40:80]
    before = (trainer.guide.posterior().cell_loc[0] - home.cell_loc[0]).abs()
    move_cells_to_best_times(trainer.model, trainer.guide)
    after = (trainer.guide.posterior().cell_loc[0] - home.cell_loc[0]).abs()
    assert (before > 0.5).sum() > 20
    assert (after > 0.5).sum() < (before > 0.5).sum() / 5


class PreemptedError(Exception):
    pass


@pytest.mark.parametrize("rates", [(0.05,), (300, 0.05)], ids=["steady", "after-a-divergence"])
def test_a_training_that_is_stopped_after_every_round_ends_with_the_same_numbers(
    training_of, monkeypatch, tmp_path, rates
):
    monkeypatch.setattr(training_module, "BLOCK_CELLS", (30, 30))
    monkeypatch.setattr(training_module, "ROUND_STEPS", 15)
    monkeypatch.setattr(training_module, "LEARNING_RATES", rates)
    training, stops = dataclasses.replace(training_of(), max_steps=105), []

    def preempt(done, _):
        stops.append(done)
        raise PreemptedError

    for _ in range(7):
        with pytest.raises(PreemptedError):
            train(training, 1, preempt, CheckpointFile(tmp_path / "job").section("seed 1"))
    assert stops == list(range(15, 106, 15))
    assert not CheckpointFile(tmp_path / "job").section("seed 2").load()
    resumed, unbroken = (
        train(training, 1, quietly, kept) for kept in (CheckpointFile(tmp_path / "job").section("seed 1"), Checkpoint())
    )
    np.testing.assert_array_equal(resumed.loss, unbroken.loss)
    for name, site in unbroken.posterior.centre().sites.items():
        assert torch.equal(resumed.posterior.centre().sites[name], site), name


def test_threads_change_no_number_of_a_training(training_of, monkeypatch):
    monkeypatch.setattr(training_module, "BLOCK_CELLS", (30, 30))
    one, three = (
        train(dataclasses.replace(training_of(genes=600), threads=threads), 0, quietly, Checkpoint())
        for threads in (1, 3)
    )
    np.testing.assert_array_equal(one.loss, three.loss)
    assert torch.equal(one.posterior.cell_loc, three.posterior.cell_loc)


def test_a_step_on_another_device_reads_nothing_back(training_of):
    """Tensors on the meta device have no data, so any read by the host raises."""
    training = dataclasses.replace(training_of(), device=torch.device("meta"))
    deck = deal(training.counts, 40, np.random.default_rng(0), training.device)
    assert Trainer(training, deck, 0, 0.05).take_steps([1, 1]).is_meta


def test_summaries_in_tiles_are_those_of_the_exact_kinetics(training_of, monkeypatch):
    monkeypatch.setattr(summaries_module, "CELLS_PER_TILE", 25)
    posterior = training_of(cells=40, genes=270).start
    summaries, some = Summaries(posterior, seed=3), torch.tensor([0, 255, 256, 269])
    tiles = list(summaries.layers(threads=2))
    assert len(tiles) == 6
    draws = []
    for draw in posterior.draws(seed=3):
        kinetics = draw.kinetics.of_genes(some).to(torch.float64)
        _, u, s = gene_states(kinetics, draw.time.double(), posterior.tree.paths[posterior.lineage])
        draws.append(torch.stack([u, s, kinetics.splicing * u - kinetics.degradation * s]))
    draws = torch.stack(draws)
    for name, expected in zip(
        ("Mu", "Ms", "velocity", "velocity_sd"), (*draws.mean(0), draws[:, 2].std(0)), strict=True
    ):
        actual = np.full((40, 270), np.nan)
        for tile in tiles:
            actual[tile.cells, tile.genes] = tile.layers[name]
        np.testing.assert_allclose(actual[:, some], expected, atol=0.01 * float(expected.abs().max()), err_msg=name)
