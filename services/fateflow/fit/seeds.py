"""How well the fits of several seeds agree."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fateflow.fit.direction.pair_order import share_later
from fateflow.fit.direction.verdict import Evidence
from fateflow.model.train import Trained

STEADY_SPEARMAN = 0.9


def seed_agreement(fits: Mapping[int, Trained], evidence: Evidence, warn: Callable[[str], None]) -> dict[str, Any]:
    times = [fit.posterior.centre().time.numpy() for fit in fits.values()]
    spearman = pd.DataFrame(np.column_stack(times)).corr("spearman").to_numpy()
    if spearman.min() < STEADY_SPEARMAN:
        warn(f"Seeds disagree on the order of the cells (Spearman {spearman.min():.2f}), so the data do not fix it.")
    names, members = evidence.clusters.names, evidence.clusters.members
    return {
        "seeds": list(fits),
        "final_loss": [fit.final_loss for fit in fits.values()],
        "time_spearman": spearman.tolist(),
        "least_time_spearman": float(spearman.min()),
        "transitions": [
            {
                "from": names[a],
                "to": names[b],
                "seeds_forwards": sum(share_later(time[members[a]], time[members[b]]) > 0.5 for time in times),
            }
            for a, b in evidence.lineage.transitions
        ],
    }
