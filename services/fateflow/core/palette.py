"""The colour of each cluster, which is the same in every figure."""

import re
from itertools import cycle, islice

import pandas as pd
from anndata import AnnData

from fateflow.core.columns import as_labels

# Okabe and Ito's eight (2008), with indigo for their black, then six of Paul Tol's.
CATEGORICAL = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#F0E442"),
    *("#882255", "#88CCAA", "#666633", "#BBAAEE", "#FFAABB", "#555555"),
)
HEX_COLOUR = re.compile(r"#[0-9a-f]{6}(?:[0-9a-f]{2})?", re.IGNORECASE)


def category_colours(count: int) -> list[str]:
    """They repeat after 14, so a figure with many categories must also name them in place."""
    return list(islice(cycle(CATEGORICAL), count))


def cluster_colours(adata: AnnData, key: str | None) -> dict[str, str]:
    """`#rrggbb` for each label of `obs[key]`, in their order: those of `uns[key + "_colors"]`, or else ours."""
    if key not in adata.obs:
        return {}
    column = adata.obs[key]
    names, given = as_labels(column).categories, list(map(str, adata.uns.get(f"{key}_colors", ())))
    own = dict(zip(names, category_colours(len(names)), strict=True))
    if not isinstance(column.dtype, pd.CategoricalDtype) or len(given) != len(column.cat.categories):
        return own
    theirs = dict(zip(as_labels(column.cat.categories.to_series()), given, strict=True))
    return {name: theirs[name][:7] for name in names} if all(map(HEX_COLOUR.fullmatch, given)) else own
