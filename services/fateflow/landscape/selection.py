"""Choosing the genes, and the model that their pseudo-counts are held against."""

from dataclasses import dataclass

import numpy as np

from fateflow.core.expression import cell_ranger_scores, gene_moments, highest, two_sided_scores
from fateflow.landscape.likelihood import ClusterFit, level_histograms
from fateflow.landscape.promoter import Grid, dropout_rate, promoter_grid
from fateflow.landscape.scaling import Expression, pseudo_counts
from fateflow.settings.uncertainty import DataType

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
    mean, variance = gene_moments(expression.blocks())
    if data_type == "droplet":
        genes = highest(cell_ranger_scores(mean, variance), max(wanted, DROPLET_SHORTLIST))
    else:
        mean_where_seen = mean * len(expression.cells) / expression.cells_per_gene()
        genes = highest(two_sided_scores(mean_where_seen, variance), wanted)
    counts = pseudo_counts(expression, data_type, genes)
    pooled = level_histograms(counts)
    rate = dropout_rate(pooled[0]) if dropout else None
    grid = promoter_grid() if rate is None else promoter_grid().with_dropout(rate)
    kept = highest(-ClusterFit.of(pooled, grid).scores[0], wanted)  # Those that one promoter explains worst.
    return Selection(expression.genes[genes[kept]], counts.take(kept, axis=1), grid, rate)
