"""The genes that the user named, and the names on display."""

import re
from collections.abc import Callable, Iterable

import pandas as pd
from anndata.utils import make_index_unique

from fateflow.core.columns import with_columns
from fateflow.core.genes import GeneNames
from fateflow.core.messages import listing

SEPARATORS = re.compile(r"""[\s,;|"'\[\]]+""")  # Lists are pasted from spreadsheets, papers, R and Python.


def mark_named_genes(var: pd.DataFrame, options: Iterable[str], warn: Callable[[str], None]) -> pd.DataFrame:
    """`var` with `keep`: the genes that the options name by symbol or id, and those that were marked before."""
    options = list(options)
    marked = pd.Series(False, var.index)
    if "keep" in var and pd.api.types.is_bool_dtype(var["keep"]):
        var, marked = var.drop(columns="keep"), var["keep"].fillna(False).astype(bool)
    if options:
        genes = GeneNames(var)
        names = [name for text in options for name in ([text] if genes.find(text) else SEPARATORS.split(text)) if name]
        marked = marked | genes.mark(names)
        if absent := genes.absent(names):
            warn(f"These genes to keep are absent, or have no counts in the cells kept: {listing(absent, 1000)}.")
    return with_columns(var, keep=marked.to_numpy())


def display_names(var: pd.DataFrame) -> pd.Index:
    """The symbols. Where one stands for several ids, each becomes `symbol_id`."""
    symbols, ids = var["gene_symbol"], var["gene_id"]
    shared = symbols.duplicated(keep=False) & (symbols != ids)
    return make_index_unique(pd.Index(symbols.where(~shared, symbols + "_" + ids).to_numpy()))
