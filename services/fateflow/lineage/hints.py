"""The user's clusters, roots and capture times."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fateflow.core.columns import as_labels, as_times, require_column, split_options
from fateflow.core.dataset import Dataset, chosen_column, require_few_labels
from fateflow.errors import InputError

MAX_CLUSTERS = 200


def given_clusters(dataset: Dataset, key: str | None) -> pd.Categorical | None:
    """None where the fit has to find its own, as one label for all cells shows no transition."""
    if not (key := chosen_column(dataset.obs, key, "clusters")):
        return None
    labels = as_labels(require_column(dataset.obs, key, "--cluster-key", dataset.name))
    require_few_labels(labels, MAX_CLUSTERS, key, "--cluster-key", dataset.name)
    return labels if len(labels.categories) > 1 else None


def find_roots(roots: Sequence[str], names: Sequence[str], name: str) -> tuple[int, ...]:
    """The index of each root among the clusters."""
    labels = split_options(roots, names)
    for label in labels:
        if label not in names:
            raise InputError(f"--root: {name} has no cluster '{label}'. Choose from: {', '.join(names)}.")
    return tuple(dict.fromkeys(names.index(label) for label in labels))


def capture_times(dataset: Dataset, key: str) -> np.ndarray:
    column = require_column(dataset.obs, key, "--time-key", dataset.name)
    return as_times(column, f"--time-key: the column '{key}' of {dataset.name}")
