"""Where early and late programs lie. Times compare only among modules that descend from one root."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class TimeMap(NamedTuple):
    key: str  # Its column.
    modules: list[str]
    time: np.ndarray  # (spots,) the modules' times, weighted by abundance
    share: np.ndarray  # (spots,) the part of the spot's abundance on which that rests


def time_maps(modules: pd.DataFrame, abundance: pd.DataFrame) -> list[TimeMap]:
    """One for each family of related modules, the largest first. `modules` is the fit's, with the spare ones."""
    roots: list[str] = []
    for name, parent in modules["follows"].items():
        roots.append(name if parent < 0 else roots[parent])
    families = modules.assign(root=roots).loc[abundance.columns].groupby("root", sort=False)["time"]
    maps: list[TimeMap] = []
    for root, times in sorted(families, key=lambda family: -len(family[1])):
        if len(times) > 1:
            weights = abundance[times.index].to_numpy()
            own, everything = weights.sum(1), abundance.sum(axis=1).to_numpy()
            # A spot with none of these modules gets their overall mean, and a share of 0.
            time = np.full(len(own), np.average(times, weights=weights.sum(0)))
            np.divide(weights @ times.to_numpy(), own, out=time, where=own > 0)
            key = f"time_from_{root}" if maps else "time"
            maps.append(TimeMap(key, list(times.index), time, own / everything.clip(1e-30)))
    return maps
