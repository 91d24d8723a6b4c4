"""From every barcode of a sample to its cells, with the ambient RNA of each layer measured in the rest."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from fateflow.core.limits import MIN_GENES
from fateflow.core.matrices import as_raw_counts, layers_of
from fateflow.core.messages import listing
from fateflow.core.metadata import writable_table
from fateflow.counting.cellbender import SKIP_ADVICE, run_cellbender
from fateflow.counting.settings import CellSettings
from fateflow.errors import InputError
from fateflow.io.containers import is_zarr
from fateflow.io.h5ad import open_anndata
from fateflow.io.outputs import step_output
from fateflow.io.paths import files_in
from fateflow.io.provenance import file_digest, write_summary
from fateflow.io.safe_hdf5 import write_h5ad
from fateflow.io.starsolo import VELOCYTO_LAYERS, read_matrix
from fateflow.qc.droplets import ambient_profile, call_cells, has_empty_droplets

FITTED_LAYERS = ("spliced", "unspliced")
RANK_CURVE_POINTS = 100


def call_sample_cells(path: Path, out: Path, settings: CellSettings, checkpoints: Path | None = None) -> None:
    """Write `cells.h5ad` from a raw matrix: an h5ad with the totals in X, or a folder as Cell Ranger writes one.

    The layers stay raw, since the fit models their ambient RNA itself. X is cleaned where CellBender runs.
    """
    files = [path / name for name in files_in(path)] if path.is_dir() else [path]
    with step_output(out, "call-cells", files) as folder:
        notes: list[str] = []
        raw = _read_droplets(path, notes.append)
        _require_genes_to_fit(raw)
        totals = raw.X.sum(axis=1).A1
        has_empties = has_empty_droplets(totals)
        if not has_empties and not settings.skip_cellbender:
            raise InputError(
                f"{path.name} has no empty droplets: its {len(totals):,} barcodes, with a median of "
                f"{np.median(totals):,.0f} counts, look like cells only. CellBender needs the raw, unfiltered "
                f"droplets. {SKIP_ADVICE}"
            )
        is_cell = call_cells(totals, settings.expected_cells)
        notes += [] if has_empties else ["No empty droplets were found, so the ambient RNA was not measured."]
        results: dict[str, Any] = {"method": "total counts"}
        if settings.skip_cellbender:
            cells = raw[is_cell].copy()
        else:
            calls = run_cellbender(raw.X, is_cell, folder, settings, checkpoints)
            is_cell = calls.is_cell
            notes += calls.warnings
            cells = raw[is_cell].copy()
            cells.X = calls.cleaned
            removed = 1 - calls.cleaned.sum() / totals[is_cell].sum()
            results = {"method": "CellBender", "device": calls.device, "removed_share": float(removed)}
        cells.uns["cell_calling"] = {"method": results["method"], "barcodes": raw.n_obs}
        if has_empties:
            for layer in set(FITTED_LAYERS) & set(raw.layers):
                cells.var[f"ambient_{layer}"] = ambient_profile(raw.layers[layer], totals, is_cell)
            cells.var = cells.var.sort_index(axis=1)
        write_h5ad(cells, folder / "cells.h5ad", compression="gzip", compression_opts=1)
        write_summary(
            folder,
            step="call-cells",
            settings=settings,
            inputs={each: file_digest(each) for each in files},
            libraries=["anndata"] + ([] if settings.skip_cellbender else ["cellbender", "torch"]),
            warnings=notes,
            results=results | _describe(cells, totals, is_cell),
        )


def _read_droplets(path: Path, warn: Callable[[str], None]) -> AnnData:
    if path.is_dir() and not is_zarr(path):
        raw = read_matrix(path)
    else:
        with open_anndata(path) as file:
            if file.X is None:
                raise InputError(f"{path.name} has no X. Cells are called from each barcode's total counts, in X.")
            layers = {
                name: as_raw_counts(file.layers[name], name, path.name)
                for name in file.layers
                if name in (*VELOCYTO_LAYERS, "spanning")
            }
            if others := sorted(file.layers.keys() - layers.keys()):
                warn(f"The layers {listing(others)} of {path.name} are left out.")
            obs, var = writable_table(file.obs, warn), writable_table(file.var, warn)
            raw = AnnData(as_raw_counts(file.X, "X", path.name), obs=obs, var=var, layers=layers)
    if not raw.X.nnz:
        raise InputError(f"{path.name} holds no counts. Give the raw matrix of a run that worked.")
    return raw


def _require_genes_to_fit(raw: AnnData) -> None:
    """The fit would refuse such counts too, but only after hours of CellBender."""
    if not all(layer in raw.layers for layer in FITTED_LAYERS):
        return
    genes = int(np.logical_and(*(raw.layers[layer].getnnz(axis=0) for layer in FITTED_LAYERS)).sum())
    if genes < MIN_GENES:
        raise InputError(
            f"too few genes to fit: {genes} of {raw.n_vars:,} have both spliced and unspliced counts. Use the whole "
            "run and the whole reference, or keep just the counts with --stop_after counts."
        )


def _describe(cells: AnnData, totals: np.ndarray, is_cell: np.ndarray) -> dict[str, Any]:
    molecules = {name: int(cells.layers[name].sum()) for name in layers_of(cells)}
    ranked = np.sort(totals[totals > 0])[::-1]
    ranks = np.unique(np.geomspace(1, len(ranked), RANK_CURVE_POINTS).round().astype(int))
    return {
        "barcodes": len(totals),
        "cells": cells.n_obs,
        "median_counts_per_cell": float(np.median(totals[is_cell])),
        "median_genes_per_cell": float(np.median(cells.X.getnnz(axis=1))),
        "counts_in_cells_share": float(totals[is_cell].sum() / totals.sum()),
        "molecules_in_cells": molecules,
        # A cell's droplet is taken to hold as much ambient RNA as an empty one.
        "ambient_share": {
            layer: float(cells.var[f"ambient_{layer}"].sum() * cells.n_obs / max(molecules[layer], 1))
            for layer in FITTED_LAYERS
            if f"ambient_{layer}" in cells.var
        },
        "counts_by_rank": [[int(rank), int(ranked[rank - 1])] for rank in ranks],
    }
