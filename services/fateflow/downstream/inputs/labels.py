"""The clusters, genes and columns that the options name."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fateflow.core.columns import as_labels, as_times, require_column, split_options
from fateflow.downstream.inputs.fitted import Fitted
from fateflow.downstream.inputs.names import GeneNames
from fateflow.errors import InputError
from fateflow.settings.downstream import DownstreamSettings

ARROW = re.compile(r"\s*(?:->|\N{RIGHTWARDS ARROW})\s*")
CONTROL_NAME = re.compile(r"control|ctrl|ctl|wt|wild[ _-]?type|untreated|vehicle|mock|sham|dmso|healthy", re.IGNORECASE)
MOST_CONDITIONS = 24
MOST_PLOTTED_GENES = 24


class Design(NamedTuple):
    key: str
    conditions: pd.Categorical  # (cells,) with the control as the first category
    replicates: pd.Categorical  # (cells,)


def find_clusters(options: Sequence[str], fitted: Fitted, option: str) -> list[str]:
    names = list(fitted.clusters.categories)
    labels = split_options(options, names)
    for label in labels:
        if label not in names:
            raise InputError(f"{option}: {fitted.name} has no cluster '{label}'. Choose from: {', '.join(names)}.")
    return list(dict.fromkeys(labels))


def find_transitions(options: Sequence[str], fitted: Fitted) -> list[tuple[str, str]]:
    """An option is 'A -> B', a chain 'A -> B -> C' or a fork 'A -> B, C', or several of these with commas between."""
    pairs = []
    for text in options:
        sides = [find_clusters([side], fitted, "--transitions") for side in ARROW.split(text.strip())]
        if len(sides) < 2:
            raise InputError(f"--transitions: '{text}' has no arrow. Write 'A -> B', in quotes.")
        for place in range(1, len(sides)):
            # In 'A -> B, C -> D', the last label before an arrow starts the next transition.
            starts_anew = place < len(sides) - 1 and len(sides[place]) > 1
            sources = sides[0] if place == 1 else sides[place - 1][-1:]
            pairs += [(a, b) for a in sources for b in (sides[place][:-1] if starts_anew else sides[place])]
    if same := [a for a, b in pairs if a == b]:
        raise InputError(f"--transitions: '{same[0]}' leads to itself. Name two clusters.")
    return list(dict.fromkeys(pairs))


def find_genes(options: Sequence[str], names: GeneNames, warn: Callable[[str], None]) -> list[int]:
    wanted = list(filter(None, split_options(options)))
    if len(wanted) > MOST_PLOTTED_GENES:
        raise InputError(
            f"--plot-genes names {len(wanted)} genes, and a figure holds {MOST_PLOTTED_GENES}. Name fewer."
        )
    if absent := [name for name in wanted if not names.find(name)]:
        warn(f"These genes were not fitted, so they are not drawn: {', '.join(absent)}. See prepare's --keep-genes.")
    return list(dict.fromkeys(gene for name in wanted for gene in sorted(names.find(name))))


def read_ages(fitted: Fitted, key: str) -> np.ndarray:
    column = require_column(fitted.obs, key, "--age-key", fitted.name)
    return as_times(column, f"--age-key: the column '{key}' of {fitted.name}")


def read_design(fitted: Fitted, settings: DownstreamSettings) -> Design | str:
    """Which cells are compared with which, or else why none are."""
    obs, key = fitted.obs, settings.condition_key or "condition"
    if key not in obs and not (settings.condition_key or settings.control or settings.replicate_key):
        return "The cells have no 'condition' column. Name one with --condition-key."
    conditions = _filled_labels(require_column(obs, key, "--condition-key", fitted.name))
    names = list(conditions.categories)
    if not 2 <= len(names) <= MOST_CONDITIONS:
        problem = f"The column '{key}' has {len(names):,} value(s), and a comparison takes 2 to {MOST_CONDITIONS}."
        if settings.condition_key:
            raise InputError(f"--condition-key: {fitted.name}: {problem} Choose another.")
        return problem
    control = settings.control or next(filter(CONTROL_NAME.fullmatch, names), names[0])
    if control not in names:
        raise InputError(f"--control: the column '{key}' has no '{control}'. Choose from: {', '.join(names)}.")
    replicates = conditions  # With no samples on record, each condition is one.
    if settings.replicate_key or "sample" in obs:
        column = require_column(obs, settings.replicate_key or "sample", "--replicate-key", fitted.name)
        replicates = _filled_labels(column)
        if len(replicates.categories) > len(obs) / 5:
            raise InputError(
                f"--replicate-key: the column '{column.name}' has {len(replicates.categories):,} values among "
                f"{len(obs):,} cells. Cells are not replicates: name the column of samples or animals."
            )
    return Design(key, conditions.reorder_categories(sorted(names, key=lambda name: name != control)), replicates)


def numbered_repeats(names: list[str]) -> list[str]:
    return [
        f"{name} ({names[: place + 1].count(name)})" if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]


def _filled_labels(column: pd.Series) -> pd.Categorical:
    """An empty cell of a samplesheet is no label."""
    labels = as_labels(column)
    return labels.remove_categories([name for name in labels.categories if not name.strip()])
