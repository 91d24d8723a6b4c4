"""Which cells are compared with which, from the columns of conditions and replicates."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from fateflow.core.columns import as_labels, require_column
from fateflow.errors import InputError
from fateflow.settings.downstream import DownstreamSettings
from fateflow.settings.spelling import option

CONTROL_NAME = re.compile(r"control|ctrl|ctl|wt|wild[ _-]?type|untreated|vehicle|mock|sham|dmso|healthy", re.IGNORECASE)
MOST_CONDITIONS = 24


class Design(NamedTuple):
    key: str
    conditions: pd.Categorical  # (cells,) with the control as the first category
    replicates: pd.Categorical  # (cells,)


def read_design(
    obs: pd.DataFrame, settings: DownstreamSettings, name: str, warn: Callable[[str], None]
) -> Design | str:
    """The design, or else why the cells have none. If an option asks for one, that is an error."""
    key, asked = settings.condition_key or "condition", settings.condition_key or settings.control
    if key not in obs and not (asked or settings.replicate_key):
        return f"The cells have no 'condition' column. Name one with {option('condition_key')}."
    conditions = as_labels(require_column(obs, key, option("condition_key"), name))
    names = list(conditions.categories)
    if not 2 <= len(names) <= MOST_CONDITIONS:
        problem = f"The column '{key}' has {len(names):,} value(s), and a comparison takes 2 to {MOST_CONDITIONS}."
        if settings.condition_key:
            raise InputError(f"{option('condition_key')}: {name}: {problem} Choose another.")
        if settings.control or settings.replicate_key:
            warn(f"{option('control' if settings.control else 'replicate_key')} was not used. {problem}")
        return problem
    control = settings.control or next(filter(CONTROL_NAME.fullmatch, names), names[0])
    if control not in names:
        raise InputError(
            f"{option('control')}: the column '{key}' has no '{control}'. Choose from: {', '.join(names)}."
        )
    replicates = conditions  # With no samples on record, each condition is one.
    if settings.replicate_key or "sample" in obs:
        column = require_column(obs, settings.replicate_key or "sample", option("replicate_key"), name)
        replicates = as_labels(column)
        if len(replicates.categories) > len(obs) / 5:
            raise InputError(
                f"{option('replicate_key')}: the column '{column.name}' has {len(replicates.categories):,} values "
                f"among {len(obs):,} cells. Cells are not replicates: name the column of samples or animals."
            )
    if blank := (conditions.isna() | replicates.isna()).sum():
        warn(f"{blank:,} cells have no condition or no replicate, and are left out of the comparison.")
    return Design(key, conditions.reorder_categories(sorted(names, key=lambda each: each != control)), replicates)
