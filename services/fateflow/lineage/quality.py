"""What in the data should make a reader careful."""

from typing import Any

import numpy as np
import pandas as pd

from fateflow.core.dataset import Dataset
from fateflow.core.limits import NUCLEAR_UNSPLICED_SHARE, THIN_UNSPLICED_SHARE
from fateflow.core.messages import listing
from fateflow.lineage.course import Course
from fateflow.lineage.problem import FitProblem
from fateflow.lineage.verdict import judge

# Two batches that split a trajectory between them explain 75% of the variance in time.
CONFOUNDED_SHARE = 0.4
# Within a cluster, a cell of one batch is this often later than one of the others, and clearly so, at this z.
SPLIT_SHARE, SPLIT_Z = 0.8, 5.0


def careful_verdict(
    problem: FitProblem, course: Course, time: np.ndarray | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The `direction` of a summary with all its caveats, and the `batches`, which need the fitted `time`."""
    dataset = problem.dataset
    direction = judge(course, dataset.var.index.to_numpy(str), time)
    direction["unspliced_share"] = _unspliced_shares(problem.whole.counts.layer_totals, dataset, course.clusters)
    direction["caveats"] += _share_caveats(direction["unspliced_share"]["by_sample"])
    batches = {} if time is None else _batch_report(dataset, time, course.clusters)
    if batches.get("confounded_with_time"):
        direction["caveats"].append(
            f"The batch ('{batches['key']}') is confounded with time: it explains {batches['time_explained']:.0%} of "
            "the order of the cells. That is expected of a time course, but a batch effect would look the same."
        )
    elif batches.get("split_clusters"):
        direction["caveats"].append(
            f"Within {listing(batches['split_clusters'], 5)}, time tells the batches ('{batches['key']}') apart. "
            "That is expected of a time course, but a batch effect would look the same."
        )
    return direction, batches


def _unspliced_shares(layer_totals: np.ndarray, dataset: Dataset, clusters: pd.Categorical) -> dict[str, Any]:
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


def _batch_report(dataset: Dataset, time: np.ndarray, clusters: pd.Categorical) -> dict[str, Any]:
    """`time_explained` is the share of the variance in the ranks of time that lies between batches."""
    ranks, batch = pd.Series(time).rank(), dataset.counts.batch
    explained = float(ranks.groupby(batch).transform("mean").var() / max(ranks.var(), 1e-12))
    # Mann and Whitney's statistic, for each batch against the rest of its cluster.
    by_both = ranks.groupby(clusters, observed=True).rank().groupby([clusters, batch], observed=True)
    own = by_both.size()
    rest = (own.groupby(level=0, observed=True).transform("sum") - own).replace(0, np.nan)
    lean = ((by_both.mean() - (own + 1) / 2) / rest - 0.5).abs()
    split = (lean > SPLIT_SHARE - 0.5) & (lean > SPLIT_Z * np.sqrt((own + rest + 1) / (12 * own * rest)))
    return {
        "key": dataset.batch_key,
        "names": dataset.batch_names,
        "time_explained": explained,
        "confounded_with_time": explained > CONFOUNDED_SHARE,
        "split_clusters": list(dict.fromkeys(split.index.get_level_values(0)[split])),
    }


def _share_caveats(by_sample: dict[str, float]) -> list[str]:
    def shares(samples: dict[str, float]) -> str:
        return ", ".join(f"{share:.1%}" + f" in {name}" * (len(by_sample) > 1) for name, share in samples.items())

    found = []
    if thin := {name: share for name, share in by_sample.items() if share < THIN_UNSPLICED_SHARE}:
        found.append(f"Few counts are unspliced ({shares(thin)}), so the evidence for any direction is thin.")
    if nuclear := {name: share for name, share in by_sample.items() if share > NUCLEAR_UNSPLICED_SHARE}:
        found.append(
            f"Most counts are unspliced ({shares(nuclear)}), as in nuclei. Spliced RNA leaves a nucleus by export, "
            "so the degradation rates do not measure decay, and the lag is shorter than in whole cells."
        )
    return found
