"""From one input to its cells: which sample each is from, and what was read of each sample."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.columns import as_labels, sample_column, with_columns
from fateflow.core.matrices import cell_sums, layers_of
from fateflow.core.messages import listing
from fateflow.core.packed import CountMatrix, row_spans
from fateflow.errors import InputError
from fateflow.qc.annotations import Annotations
from fateflow.qc.barcodes import cell_names, split_names
from fateflow.qc.calling import find_cells
from fateflow.qc.drop_log import DropLog
from fateflow.qc.layers import LAYERS, fold_layers
from fateflow.qc.subset import cut_down
from fateflow.settings.prepare import PrepareSettings
from fateflow.settings.spelling import option

logger = logging.getLogger(__name__)

MIN_CELLS_PER_TAG = 10  # A prefix or suffix that fewer cells typically share names a well, not a sample.

AsRead = dict[str, dict[str, Any]]  # For each sample: its input, barcodes and counts per layer.


@dataclass(frozen=True)
class Input:
    name: str  # In messages and summaries.
    read: Callable[[], AnnData]  # Gives the layout of `read_counts`.
    sample: str  # The name of its sample, if it does not name its own.
    renamed: bool = False  # The user chose `sample`, so it replaces the input's own.


@dataclass(frozen=True)
class Library:
    """The cells of one input, which may hold several samples."""

    name: str
    # Has obs["sample"], obs["barcode"], any X of cell calling, and varm["ambient_<layer>"], genes x measured samples.
    cells: AnnData
    as_read: AsRead


def load_library(
    given: Input, annotations: Annotations | None, settings: PrepareSettings, log: DropLog, *, alone: bool
) -> Library:
    counts, name = given.read(), given.name
    if not counts.n_obs or not counts.n_vars:
        raise InputError(f"{name} holds no counts ({counts.n_obs} barcodes, {counts.n_vars} genes). Check the run.")
    name_cells(counts, given, settings.sample_key, alone=alone)
    per_cell = layer_totals(counts)
    ambiguous, as_read = fold_layers(counts, name, settings, log), {}
    for sample, rows in counts.obs.groupby("sample", sort=False).indices.items():
        totals = {layer: int(total) for layer, total in per_cell.iloc[rows].sum().items()}
        as_read[sample] = {"input": name, "barcodes": len(rows), "counts_read": totals, "ambiguous": ambiguous}
        logger.info("%s: read %s barcodes, with %s.", sample, f"{len(rows):,}", describe_totals(totals))
        for layer in LAYERS:
            if not totals[layer]:
                raise InputError(
                    f"{name}, sample '{sample}', has no {layer} counts ({describe_totals(totals)}). Velocity needs "
                    "both layers: recount with a reference that has introns."
                )
    spliced, unspliced = (counts.layers[layer] for layer in LAYERS)
    if not any((spliced[span] != unspliced[span]).nnz for span in row_spans(spliced)):
        log.warn(f"The spliced and unspliced counts of {name} are identical, and the fit refuses that. Count again.")
    cells = cut_down(counts, find_cells(counts, per_cell.sum(axis=1).to_numpy(), annotations, settings, log))
    return Library(name, cells, as_read)


def layer_totals(counts: AnnData) -> pd.DataFrame:
    return pd.DataFrame({layer: cell_sums(counts.layers[layer]) for layer in layers_of(counts)})


def totals_of(cells: AnnData) -> CountMatrix:
    return cells.layers["spliced"] + cells.layers["unspliced"] if cells.X is None else cells.X


def add_totals(cells: AnnData) -> None:
    cells.X = totals_of(cells)


def describe_totals(totals: dict[str, int]) -> str:
    return ", ".join(f"{total:,} {layer}" for layer, total in totals.items()) + " counts"


def name_cells(counts: AnnData, given: Input, sample_key: str | None, *, alone: bool) -> None:
    """Write `obs["sample"]` and `obs["barcode"]`, which together are unique. `alone`: there is no other input."""
    obs, whole_names = counts.obs, cell_names(counts.obs)
    parts = split_names(whole_names)
    samples = _samples(obs, parts, given, sample_key, alone)
    if given.renamed and len(set(samples)) == 1:
        samples = np.full(len(obs), given.sample)
    elif given.renamed and not all(sample.startswith(given.sample) for sample in set(samples)):
        raise InputError(
            f"{given.name} holds the samples {listing(pd.unique(samples))}. Leave out {option('sample_name')}."
        )
    names = pd.DataFrame({"sample": samples, "barcode": parts["barcode"]})
    if names.duplicated().any():  # Several libraries of one sample: the whole name tells their cells apart.
        names["barcode"] = whole_names if whole_names.is_unique else obs.index
    if names.duplicated().any():
        raise InputError(
            f"{given.name} lists the cell '{obs.index[names.duplicated()][0]}' twice. If it holds several samples, "
            f"name the column that tells them apart 'sample', or give it to prepare's {option('sample_key')}."
        )
    counts.obs = with_columns(obs, sample=samples, barcode=names["barcode"].to_numpy())
    if len(set(samples)) == 1 and (obs.index == parts["prefix"] + ":" + parts["barcode"] + "x").all():
        counts.obs_names = names["barcode"].to_numpy()  # velocyto's decoration, which no other file shares.


def _samples(obs: pd.DataFrame, parts: pd.DataFrame, given: Input, sample_key: str | None, alone: bool) -> np.ndarray:
    from_names = _samples_from_names(parts, given.sample)
    # The columns that go unused are reported once, after the annotations have brought theirs.
    key = sample_key or sample_column(obs, None, "", lambda _: None)
    is_guess = not sample_key and key != "sample"
    if key not in obs or (is_guess and "sample" not in obs and len(set(from_names)) > 1):
        return from_names
    labels = as_labels(obs[key])
    if labels.isna().any():
        raise InputError(f"{given.name}: {labels.isna().sum():,} cells have no '{key}'. Fill it in.")
    if is_guess and (given.renamed or not alone):  # Each input may number its batches from 0.
        return f"{given.sample}-" + np.asarray(labels, object)
    return np.asarray(labels, object)


def _samples_from_names(parts: pd.DataFrame, default: str) -> np.ndarray:
    samples = parts["prefix"].replace("", default)
    suffixes = parts["suffix"].groupby(samples).transform("nunique")
    samples = samples.where(suffixes == 1, samples + "-" + parts["suffix"])
    # A lone prefix is often no name at all: velocyto makes one up from the BAM file's.
    if samples.nunique() == 1 or samples.value_counts().median() < MIN_CELLS_PER_TAG:
        return np.full(len(parts), default, dtype=object)
    return samples.to_numpy()
