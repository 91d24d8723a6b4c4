"""Which barcodes of an input are cells, and the ambient RNA of each sample."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.columns import is_blank
from fateflow.errors import InputError
from fateflow.qc.annotations import Annotations
from fateflow.qc.clusters import find_cluster_column
from fateflow.qc.drop_log import DropLog
from fateflow.qc.droplets import ambient_profile, call_cells
from fateflow.qc.layers import AMBIENT_KEYS, LAYERS
from fateflow.settings.prepare import PrepareSettings

logger = logging.getLogger(__name__)

# A column of `obs` until the annotations are joined. It is set for a barcode that looks empty but may be annotated,
# to the total of its sample's smallest cell. The row may be another sample's, since raw runs share most barcodes.
SHORT_OF = "fateflow: short of"
MOST_UNLABELLED_PER_CELL = 2  # A table with more small, unlabelled barcodes than this lists droplets and not cells.


def find_cells(
    counts: AnnData, totals: np.ndarray, annotations: Annotations | None, settings: PrepareSettings, log: DropLog
) -> np.ndarray:
    """Mark the cells, and put each sample's ambient profile into `varm`, measured here or before."""
    is_cell, nowhere = np.ones(counts.n_obs, bool), np.zeros(counts.n_obs, bool)
    short_of = np.full(counts.n_obs, np.nan)
    key = find_cluster_column(counts.obs, settings.cluster_key)
    in_file = (~nowhere, ~is_blank(counts.obs[key])) if key else (nowhere, nowhere)
    in_table = annotations.listed_and_labelled(counts.obs["barcode"], settings) if annotations else (nowhere, nowhere)
    samples = counts.obs.groupby("sample", sort=False).indices
    ambient = _earlier_profiles(counts, list(samples))
    for sample, rows in samples.items():
        if settings.skip_cell_calling or "cell_calling" in counts.uns or in_file[1][rows].all():
            continue
        log.options_used.add("expected_cells")
        called = call_cells(totals[rows], settings.expected_cells)
        if not totals[rows][~called].any():
            continue
        limit = totals[rows][called].min()
        called |= _vouched_for(called, *(marks[rows] for marks in in_file))
        annotated = _vouched_for(called, *(marks[rows] for marks in in_table))
        short_of[rows[annotated]] = limit
        is_cell[rows] = called | annotated
        empty = rows[~is_cell[rows]]
        log.drop_cells(counts.obs.iloc[empty], "empty_droplet", totals[empty], limit)
        if totals[empty].any():
            logger.info("%s: %s barcodes are empty droplets.", sample, f"{len(empty):,}")
            if "/" in sample:
                raise InputError(f"An h5ad cannot hold the sample name '{sample}'. Give one without a slash.")
            for layer, profiles in zip(LAYERS, ambient.values(), strict=True):
                profiles[sample] = ambient_profile(counts.layers[layer][rows], totals[rows], is_cell[rows])
    counts.var = counts.var.drop(columns=list(AMBIENT_KEYS), errors="ignore")
    counts.varm = ambient
    if annotations:
        counts.obs[SHORT_OF] = short_of
    return is_cell


def _vouched_for(called: np.ndarray, listed: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """The barcodes that look empty, but that the user takes for cells."""
    cells = called | labelled
    return ~called & (listed if (listed & ~cells).sum() <= MOST_UNLABELLED_PER_CELL * cells.sum() else labelled)


def _earlier_profiles(counts: AnnData, samples: list[str]) -> dict[str, pd.DataFrame]:
    """The counting step leaves a sample's profile in `var`. An earlier `prepare` leaves a table of them in `varm`."""
    if len(samples) == 1 and all(key in counts.var for key in AMBIENT_KEYS):
        return {key: counts.var[[key]].set_axis(samples, axis=1) for key in AMBIENT_KEYS}
    tables = {key: counts.varm.get(key) for key in AMBIENT_KEYS}
    if not all(isinstance(table, pd.DataFrame) for table in tables.values()):
        return {key: pd.DataFrame(index=counts.var_names) for key in AMBIENT_KEYS}
    if len(samples) == 1 and all(table.shape[1] == 1 for table in tables.values()):  # It may have been renamed.
        return {key: table.set_axis(samples, axis=1) for key, table in tables.items()}
    return {key: table.filter(samples) for key, table in tables.items()}
