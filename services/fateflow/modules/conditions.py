"""Comparing conditions on the fit's one time scale. A sample gives one value, however many cells it has."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # It loads `stats`, which is slow, only on use.

from fateflow.modules.design import Design
from fateflow.modules.overlap import with_q_values

LEVEL = 0.95
LEAST_CELLS = 5  # Of a sample, for it to count.
KEYS = ["measure", "of"]


class Measure(NamedTuple):
    kind: str  # "time" or "activation"
    of: str  # The lineage or the module.
    values: np.ndarray  # (cells,) NaN where it does not apply


class Comparison(NamedTuple):
    samples: pd.DataFrame  # The mean of each measure in each sample.
    means: pd.DataFrame  # The mean of those in each condition, with its interval.
    contrasts: pd.DataFrame  # Each condition less the control.


def compare_conditions(measures: Iterable[Measure], design: Design) -> Comparison:
    control, *others = design.conditions.categories
    samples, means, contrasts = [], [], []
    for measure in measures:
        key = {"measure": measure.kind, "of": measure.of}
        cells = pd.DataFrame({"condition": design.conditions, "sample": design.replicates, "value": measure.values})
        own = cells.groupby(["condition", "sample"], observed=True)["value"].agg(cells="count", mean="mean", sd="std")
        own = own[own["cells"] >= LEAST_CELLS].reset_index().astype({"condition": str, "sample": str})
        samples += [key | row for row in own.to_dict("records")]
        values = {name: rows.set_index("sample")["mean"] for name, rows in own.groupby("condition", sort=False)}
        means += [key | {"condition": name, "samples": len(each)} | _interval(each) for name, each in values.items()]
        contrasts += [
            key | {"condition": name, "control": control} | _contrast(values[name], values[control])
            for name in others
            if {name, control} <= values.keys()
        ]
    tests = ["condition", "control", "samples", "control_samples", "difference", "low", "high", "test", "p_value"]
    return Comparison(
        pd.DataFrame(samples, columns=[*KEYS, "condition", "sample", "cells", "mean", "sd"]),
        pd.DataFrame(means, columns=[*KEYS, "condition", "samples", "mean", "low", "high"]),
        _adjusted(pd.DataFrame(contrasts, columns=[*KEYS, *tests])),
    )


def _interval(values: pd.Series) -> dict[str, float]:
    reach = scipy.stats.t.ppf((1 + LEVEL) / 2, len(values) - 1) * values.sem() if len(values) > 1 else np.nan
    return {"mean": values.mean(), "low": values.mean() - reach, "high": values.mean() + reach}


def _contrast(values: pd.Series, control: pd.Series) -> dict[str, Any]:
    """A sample that holds both conditions, such as a donor, is no independent replicate of each, but a pair."""
    pairs = values.index.intersection(control.index)
    if paired := len(pairs) > 1:
        values, control = values[pairs], control[pairs]
    row = {"samples": len(values), "control_samples": len(control), "difference": values.mean() - control.mean()}
    spread = (values - control).std() if paired else values.std() + control.std()
    if not spread > 0:  # NaN for a single sample.
        return row | {"test": "none"}
    test = scipy.stats.ttest_rel(values, control) if paired else scipy.stats.ttest_ind(values, control, equal_var=False)
    low, high = test.confidence_interval(LEVEL)
    return row | {"low": low, "high": high, "test": "paired t" if paired else "Welch t", "p_value": test.pvalue}


def _adjusted(contrasts: pd.DataFrame) -> pd.DataFrame:
    """The times are one family of tests, and the modules another."""
    families = [family for _, family in contrasts.groupby("measure", sort=False)] or [contrasts]
    return pd.concat(map(with_q_values, families), ignore_index=True)
