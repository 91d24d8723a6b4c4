"""From every barcode of a sample to its cells, with the ambient RNA of each layer measured in the rest."""

from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData
from anndata.io import read_elem

from fateflow.core.limits import MIN_GENES
from fateflow.core.matrices import as_raw_counts
from fateflow.counting.cellbender import SKIP_ADVICE, run_cellbender
from fateflow.counting.settings import CellSettings
from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.io.outputs import staged_output
from fateflow.io.provenance import file_digest, write_summary
from fateflow.io.starsolo import VELOCYTO_LAYERS, read_matrix
from fateflow.qc.droplets import ambient_profile, call_cells, has_empty_droplets

FITTED_LAYERS = ("spliced", "unspliced")
RANK_CURVE_POINTS = 100


def call_sample_cells(path: Path, out: Path, settings: CellSettings) -> None:
    """Write `cells.h5ad` from a raw matrix: an h5ad with the totals in X, or a folder as Cell Ranger writes one.

    The layers stay raw, since the fit models their ambient RNA itself. X is cleaned where CellBender runs.
    """
    with staged_output(out, protect=[path]) as folder:
        raw = _read_droplets(path)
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
        notes = [] if has_empties else ["No empty droplets were found, so the ambient RNA was not measured."]
        results: dict[str, Any] = {"method": "total counts"}
        if settings.skip_cellbender:
            cells = raw[is_cell].copy()
        else:
            calls = run_cellbender(raw.X, is_cell, folder, settings)
            is_cell, notes = calls.is_cell, calls.warnings
            cells = raw[is_cell].copy()
            cells.X = calls.cleaned
            removed = 1 - calls.cleaned.sum() / totals[is_cell].sum()
            results = {"method": "CellBender", "device": calls.device, "removed_share": float(removed)}
        cells.uns["cell_calling"] = {"method": results["method"], "barcodes": raw.n_obs}
        if has_empties:
            for layer in set(FITTED_LAYERS) & set(raw.layers):
                cells.var[f"ambient_{layer}"] = ambient_profile(raw.layers[layer], totals, is_cell)
            cells.var = cells.var.sort_index(axis=1)
        cells.write_h5ad(folder / "cells.h5ad", compression="gzip", compression_opts=1)
        files = sorted(each for each in path.iterdir() if each.is_file()) if path.is_dir() else [path]
        write_summary(
            folder,
            step="call-cells",
            settings=settings,
            inputs={each.name: file_digest(each) for each in files},
            libraries=["anndata"] + ([] if settings.skip_cellbender else ["cellbender", "torch"]),
            warnings=notes,
            results=results | _describe(cells, totals, is_cell),
        )


def _read_droplets(path: Path) -> AnnData:
    if path.is_dir():
        raw = read_matrix(path)
    else:
        with open_hdf5(path, "an h5ad with total counts in X") as file:
            layers = {
                name: read_elem(file["layers"][name]) for name in VELOCYTO_LAYERS if name in file.get("layers", ())
            }
            raw = AnnData(
                as_raw_counts(read_elem(file["X"]), "X", path.name),
                obs=read_elem(file["obs"]),
                var=read_elem(file["var"]),
                layers={name: as_raw_counts(layer, name, path.name) for name, layer in layers.items()},
            )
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
    molecules = {name: int(layer.sum()) for name, layer in cells.layers.items()}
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
