"""The fitted time against the cells' real age."""

import numpy as np
import pandas as pd

from fateflow.core.columns import as_times, require_column
from fateflow.core.fit_view import FitView
from fateflow.flow.lineages import Lineages
from fateflow.settings.spelling import option

LEAST_CELLS = 5
LEAST_CLUSTERS = 3


def read_ages(view: FitView, key: str) -> np.ndarray:
    column = require_column(view.adata.obs, key, option("age_key"), view.name)
    return as_times(column, f"{option('age_key')}: the column '{key}' of {view.name}")


def time_against_age(
    time: np.ndarray, age: np.ndarray, leiden: np.ndarray, lineages: Lineages
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The mean time and age of each Leiden cluster, and their Pearson correlation, within each lineage."""
    cells = pd.DataFrame({"leiden": leiden, "time": time, "age": age})
    tables, correlations = {}, []
    for lineage, name in lineages.moving.items():
        grouped = cells[lineages.members(lineage)].groupby("leiden")
        means = grouped.agg(cells=("time", "size"), time=("time", "mean"), age=("age", "mean"))
        tables[name] = means = means[means["cells"] >= LEAST_CELLS]
        varies = len(means) >= LEAST_CLUSTERS and np.ptp(means["age"]) > 1e-9 and np.ptp(means["time"]) > 0
        r = means["time"].corr(means["age"]) if varies else np.nan
        correlations.append({"lineage": name, "clusters": len(means), "pearson_r": r})
    return pd.concat(tables, names=["lineage"]).reset_index(), pd.DataFrame(correlations)
