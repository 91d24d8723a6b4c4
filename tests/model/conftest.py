import numpy as np
import pytest
import torch

from fateflow.core.compact import CompactRows
from fateflow.core.counts import LAYERS, Counts
from fateflow.lineage.layout import Layout
from fateflow.model.start import starting_posterior
from fateflow.model.train import Training
from fateflow.settings.priors import Priors
from fateflow.simulate.counts import simulate_counts


@pytest.fixture(scope="session")
def training_of():
    """A small problem with two batches, one with measured ambient RNA, and a forked tree."""

    def build(cells=80, genes=30, depth=1.0):
        data = simulate_counts(cells, genes, seed=0, batches=2, depth=depth)
        empty_droplet = np.full((2, 2, genes), np.nan)
        empty_droplet[1] = np.random.default_rng(0).gamma(2, 0.01, (2, genes))
        batch = data.obs["sample"].cat.codes.to_numpy(np.int64)
        counts = Counts(*(CompactRows([data.layers[name]], genes) for name in LAYERS), batch, empty_droplet)
        place = 4 * (data.obs["true_time"].rank().to_numpy() - 0.5) / cells
        start = starting_posterior(counts, Layout([-1, 0, 1, 1], place.astype(int), place % 1), Priors())
        return Training(counts, start, Priors(), torch.device("cpu"), threads=1, max_steps=100)

    return build
