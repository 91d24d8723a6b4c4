"""How well the fits of several seeds agree."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fateflow.core.ranks import share_later
from fateflow.lineage.steps import Step
from fateflow.model.train import Trained

STEADY_SPEARMAN = 0.9


def seed_agreement(fits: Mapping[int, Trained], steps: list[Step], warn: Callable[[str], None]) -> dict[str, Any]:
    times = [fit.posterior.centre().time.numpy() for fit in fits.values()]
    spearman = pd.DataFrame(np.column_stack(times)).corr("spearman").to_numpy()
    if spearman.min() < STEADY_SPEARMAN:
        warn(f"Seeds disagree on the order of the cells (Spearman {spearman.min():.2f}), so the data do not fix it.")
    return {
        "seeds": list(fits),
        "final_loss": [fit.final_loss for fit in fits.values()],
        "time_spearman": spearman.tolist(),
        "least_time_spearman": float(spearman.min()),
        "transitions": [
            {
                "from": step.source,
                "to": step.target,
                "seeds_forwards": sum(
                    share_later(time[step.source_cells], time[step.target_cells]) > 0.5 for time in times
                ),
            }
            for step in steps
        ],
    }
