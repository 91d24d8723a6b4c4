"""What in the data should make a reader careful."""

from typing import Any

import numpy as np
import pandas as pd

from fateflow.core.dataset import Dataset
from fateflow.core.limits import NUCLEAR_UNSPLICED_SHARE, THIN_UNSPLICED_SHARE

# Two batches that split a trajectory between them explain 75% of the variance in time.
CONFOUNDED_SHARE = 0.4


def unspliced_shares(layer_totals: np.ndarray, dataset: Dataset, clusters: pd.Categorical) -> dict[str, Any]:
    """The unspliced share of all counts, of each sample and of each cluster. `layer_totals` is (2, cells)."""
    totals = pd.DataFrame({"unspliced": layer_totals[0], "all": layer_totals.sum(0)})

    def by(labels: pd.Categorical) -> dict[str, float]:
        sums = totals.groupby(labels, observed=True).sum()
        return (sums["unspliced"] / sums["all"].clip(lower=1)).to_dict()

    return {
        "overall": float(totals["unspliced"].sum() / totals["all"].sum()),
        "by_sample": by(pd.Categorical.from_codes(dataset.counts.batch, dataset.batch_names)),
        "by_cluster": by(clusters),
    }


def batch_report(dataset: Dataset, time: np.ndarray) -> dict[str, Any]:
    """`time_explained` is the share of the variance in the ranks of time that lies between batches."""
    ranks = pd.Series(time).rank()
    explained = float(ranks.groupby(dataset.counts.batch).transform("mean").var() / max(ranks.var(), 1e-12))
    return {
        "key": dataset.batch_key,
        "names": dataset.batch_names,
        "time_explained": explained,
        "confounded_with_time": explained > CONFOUNDED_SHARE,
    }


def caveats(by_sample: dict[str, float], batches: dict[str, Any]) -> list[str]:
    def listing(samples: dict[str, float]) -> str:
        return ", ".join(f"{share:.1%}" + f" in {name}" * (len(by_sample) > 1) for name, share in samples.items())

    found = []
    if thin := {name: share for name, share in by_sample.items() if share < THIN_UNSPLICED_SHARE}:
        found.append(f"Few counts are unspliced ({listing(thin)}), so the evidence for any direction is thin.")
    if nuclear := {name: share for name, share in by_sample.items() if share > NUCLEAR_UNSPLICED_SHARE}:
        found.append(
            f"Most counts are unspliced ({listing(nuclear)}), as in nuclei. Spliced RNA leaves a nucleus by export, "
            "so the degradation rates do not measure decay, and the lag is shorter than in whole cells."
        )
    if batches["confounded_with_time"]:
        found.append(
            f"The batch ('{batches['key']}') is confounded with time: it explains {batches['time_explained']:.0%} of "
            "the order of the cells. That is expected of a time course, but a batch effect would look the same."
        )
    return found
