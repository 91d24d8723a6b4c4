from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch

from fateflow.model.kinetics.exact import gene_states
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.modules.transcription import transcription_rates
from fateflow.simulate.counts import MODULES, draw_kinetics


def test_draws_that_differ_only_in_their_clock_give_one_curve_when_the_first_sample_is_of_one_age():
    rng = np.random.default_rng(0)
    kinetics, tree = draw_kinetics(2, rng).to(torch.float32), ModuleTree.chain(MODULES)
    time = torch.tensor(np.r_[rng.uniform(1, 1.1, 5000), rng.uniform(1, 24, 5000)], dtype=torch.float32)
    noise, lags = torch.tensor(rng.normal(0, 0.3, len(time)), dtype=torch.float32), (-1, 1)
    model = SimpleNamespace(
        tree=tree,
        origin=0,
        time=time,
        times=torch.stack([time + lag * (1 + noise) for lag in lags]),
        draws=[replace(kinetics, switch_on=kinetics.switch_on + d, switch_off=kinetics.switch_off + d) for d in lags],
    )
    rates = transcription_rates(model, {"all": np.ones(len(time), bool)}, [0], np.array(["a", "b"]))
    expected = gene_states(kinetics, torch.tensor(rates["time"])).transcription[:, 0].numpy()
    for column in ("rate", "rate_q05", "rate_q95"):
        np.testing.assert_allclose(rates[column], expected, atol=0.03 * expected.max())
