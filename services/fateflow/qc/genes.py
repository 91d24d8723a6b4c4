"""Gene names: the key on which samples are merged, the genes that the user named, and the names on display."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from fateflow.core.columns import split_options
from fateflow.core.genes import without_version
from fateflow.core.messages import listing
from fateflow.qc.drop_log import Ledger


def mark_named_genes(var: pd.DataFrame, options: Iterable[str], ledger: Ledger) -> np.ndarray:
    """Which genes the user named, by symbol or id. Letter case decides only where it has to."""
    wanted = pd.Series(list(filter(None, split_options(options))), dtype=str)
    names = np.column_stack([var["gene_symbol"], without_version(var["gene_id"])]).astype(str)
    lowered = np.char.lower(names)
    marked, absent = np.zeros(len(var), dtype=bool), []
    for typed, name in zip(wanted, without_version(wanted), strict=True):
        exact = (names == name).any(axis=1)
        matches = exact if exact.any() else (lowered == name.lower()).any(axis=1)
        marked |= matches
        if not matches.any():
            absent.append(typed)
    if absent:
        ledger.warn(f"These genes to keep are absent, or have no counts in the cells kept: {listing(absent, 1000)}.")
    return marked


def display_names(var: pd.DataFrame) -> pd.Index:
    """The symbols. Where one stands for several ids, each becomes `symbol_id`."""
    symbols, ids = var["gene_symbol"], var["gene_id"]
    shared = symbols.duplicated(keep=False) & (symbols != ids)
    return make_index_unique(pd.Index(symbols.where(~shared, symbols + "_" + ids).to_numpy()))
