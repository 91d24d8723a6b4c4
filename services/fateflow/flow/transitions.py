"""How sure and how long each transition is, and whether the arrows cross its boundary (CBDir)."""

from collections.abc import Sequence

import networkx
import numpy as np
import pandas as pd

from fateflow.flow.lineages import Lineages

LOW_CONFIDENCE = 0.25
INTERVAL = (0.05, 0.95)
COLUMNS = (
    "from to known evidence same_lineage confidence reverse_confidence confident duration duration_q05 duration_q95"
)
TIME_QUANTILES = 200
FLAGS = ("known", "same_lineage", "confident")
MOST_TIME_CV = 10.0  # The CV has no limit at time zero.


def time_variation(time: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """(cells,) the coefficient of variation, from the posterior's mean and sd."""
    return spread / np.maximum(time, spread / MOST_TIME_CV).clip(1e-30)


def confidence(earlier: np.ndarray, later: np.ndarray) -> float:
    """The share of the draws of `later` that lie above 90% of those of `earlier`. Identical clusters give 0.1."""
    return float((later > np.quantile(earlier, 0.9)).mean())


def transition_table(
    fitted: pd.DataFrame,
    known: Sequence[tuple[str, str]],
    clusters: pd.Categorical,
    times: np.ndarray,
    lineages: Lineages,
    verdict: str,
) -> pd.DataFrame:
    """A row for each of the fit's transitions and of the known ones. `times` is (draws, cells).

    Times on sister branches say nothing about each other, so such a pair gets no confidence and no duration.
    Clusters may lie far apart in the fit's time whichever way it runs, so only a supported step is `confident`.
    """
    evidence = dict(zip(zip(fitted["from"], fitted["to"], strict=True), fitted["verdict"], strict=True))
    descent = networkx.transitive_closure(networkx.DiGraph(list(evidence))).to_undirected()
    supported = networkx.DiGraph([pair for pair, each in evidence.items() if each == "supported"])
    evidence |= {
        pair: "supported"
        for pair in networkx.transitive_closure(supported).edges
        if pair in known and pair not in evidence
    }
    if verdict == "no_evidence":
        evidence = dict.fromkeys(evidence, verdict)
    rows = []
    for pair in dict.fromkeys([*evidence, *known]):
        source, target = (np.asarray(clusters == name) for name in pair)
        if not (source.any() and target.any()):
            continue  # Its cells have no label, or have since been removed.
        related = descent.has_edge(*pair) or lineages.share_related(source, target) >= 0.5
        row = {"from": pair[0], "to": pair[1], "known": pair in known, "evidence": evidence.get(pair)}
        timing = _timing(times[:, source], times[:, target]) if related else {}
        confident = verdict == row["evidence"] == "supported" and timing.get("confidence", 0) >= LOW_CONFIDENCE
        rows.append(row | timing | {"same_lineage": related, "confident": confident})
    return pd.DataFrame(rows, columns=COLUMNS.split()).astype(dict.fromkeys(FLAGS, bool))


def cluster_times(table: pd.DataFrame, clusters: pd.Categorical, times: np.ndarray) -> pd.DataFrame:
    """Quantiles of the (draws, cells) `times` of each cluster in the transitions' `table`."""
    levels, names = np.linspace(0.001, 0.999, TIME_QUANTILES), list(dict.fromkeys([*table["from"], *table["to"]]))
    quantiles = [np.quantile(times[:, clusters == name], levels) for name in names]
    return pd.DataFrame(
        {"cluster": np.repeat(names, len(levels)), "quantile": np.tile(levels, len(names)), "time": np.ravel(quantiles)}
    )


def _timing(source: np.ndarray, target: np.ndarray) -> dict[str, float]:
    low, high = np.quantile(np.median(target, axis=1) - np.median(source, axis=1), INTERVAL)
    return {
        "confidence": confidence(source, target),
        "reverse_confidence": confidence(target, source),
        "duration": float(np.median(target.mean(0)) - np.median(source.mean(0))),
        "duration_q05": float(low),
        "duration_q95": float(high),
    }


def cbdir(
    source: np.ndarray, target: np.ndarray, neighbours: np.ndarray, embedding: np.ndarray, arrows: np.ndarray
) -> tuple[float, int]:
    """Cross-boundary direction correctness (Qiao and Huang 2021), and the number of boundary cells. NaN with none.

    `source` and `target` are (cells,), and true in each cluster. `neighbours` is (cells, k).
    """
    boundary = np.flatnonzero(source & target[neighbours].any(1))
    if not len(boundary):
        return np.nan, 0
    steps = embedding[neighbours[boundary]] - embedding[boundary, None]
    lengths = np.linalg.norm(steps, axis=2) * np.linalg.norm(arrows[boundary], axis=1)[:, None]
    cosines = np.vecdot(steps, arrows[boundary, None]) / lengths.clip(1e-30)
    return float(cosines.mean(1, where=target[neighbours[boundary]]).mean()), len(boundary)
