"""A gene's transcription rate over time, which rises in a step wherever a module boosts it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch

from fateflow.model.ensemble import Ensemble
from fateflow.model.kinetics.table import module_activity

POINTS = 120


def transcription_rates(
    model: Ensemble, members: Mapping[str, np.ndarray], genes: Sequence[int], names: np.ndarray
) -> pd.DataFrame:
    """Molecules an hour along each lineage, over the times that its cells span, with the 5% and 95% quantiles.

    `members` marks the cells of each lineage, in the order of the tree's paths.
    """
    # A draw has its own time scale. The same cells, not the same hours, are what its curve must line up on.
    centred = model.time - model.time.mean()
    stretches = model.times @ centred / (model.time @ centred)
    shifts = model.times.mean(1) - stretches * model.time.mean()
    tables = []
    for (lineage, cells), path in zip(members.items(), model.tree.paths, strict=True):
        own = model.time[cells]
        if len(own) < 2:
            continue
        time = torch.linspace(float(own.min()), float(own.max()), POINTS)
        rates = []
        for whole, stretch, shift in zip(model.draws, stretches, shifts, strict=True):
            kinetics = whole.of_genes(torch.tensor(genes))
            activity = path * module_activity(kinetics, stretch * time + shift)
            rates.append((activity @ (kinetics.degradation * kinetics.signature)).numpy())
        parts = np.mean(rates, axis=0), *np.quantile(rates, [0.05, 0.95], axis=0)
        for column, gene in enumerate(genes):
            place = {"gene": names[gene], "lineage": lineage, "time": time.numpy() - model.origin}
            values = {key: part[:, column] for key, part in zip(("rate", "rate_q05", "rate_q95"), parts, strict=True)}
            tables.append(pd.DataFrame(place | values))
    return pd.concat(tables, ignore_index=True)
