"""From one input to its cells: which sample each is from, which barcodes are cells, and the ambient RNA."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.columns import with_columns
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.prepare.readers import Source
from fateflow.qc.barcodes import split_names
from fateflow.qc.clusters import find_cluster_column
from fateflow.qc.drop_log import Ledger
from fateflow.qc.droplets import ambient_profile, call_cells
from fateflow.qc.subset import cell_sums, cut_down
from fateflow.settings.prepare import PrepareSettings

logger = logging.getLogger(__name__)

LAYERS = ("spliced", "unspliced")
MIN_CELLS_PER_TAG = 10  # A prefix or suffix that fewer cells typically share names a well, not a sample.


@dataclass(frozen=True)
class Library:
    """The cells of one input, which may hold several samples."""

    name: str
    # Has obs["sample"], obs["barcode"], X = totals, and varm["ambient_<layer>"], genes x measured samples.
    cells: AnnData
    as_read: dict[str, dict[str, Any]]  # For each sample: its input, barcodes and counts per layer.


def load_library(source: Source, sample_name: str | None, settings: PrepareSettings, ledger: Ledger) -> Library:
    counts, name = source.read(settings), str(source.given)
    if not counts.n_obs or not counts.n_vars:
        raise InputError(f"{name} holds no counts ({counts.n_obs} barcodes, {counts.n_vars} genes). Check the run.")
    _name_cells(counts, source, sample_name, settings)
    per_cell = pd.DataFrame({layer: cell_sums(matrix) for layer, matrix in counts.layers.items()})
    samples = counts.obs.groupby("sample", sort=False).indices
    as_read = {}
    for sample, rows in samples.items():
        totals = {layer: int(total) for layer, total in per_cell.iloc[rows].sum().items()}
        as_read[sample] = {"input": name, "barcodes": len(rows), "counts_read": totals}
        logger.info("%s: read %s barcodes, with %s.", sample, f"{len(rows):,}", describe_totals(totals))
        _check_layers(totals, f"{name}, sample '{sample}',", settings, ledger)
    if (counts.layers["spliced"] != counts.layers["unspliced"]).nnz == 0:
        ledger.warn(f"The spliced and unspliced counts of {name} are identical. Check how it was made.")

    ambiguous = counts.layers.pop("ambiguous", None)
    if ambiguous is not None and settings.ambiguous == "spliced":
        counts.layers["spliced"] = counts.layers["spliced"] + ambiguous
    is_cell = _find_cells(counts, per_cell.sum(axis=1).to_numpy(), samples, settings, ledger)
    cells = cut_down(counts, is_cell)
    if cells.X is None:
        cells.X = cells.layers["spliced"] + cells.layers["unspliced"]
    return Library(name, cells, as_read)


def describe_totals(totals: dict[str, int]) -> str:
    return ", ".join(f"{total:,} {layer}" for layer, total in totals.items()) + " counts"


def _name_cells(counts: AnnData, source: Source, sample_name: str | None, settings: PrepareSettings) -> None:
    obs, parts = counts.obs, split_names(counts.obs_names)
    key = settings.sample_key or "sample"
    if key in obs:
        if obs[key].isna().any():
            raise InputError(f"{source.given}: {obs[key].isna().sum():,} cells have no '{key}'. Fill it in.")
        samples = obs[key].astype(str).to_numpy()
    else:
        samples = _samples_from_names(parts, sample_name or source.sample_name)
    if sample_name and len(set(samples)) == 1:
        samples = np.full(len(obs), sample_name)
    elif sample_name and not all(sample.startswith(sample_name) for sample in set(samples)):
        raise InputError(f"{source.given} holds the samples {listing(pd.unique(samples))}. Leave out --sample-name.")
    names = pd.DataFrame({"sample": samples, "barcode": parts["barcode"]})
    if names.duplicated().any():  # Several libraries of one sample: the whole name tells their cells apart.
        names["barcode"] = obs.index
    if names.duplicated().any():
        raise InputError(
            f"{source.given} lists the cell '{obs.index[names.duplicated()][0]}' twice. If it holds several samples, "
            "name the column that tells them apart with --sample-key."
        )
    counts.obs = with_columns(obs, sample=samples, barcode=names["barcode"].to_numpy())
    if len(set(samples)) == 1 and (obs.index == parts["prefix"] + ":" + parts["barcode"] + "x").all():
        counts.obs_names = names["barcode"].to_numpy()  # velocyto's decoration, which no other file shares.


def _samples_from_names(parts: pd.DataFrame, default: str) -> np.ndarray:
    samples = parts["prefix"].replace("", default)
    suffixes = parts["suffix"].groupby(samples).transform("nunique")
    samples = samples.where(suffixes == 1, samples + "-" + parts["suffix"])
    # A lone prefix is often no name at all: velocyto makes one up from the BAM file's.
    if samples.nunique() == 1 or samples.value_counts().median() < MIN_CELLS_PER_TAG:
        return np.full(len(parts), default, dtype=object)
    return samples.to_numpy()


def _check_layers(totals: dict[str, int], name: str, settings: PrepareSettings, ledger: Ledger) -> None:
    for layer in LAYERS:
        if not totals[layer]:
            raise InputError(
                f"{name} has no {layer} counts ({describe_totals(totals)}). Velocity needs both layers: "
                "recount with a reference that has introns."
            )
    if settings.ambiguous == "drop" and totals.get("ambiguous", 0) > totals["spliced"] / 2:
        ledger.warn(
            f"{name} has {describe_totals(totals)}, and the ambiguous ones are left out. "
            "In whole cells most of them are spliced: add --ambiguous spliced to use them."
        )


def _find_cells(
    counts: AnnData, totals: np.ndarray, samples: dict[str, np.ndarray], settings: PrepareSettings, ledger: Ledger
) -> np.ndarray:
    """Mark the cells, and put each sample's ambient profile into `varm`, measured here or by the counting step."""
    is_cell = np.ones(counts.n_obs, dtype=bool)
    ambient = {layer: pd.DataFrame(index=counts.var_names) for layer in LAYERS}
    already_cells = "cell_calling" in counts.uns or find_cluster_column(counts.obs, settings.cluster_key)
    for sample, rows in samples.items():
        may_be_raw = not (settings.skip_cell_calling or already_cells)
        called = call_cells(totals[rows], settings.expected_cells) if may_be_raw else is_cell[rows]
        if totals[rows][~called].any():
            is_cell[rows] = called
            logger.info("%s: %s barcodes are cells, and the rest empty droplets.", sample, f"{called.sum():,}")
            empty = rows[~called]
            ledger.drop_cells(counts.obs.iloc[empty], "empty_droplet", totals[empty], totals[rows][called].min())
            for layer in LAYERS:
                ambient[layer][sample] = ambient_profile(counts.layers[layer][rows], totals[rows], called)
        elif len(samples) == 1 and all(f"ambient_{layer}" in counts.var for layer in LAYERS):
            for layer in LAYERS:
                ambient[layer][sample] = counts.var[f"ambient_{layer}"]
    for layer, profiles in ambient.items():
        counts.varm[f"ambient_{layer}"] = profiles
        counts.var = counts.var.drop(columns=f"ambient_{layer}", errors="ignore")
    for sample in ambient["spliced"]:
        if "/" in sample:
            raise InputError(f"An h5ad cannot hold the sample name '{sample}'. Give one without a slash.")
    return is_cell
