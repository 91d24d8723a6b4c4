"""Pairing the cells and genes of a source with those of a fit, by what identifies them."""

import re
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique
from scipy import sparse

from fateflow.core.columns import are_running_numbers, column_key
from fateflow.core.counts import LAYERS, chunks, spread_evenly
from fateflow.core.genes import pair_genes
from fateflow.core.matrices import as_csr
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.landscape.source import Source
from fateflow.landscape.velocity import VelocityFit
from fateflow.settings.spelling import option

LEAST_OVERLAP = 0.5  # Of the smaller of the two sets.
NAME_COLUMNS = ("barcode", "barcodes", "cell", "cellid", "cellname", "cellbarcode")
SERIAL_NAME = re.compile(r"[A-Za-z]*[-_ .]?\d+")  # Such as cell7 or B12, which any other experiment has too.
LINE_UP, LINE_UPS = 32, 200  # The cells among which one has to find its partner, and how many such groups are tried.
LEAST_RECOGNISED = 0.95


class Pairs(NamedTuple):
    """The position in the fit of each of the source's, or -1."""

    cells: np.ndarray
    genes: np.ndarray


def pair_with_itself(source: Source, fit: VelocityFit) -> Pairs:
    """For the AnnData that holds the fit. Only genes can be missing from the source."""
    whole = len(source.var) == len(fit.data.var)
    genes = np.arange(len(source.var)) if whole else pair_genes(source.var, fit.data.var).columns
    return Pairs(np.arange(len(source.obs)), np.where(np.isin(genes, fit.fitted), genes, -1))


def pair_with_fit(source: Source, fit: VelocityFit) -> Pairs:
    fitted = fit.data.var.iloc[fit.fitted]
    genes = np.append(fit.fitted, -1)[pair_genes(source.var, fitted).columns]
    _require_overlap(genes, "genes", source.genes, fitted.index, source, fit)
    if named := list(product(_cell_names(source.obs), _cell_names(fit.data.obs))):
        ours, theirs = max(named, key=lambda names: names[0].isin(names[1]).sum())
    else:
        ours, theirs = source.cells, make_index_unique(fit.data.obs.index.astype(str))
    pairs = Pairs(theirs.get_indexer(ours), genes)
    _require_overlap(pairs.cells, "cells", ours, theirs, source, fit)
    identified = named and not all(map(SERIAL_NAME.fullmatch, ours))
    if not identified and _recognised_share(source, fit, pairs) < LEAST_RECOGNISED:
        raise InputError(
            f"{option('velocity')}: the cells of {source.name} ({listing(ours, 2)}) have running numbers or repeated "
            f"names, and their values are not those of their namesakes in {fit.name}. Give the counts that were "
            "fitted, or name the cells by their barcodes on both sides."
        )
    return pairs


def _cell_names(obs: pd.DataFrame) -> list[pd.Index]:
    """The index, and the columns that could stand in for it, where they tell each cell from any other."""
    columns = (obs[column] for column in obs if column_key(column) in NAME_COLUMNS)
    found = [pd.Index(names.to_numpy(str)) for names in (obs.index, *columns)]
    return [names for names in found if names.is_unique and not are_running_numbers(names)]


def _require_overlap(
    positions: np.ndarray, kind: str, ours: pd.Index, theirs: pd.Index, source: Source, fit: VelocityFit
) -> None:
    if (shared := np.count_nonzero(positions >= 0)) < max(LEAST_OVERLAP * min(len(ours), len(theirs)), 1):
        raise InputError(
            f"{option('velocity')}: only {shared:,} {kind} of {source.name} ({listing(ours, 2)}) are in {fit.name} "
            f"({listing(theirs, 2)}). Give the counts that were fitted."
        )


def _recognised_share(source: Source, fit: VelocityFit, pairs: Pairs) -> float:
    """The share of cells whose values are closer to their partner's counts than to those of the cells beside it."""
    genes, found = np.flatnonzero(pairs.genes >= 0), []
    layers = [fit.data.layers[name] for name in LAYERS if name in fit.data.layers] or [fit.data.X]
    groups = chunks(len(fit.clusters), LINE_UP)
    for rows in (groups[at] for at in spread_evenly(np.arange(len(groups)), LINE_UPS)):
        cells = np.flatnonzero((pairs.cells >= rows.start) & (pairs.cells < rows.stop))
        if len(cells := cells[~fit.outliers[pairs.cells[cells]]]) > 1:
            ours, partners = _profiles(source.values[cells][:][:, genes]), pairs.cells[cells] - rows.start
            likeness = [ours @ _profiles(as_csr(layer[rows])[partners][:, pairs.genes[genes]]).T for layer in layers]
            found += np.any([np.diag(each) >= each.max(axis=1) - 1e-9 for each in likeness], axis=0).tolist()
    return float(np.mean(found)) if found else 0.0


def _profiles(values: sparse.csr_matrix) -> np.ndarray:
    """(cells, genes) unit vectors of what sets each cell apart from the others, at any depth."""
    dense = np.abs(values.toarray().astype(float))
    roots = np.sqrt(dense / dense.sum(axis=1, keepdims=True).clip(1e-30))
    roots -= roots.mean(axis=0)
    return roots / np.linalg.norm(roots, axis=1, keepdims=True).clip(1e-30)
