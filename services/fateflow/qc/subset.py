"""Cutting counts down, and putting them in a fixed order."""

import numpy as np
from anndata import AnnData

from fateflow.core.genes import without_version
from fateflow.core.matrices import layers_of


def cut_down(counts: AnnData, kept: np.ndarray, *, genes: bool = False) -> AnnData:
    """The cells, or genes, that are marked. `counts` is used up a matrix at a time, so that it is never held twice."""
    if kept.all():
        return counts
    index = (slice(None), kept) if genes else kept
    layers = {name: counts.layers.pop(name) for name in layers_of(counts)}
    totals, counts.X = counts.X, None
    rest = counts[index].copy()
    rest.X = None if totals is None else totals[index]
    del totals
    for name in list(layers):
        rest.layers[name] = layers.pop(name)[index]
    return rest


def in_fixed_order(cells: AnnData, kept: np.ndarray | None = None) -> tuple[AnnData, np.ndarray]:
    """A copy of the totals and `obs` of the `kept` cells, and where each was.

    Tools list cells and genes in orders of their own. Working in a fixed one gives each the same result.
    """
    rows = np.lexsort([cells.obs[column].to_numpy(str) for column in ("barcode", "sample")])
    rows = rows if kept is None else rows[kept[rows]]
    totals = cells.X[rows][:, np.argsort(without_version(cells.var["gene_id"]).to_numpy(str), kind="stable")]
    return AnnData(totals, obs=cells.obs.iloc[rows].copy()), rows
