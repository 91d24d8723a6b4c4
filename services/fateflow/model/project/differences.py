"""How new samples differ from the reference: in their pace, and in the fates that they reach."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import pdtr

from fateflow.core.fit_view import commonest, numbered_repeats
from fateflow.core.messages import listing
from fateflow.model.fixed import module_and_progress
from fateflow.model.posterior import Posterior

LEAST_CELLS = 20  # To compare a sample's times, and for a branch of the reference to be a fate.
DELAY_Z, LEAST_DELAY = 3.0, 0.03  # The second is a share of the reference's span.
# A fate is absent below this part of its expected cells, unless chance explains that. Cells of a like fate stray there.
ABSENT_SHARE, CHANCE = 1 / 3, 0.003
LEAST_EXPECTED = 8  # A fate with fewer expected cells says less of how far a sample has come.
TIME_BINS = 20
FATE_COLUMNS = {"sample": str, "fate": str, "cells": int, "share": float, "reference_share": float, "status": str}


@dataclass(frozen=True)
class Fates:
    """A fate's branch is the modules that lead to it alone. Its cells are the later half of the reference's there."""

    names: list[str]
    of_module: np.ndarray  # (M,) the fate whose branch it is, or -1
    start: np.ndarray  # (fates + 1,) in modules along the lineage. The last is infinite.

    @classmethod
    def of(cls, posterior: Posterior, clusters: pd.Categorical, is_known: np.ndarray) -> Self:
        module, position = module_and_progress(posterior)[0], posterior.cell_loc[0].numpy()
        paths = posterior.tree.paths.numpy()
        paths = paths[paths.sum(1) > 1]  # A state at rest is no fate.
        members = np.bincount(module[is_known], minlength=paths.shape[1])
        paths = paths[(paths & (paths.sum(0) == 1)) @ members >= LEAST_CELLS] if len(paths) > 1 else paths
        of_module, names, start = np.full(paths.shape[1], -1), [], []
        for fate, branch in enumerate(paths & (paths.sum(0) == 1)):
            cells = branch[module] & is_known
            of_module[branch] = fate
            start.append(np.median(position[cells]))
            last = cells & (position >= np.quantile(position[cells], 0.75))
            names.append(commonest(clusters[last]) or f"module {np.flatnonzero(branch)[-1]}")
        return cls(numbered_repeats(names), of_module, np.array([*start, np.inf]))

    def cells(self, posterior: Posterior, time: np.ndarray, clusters: pd.Categorical) -> pd.DataFrame:
        """Of those not at rest, by position: `time`, and `branch` and `fate`, which are -1 for none.

        A fate's cluster counts towards its branch.
        """
        branch = self.of_module[module := module_and_progress(posterior)[0]]
        fate = np.where(posterior.cell_loc[0].numpy() >= self.start[branch], branch, -1)
        named = np.append(pd.Index(self.names).get_indexer(clusters.categories), -1)[clusters.codes]
        branch = np.where(branch < 0, named, branch)
        table = pd.DataFrame({"time": time.astype(float), "branch": branch, "fate": fate})
        return table[~posterior.tree.is_lone.numpy()[module]]


def time_edges(reference: pd.DataFrame) -> np.ndarray:
    return np.linspace(0, reference["time"].max() if len(reference) else 1, TIME_BINS + 1)


def time_shares(cells: pd.DataFrame, edges: np.ndarray) -> list[float]:
    return (np.histogram(cells["time"].clip(upper=edges[-1]), edges)[0] / max(len(cells), 1)).tolist()


def compare(cells: pd.DataFrame, reference: pd.DataFrame, names: list[str]) -> dict[str, Any]:
    """A sample's cells that are not novel with the reference's, both as `Fates.cells` gives them."""
    fates = _fates(cells, reference, names)
    missing = [at for at, row in enumerate(fates) if row["status"] == "missing"]
    # A missing fate would lower the mean time, and so pass for a delay.
    times = (part["time"][~part["branch"].isin(missing)] for part in (cells, reference))
    return _pace(*times) | {
        "missing_fates": [names[at] for at in missing],
        "time_shares": time_shares(cells, time_edges(reference)),
        "fates": fates,
    }


def describe(samples: list[dict[str, Any]]) -> str:
    sentences = []
    for sample in samples:
        found = [f"{sample['novel_share']:.0%} of its cells are novel"]
        if sample["pace"] in ("behind", "ahead"):
            side = "behind" if sample["pace"] == "behind" else "ahead of"
            found.append(f"it is {abs(sample['delay_hours']):.1f} model hours {side} the reference")
        elif sample["pace"] == "same":
            found.append("it keeps pace with the reference")
        if sample["missing_fates"]:
            found.append(f"it lacks the fate {listing(sample['missing_fates'])}")
        if any(row["status"] == "not_reached" for row in sample["fates"]):
            found.append("it has reached no fate")
        name = "The sample" if sample["sample"] == "all" else f"Sample '{sample['sample']}'"
        sentences.append(f"{name}: {'; '.join(found)}.")
    return " ".join(sentences)


def _pace(own: pd.Series, reference: pd.Series) -> dict[str, Any]:
    """The interval counts only the chance in which cells were caught, and not how replicates differ."""
    if min(len(own), len(reference)) < LEAST_CELLS:
        return {"pace": "unknown", "delay_hours": None, "delay_low": None, "delay_high": None}
    delay, error = float(reference.mean() - own.mean()), float(np.hypot(own.sem(), reference.sem()))
    differs = abs(delay) > max(DELAY_Z * error, LEAST_DELAY * np.ptp(reference.quantile([0.01, 0.99])))
    pace = ("behind" if delay > 0 else "ahead") if differs else "same"
    return {"pace": pace, "delay_hours": delay, "delay_low": delay - 1.96 * error, "delay_high": delay + 1.96 * error}


def _fates(cells: pd.DataFrame, reference: pd.DataFrame, names: list[str]) -> list[dict[str, Any]]:
    seen, usual = (np.bincount(part["fate"] + 1, minlength=len(names) + 1)[1:] for part in (cells, reference))
    expected = usual * len(cells) / len(reference)
    # A late sample has less of every fate, so each is held against the one that it has most of.
    arrived = min((seen / np.maximum(expected, LEAST_EXPECTED)).max(initial=0), 1)
    absent = "missing" if arrived >= ABSENT_SHARE else "not_reached"
    expected = expected * (arrived if absent == "missing" else 1)
    status = np.select([seen > ABSENT_SHARE * expected, pdtr(seen, expected) > CHANCE], ["present", "unknown"], absent)
    return [
        {
            "fate": name,
            "cells": int(seen[at]),
            "share": float(seen[at] / max(len(cells), 1)),
            "reference_share": float(usual[at] / len(reference)),
            "status": str(status[at]),
        }
        for at, name in enumerate(names)
    ]
