"""What became of each sample: whether enough is left to fit, and the figures for `summary.json`."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.limits import MIN_CELLS, MIN_GENES, NUCLEAR_UNSPLICED_SHARE, THIN_UNSPLICED_SHARE, shared_counts
from fateflow.core.matrices import cell_sums
from fateflow.core.messages import listing
from fateflow.core.packed import row_spans
from fateflow.errors import InputError
from fateflow.qc.drop_log import DropLog
from fateflow.qc.layers import LAYERS
from fateflow.qc.samples import AsRead, describe_totals


def require_enough(cells: AnnData, as_read: AsRead, min_shared_counts: int, log: DropLog, *, quick: bool = True) -> int:
    """The number of genes with enough counts to fit. Too few of them, or of cells, is an InputError.

    A `quick` count stops once it has found enough.
    """
    genes = _genes_with_enough(cells, max(min_shared_counts, 1), MIN_GENES if quick else cells.n_vars)
    problems = []
    if genes < MIN_GENES:
        problems.append(
            f"too few genes to fit ({genes} of {cells.n_vars:,} have {min_shared_counts} counts in cells that show "
            f"both layers, and {MIN_GENES} are needed)"
        )
    if cells.n_obs < MIN_CELLS:
        problems.append(f"too few cells to fit ({cells.n_obs}, and {MIN_CELLS} are needed)")
    if not problems:
        return genes
    read = "; ".join(
        f"{sample['input']}{f' (sample {name})' * (name not in sample['input'])}: {sample['barcodes']:,} barcodes "
        f"with {describe_totals(sample['counts_read'])}"
        for name, sample in as_read.items()
    )
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in _reasons(log.dropped_cells()).items())
    raise InputError(
        f"The counts are too thin: {' and '.join(problems)}. Read {read}.{f' Dropped: {dropped}.' * bool(dropped)} "
        "Give more cells or deeper counts, made against the whole annotation."
    )


def _genes_with_enough(cells: AnnData, least: int, wanted: int) -> int:
    unspliced, spliced, shared = cells.layers["unspliced"], cells.layers["spliced"], np.zeros(cells.n_vars, int)
    for span in row_spans(spliced):
        if cells.n_vars - len(short := np.flatnonzero(shared < least)) >= wanted:
            break
        shared[short] += shared_counts(*(layer[span][:, short] for layer in (unspliced, spliced)))
    return int((shared >= least).sum())


def summarise(cells: AnnData, as_read: AsRead, log: DropLog) -> dict[str, Any]:
    """Cells kept and lost, and the unspliced and ambient shares. Warns of shares that weaken the fit."""
    counts = pd.DataFrame({layer: cell_sums(cells.layers[layer]) for layer in LAYERS}, index=cells.obs_names)
    dropped = log.dropped_cells()
    samples: dict[str, dict[str, Any]] = {}
    for name, read in as_read.items():
        own = counts[cells.obs["sample"] == name]
        samples[name] = read | _describe(own) | {"cells_dropped": _reasons(dropped[dropped["sample"] == name])}
        if len(own) and name in cells.varm.get("ambient_spliced", ()):
            samples[name]["ambient_share"] = {
                layer: float(cells.varm[f"ambient_{layer}"][name].sum() * len(own) / max(own[layer].sum(), 1))
                for layer in LAYERS
            }
    clusters = {
        name: _describe(own) | {"cells_dropped": _reasons(dropped[dropped["cluster"] == name])}
        for name, own in counts.groupby(cells.obs["clusters"], observed=True)
    }

    if lost := [name for name, sample in samples.items() if not sample["cells"]]:
        log.warn(f"No cell is left of {listing(lost)}. The table of dropped cells says why.")
    shares = {name: sample["unspliced_share"] for name, sample in samples.items() if sample["cells"]}
    if thin := [f"'{name}' ({share:.1%})" for name, share in shares.items() if share < THIN_UNSPLICED_SHARE]:
        log.warn(f"Few counts are unspliced in {', '.join(thin)}, against a usual 10 to 25%. Velocity will be weak.")
    if nuclear := [name for name, share in shares.items() if share > NUCLEAR_UNSPLICED_SHARE]:
        log.warn(
            f"Most counts are unspliced in {listing(nuclear)}, as in nuclei. There, spliced RNA is lost by export "
            "and not by decay, so read the fit's rates and direction with care."
        )
    return _describe(counts) | {
        "cells_dropped": _reasons(dropped),
        "cells_without_cluster": int(cells.obs["clusters"].isna().sum()),
        "genes": cells.n_vars,
        "genes_dropped": _reasons(log.dropped_genes()),
        "mostly_unspliced": bool(nuclear),
        "samples": samples,
        "clusters": clusters,
    }


def _describe(counts: pd.DataFrame) -> dict[str, Any]:
    totals = {layer: int(counts[layer].sum()) for layer in LAYERS}
    share = totals["unspliced"] / max(sum(totals.values()), 1)
    return {"cells": len(counts), "counts_kept": totals, "unspliced_share": share}


def _reasons(dropped: pd.DataFrame) -> dict[str, int]:
    return {reason: int(count) for reason, count in dropped["reason"].value_counts(sort=False).items()}
