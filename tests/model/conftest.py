import numpy as np
import pytest
import torch

from fateflow.core.compact import CompactRows
from fateflow.core.counts import LAYERS, Counts
from fateflow.lineage.layout import Layout
from fateflow.model.train import Training
from fateflow.settings.priors import Priors
from fateflow.simulate.counts import simulate_counts


@pytest.fixture(scope="session")
def training_from():
    """Simulated cells, in a layout or along modules with these parents. A second batch has measured ambient RNA."""

    def build(data, layout):
        batch = data.obs["sample"].cat.codes.to_numpy(np.int64)
        empty_droplet = np.full((batch.max() + 1, 2, data.n_vars), np.nan)
        empty_droplet[1:2] = np.random.default_rng(0).gamma(2, 0.002, (2, data.n_vars))
        counts = Counts(*(CompactRows([data.layers[name]], data.n_vars) for name in LAYERS), batch, empty_droplet)
        if not isinstance(layout, Layout):
            place = len(layout) * (data.obs["true_time"].rank().to_numpy() - 0.5) / data.n_obs
            layout = Layout(layout, place.astype(int), place % 1)
        return Training(counts, layout, Priors(), torch.device("cpu"), threads=1, max_steps=None)

    return build


@pytest.fixture(scope="session")
def training_of(training_from):
    """A small problem with two batches and a forked tree."""

    def build(cells=80, genes=30, depth=1.0):
        return training_from(simulate_counts(cells, genes, seed=0, batches=2, depth=depth), [-1, 0, 1, 1])

    return build
