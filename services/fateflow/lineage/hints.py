"""What is known of the cells apart from their counts: their names, and what the user says of their order."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Self

import numpy as np
import pandas as pd

from fateflow.core.columns import as_labels, as_times, require_column
from fateflow.core.counts import row_chunks
from fateflow.core.dataset import Dataset, require_few_labels
from fateflow.core.genes import GeneNames
from fateflow.core.labels import find_labels, find_steps
from fateflow.errors import InputError
from fateflow.settings.fit import FitSettings
from fateflow.settings.spelling import option

MAX_CLUSTERS = 200
# Genes of the S, G2 and M phases, under the symbols that mammals and most other vertebrates share.
DIVISION_GENES = (
    *("ASPM", "AURKB", "BIRC5", "CCNA2", "CCNB1", "CDC20", "CDK1", "CENPF"),
    *("MKI67", "NUSAP1", "PBK", "RRM2", "SPC25", "TOP2A", "TPX2", "UBE2C"),
)


@dataclass(frozen=True)
class DirectionHints:
    labels: pd.Categorical | None  # None where the fit names the cells itself.
    roots: tuple[str, ...]  # As they were typed, since they may name clusters that are yet to be made.
    steps: list[tuple[str, str]]
    capture_time: np.ndarray | None  # (cells,)
    division: np.ndarray  # (cells,) spliced counts of the genes of division

    @classmethod
    def checked(cls, dataset: Dataset, settings: FitSettings) -> Self:
        """`dataset` has all genes."""
        labels, steps, times = _given_labels(dataset, settings.cluster_key), [], None
        if settings.lineage and labels is None:
            raise InputError(
                f"{option('lineage')} names clusters, and {dataset.name} has none. Give {option('cluster_key')}."
            )
        if labels is not None:
            roots = find_labels(settings.root, list(labels.categories), option("root"), dataset.name)
            steps = find_steps(settings.lineage, list(labels.categories), option("lineage"), dataset.name)
            _require_a_tree(steps, roots)
        if key := settings.time_key:
            column = require_column(dataset.obs, key, option("time_key"), dataset.name)
            times = as_times(column, f"{option('time_key')}: the column '{key}' of {dataset.name}")
        genes = GeneNames(dataset.var).mark(DIVISION_GENES).astype(float)
        division = np.concatenate([chunk @ genes for chunk in row_chunks(dataset.counts.spliced)])
        return cls(labels, settings.root, steps, times, division)


def _given_labels(dataset: Dataset, key: str | None) -> pd.Categorical | None:
    """One label for all cells names nothing."""
    if (key or "clusters") not in dataset.obs and key in (None, "none"):
        return None
    key = key or "clusters"
    labels = as_labels(require_column(dataset.obs, key, option("cluster_key"), dataset.name))
    require_few_labels(labels, MAX_CLUSTERS, key, option("cluster_key"), dataset.name)
    return labels if len(labels.categories) > 1 else None


def _require_a_tree(steps: list[tuple[str, str]], roots: list[str]) -> None:
    where = option("lineage")
    try:
        TopologicalSorter({b: [a for a, other in steps if other == b] for _, b in steps}).prepare()
    except CycleError as error:
        ring = " -> ".join(error.args[1])
        raise InputError(
            f"{where} runs in a ring ({ring}). Leave a step out: cycles are found from the cells."
        ) from None
    joined = {label: {label} for step in steps for label in step}
    for a, b in steps:
        if b in roots:
            raise InputError(f"{option('root')} starts in '{b}', which {where} puts after '{a}'. Change one of them.")
        if b in joined[a]:
            raise InputError(f"{where} joins '{a}' and '{b}' in two ways. Leave one out.")
        joined |= dict.fromkeys(both := joined[a] | joined[b], both)
