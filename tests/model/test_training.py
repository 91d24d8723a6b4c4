import dataclasses
import subprocess
import sys

import numpy as np
import pytest
import torch

from fateflow.core.checkpoint import Checkpoint
from fateflow.core.compact import CompactRows
from fateflow.errors import DivergedError
from fateflow.io.checkpoint import CheckpointFile
from fateflow.model import blocks, curvature
from fateflow.model import summaries as summaries_module
from fateflow.model.kinetics.exact import gene_states
from fateflow.model.summaries import DRAWS_FOR_SPREAD, ROWS_PER_MODULE, Summaries
from fateflow.model.train import train
from fateflow.settings.priors import Priors
from fateflow.simulate.counts import simulate_counts


def quietly(*_):
    pass


def trained(training, seed=0, **changes):
    return train(dataclasses.replace(training, **changes), seed, quietly, Checkpoint())


def assert_same(one, other):
    np.testing.assert_array_equal(one.loss, other.loss)
    for name, site in next(one.posterior.draws()).sites.items():
        assert torch.equal(next(other.posterior.draws()).sites[name], site), name


def test_training_stops_when_it_has_settled_or_at_the_limit(training_of):
    whole, cut = trained(training_of(300, 60)), trained(training_of(300, 60), max_steps=3)
    assert whole.settled
    assert 3 < len(whole.loss) < 60
    assert not cut.settled
    np.testing.assert_array_equal(cut.loss, whole.loss[:3])


def test_priors_that_no_number_can_hold_are_a_clear_failure(training_of):
    with pytest.raises(DivergedError, match="priors"):
        trained(training_of(), priors=Priors(gene_level=1e300, ambient_level=1e38))


def test_outliers_shape_no_gene_and_do_not_set_time_zero(training_from):
    data = simulate_counts(200, 60, seed=0)
    first = data.obs["true_time"].rank().to_numpy() <= 20
    training = training_from(data, [-1, 0, 1, 2])
    layout = dataclasses.replace(training.layout, outlier=first)
    spliced = training.counts.spliced[:].multiply(np.where(first, 50, 1)[:, None]).tocsr()
    changed = dataclasses.replace(training.counts, spliced=CompactRows([spliced], 60))
    one, other = (trained(training, layout=layout, counts=counts) for counts in (training.counts, changed))
    assert torch.equal(one.posterior.loc["signature"], other.posterior.loc["signature"])
    time = Summaries(one.posterior, 0, outlier=first).cells["time"]
    assert time[~first].min() == time.min() == 0


class PreemptedError(Exception):
    pass


def test_a_training_that_is_stopped_after_every_step_ends_with_the_same_numbers(training_of, tmp_path):
    training, stops = dataclasses.replace(training_of(), max_steps=5), []

    def preempt(done, _):
        stops.append(done)
        raise PreemptedError

    for _ in range(4):
        with pytest.raises(PreemptedError):
            train(training, 1, preempt, CheckpointFile(tmp_path / "job").section("seed 1"))
    assert stops == [1, 2, 3, 4]
    assert not CheckpointFile(tmp_path / "job").section("seed 2").load()
    assert_same(train(training, 1, quietly, CheckpointFile(tmp_path / "job").section("seed 1")), trained(training, 1))


def test_threads_change_no_number_and_are_left_as_they_were(training_of, monkeypatch):
    monkeypatch.setitem(blocks.BLOCK_CELLS, "cpu", 15)
    monkeypatch.setitem(curvature.VALUES_AT_ONCE, "cpu", 2**16)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        one, three = (trained(training_of(genes=200), threads=threads, max_steps=3) for threads in (1, 3))
        assert torch.equal(Summaries(one.posterior, 0, 1).moments, Summaries(one.posterior, 0, 3).moments)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert_same(one, three)


def test_a_fit_needs_neither_pyro_nor_a_compiler():
    code = (
        "import sys, fateflow.model.train, fateflow.model.gene_check; assert not {'pyro', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("factor", [1, 100, 40_000])
def test_blocks_keep_every_count_and_cell(training_of, monkeypatch, factor):
    monkeypatch.setitem(blocks.BLOCK_CELLS, "cpu", 15)
    counts = training_of().counts
    counts = dataclasses.replace(counts, spliced=CompactRows([counts.spliced[:] * factor], counts.genes))
    found = np.zeros((counts.cells, counts.genes, 2), int)
    for block in blocks.split_cells(counts, np.arange(counts.cells), torch.device("cpu")).blocks:
        assert set(counts.batch[block.cells]) == {block.batch}
        found[block.cells] += block.counts.numpy()
    np.testing.assert_array_equal(found, np.dstack([counts.unspliced[:].toarray(), counts.spliced[:].toarray()]))


def test_summaries_in_tiles_are_those_of_the_exact_kinetics(training_from, monkeypatch):
    """Each cell is pinned to a row, since the summaries integrate over its place where the draws would sample it."""
    monkeypatch.setattr(summaries_module, "CELLS_PER_TILE", 60)
    monkeypatch.setattr("fateflow.model.posterior.MOST_SWITCH_SD", 0)
    posterior = trained(training_from(simulate_counts(150, 200, seed=0, depth=3), [-1, 0, 1, 2, 3, 4, 4])).posterior
    chance, loc, scale = posterior.branches
    pinned = chance == chance.amax(0), (loc * ROWS_PER_MODULE).round() / ROWS_PER_MODULE, scale / 1000
    posterior = dataclasses.replace(posterior, branches=torch.stack(pinned))
    summaries, some = Summaries(posterior, seed=3), torch.tensor([0, 55, 156, 199])
    tiles = list(summaries.layers(threads=2))
    assert [tile.cells.start for tile in tiles] == [0, 60, 120]
    draws = []
    for draw in posterior.draws(seed=3):
        kinetics = draw.kinetics.of_genes(some).to(torch.float64)
        _, u, s = gene_states(kinetics, draw.time.double(), posterior.tree.paths[draw.lineage])
        captured = u * (draw.measurement.gene_detection / summaries.gene_detection)[0, some]
        draws.append(torch.stack([captured, s, kinetics.splicing * u - kinetics.degradation * s]))
    draws = torch.stack(draws)
    for name, expected in zip(
        ("Mu", "Ms", "velocity", "velocity_sd"), (*draws.mean(0), draws[:DRAWS_FOR_SPREAD, 2].std(0)), strict=True
    ):
        actual = np.vstack([tile.layers[name] for tile in tiles])[:, some]
        error = np.linalg.norm(actual - expected.numpy(), axis=0) / expected.norm(dim=0).numpy()
        assert error.max() < 0.1, name


def test_velocity_is_the_exact_one_averaged_over_where_the_switches_may_lie(training_from):
    posterior = trained(training_from(simulate_counts(150, 200, seed=0, depth=3), list(range(-1, 6)))).posterior
    posterior = dataclasses.replace(posterior, scale=posterior.scale | {"switch_gap": torch.full((7,), 0.2)})
    chance, loc, scale = posterior.branches
    shifted = dataclasses.replace(posterior, branches=torch.stack([chance, loc, (scale**2 + 0.32**2).sqrt()]))
    velocity = next(Summaries(posterior, seed=3).layers(threads=1)).layers["velocity"][:, :20]

    def error_against(drawn):
        total = 0
        for draw in drawn.draws(300):
            kinetics = draw.kinetics.of_genes(torch.arange(20)).to(torch.float64)
            _, u, s = gene_states(kinetics, draw.time.double())
            total += (kinetics.splicing * u - kinetics.degradation * s).numpy() / 300
        return np.linalg.norm(velocity - total) / np.linalg.norm(total)

    assert error_against(shifted) < 0.1 < error_against(posterior)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_matches_the_cpu(training_of):
    on_gpu, on_cpu = (trained(training_of(), device=torch.device(name), max_steps=4) for name in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.loss, on_cpu.loss, rtol=1e-3)
