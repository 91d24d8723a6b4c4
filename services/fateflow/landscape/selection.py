"""Choosing the genes, and the model that their pseudo-counts are held against."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fateflow.landscape.likelihood import ClusterFit, level_histograms
from fateflow.landscape.promoter import Grid, dropout_rate, promoter_grid
from fateflow.landscape.scaling import Expression, pseudo_counts
from fateflow.settings.uncertainty import DataType

MEAN_BINS = 20
DROPLET_SHORTLIST = 1000


@dataclass(frozen=True)
class Selection:
    genes: np.ndarray  # Columns of the table, in its order.
    counts: np.ndarray  # (cells, genes) pseudo-counts
    grid: Grid
    dropout_rate: float | None


def select_genes(expression: Expression, data_type: DataType, top: float, *, dropout: bool) -> Selection:
    """Keep the `top` most variable genes, or that share of them if it is 1 or less."""
    wanted = max(1, int(top * len(expression.genes) + 0.5)) if top <= 1 else int(top)
    if data_type == "droplet":
        genes = _best(_droplet_scores(expression), max(wanted, DROPLET_SHORTLIST))
    else:
        genes = _best(_dispersion_scores(expression), wanted)
    counts = pseudo_counts(expression, data_type, genes)
    pooled = level_histograms(counts)
    rate = dropout_rate(pooled[0]) if dropout else None
    grid = promoter_grid() if rate is None else promoter_grid().with_dropout(rate)
    kept = _best(-ClusterFit.of(pooled, grid).scores[0], wanted)  # Those that one promoter explains worst.
    return Selection(expression.genes[genes[kept]], np.ascontiguousarray(counts[:, kept]), grid, rate)


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions of the highest scores, in their own order. NaN ranks last."""
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def _dispersion_scores(expression: Expression) -> np.ndarray:
    mean, variance = expression.moments()
    mean_where_seen = mean * len(expression.cells) / expression.cells_per_gene()
    dispersion = pd.Series(variance / mean_where_seen)
    edges = np.linspace(mean_where_seen.min(), mean_where_seen.max(), MEAN_BINS + 1)[1:-1]
    peers = dispersion.groupby(np.digitize(mean_where_seen, edges))
    return ((dispersion - peers.transform("mean")) / peers.transform("std")).abs().fillna(0).to_numpy()


def _droplet_scores(expression: Expression) -> np.ndarray:
    """The normalised dispersion of Zheng et al. 2017, Nature Communications 8:14049."""
    mean, variance = expression.moments()
    dispersion = pd.Series(variance / mean)
    bins = np.digitize(mean, np.quantile(mean, np.linspace(0.1, 1, 19)), right=True)
    deviation = (dispersion - dispersion.groupby(bins).transform("median")).abs()
    return (deviation / deviation.groupby(bins).transform("median").replace(0, np.nan)).to_numpy()
