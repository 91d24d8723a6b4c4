"""Pairing a table's cells and genes with those of a fit, by name."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from anndata.utils import make_index_unique

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.landscape.scaling import Expression
from fateflow.landscape.source import Source
from fateflow.landscape.velocity import Fit

LEAST_OVERLAP = 0.5  # Of the smaller of the two sets.


def match_fit(
    source: Source, kept: Expression, fit: Fit, warn: Callable[[str], None]
) -> tuple[Source, Expression, np.ndarray, np.ndarray]:
    """The source with the fit's annotations, what both hold, and each of its cells' and genes' position in the fit."""
    positions = []
    for kind, ours, theirs in (("cells", source.annotations.index, fit.obs.index), ("genes", source.genes, fit.genes)):
        positions.append(make_index_unique(theirs.astype(str)).get_indexer(ours))
        if (shared := np.count_nonzero(positions[-1] >= 0)) < LEAST_OVERLAP * min(len(ours), len(theirs)):
            raise InputError(
                f"--velocity: only {shared:,} {kind} of {source.name} ({listing(ours, 2)}) are in {fit.name} "
                f"({listing(theirs, 2)}). Give the counts that were fitted."
            )
    cell, gene = positions
    if lost := np.count_nonzero(cell[kept.cells] < 0):
        warn(f"{lost:,} cells are not in the fit, and are left out.")
    theirs = fit.obs.reset_index(drop=True).reindex(cell).set_axis(source.annotations.index)
    added = [column for column in theirs if column == fit.cluster_key or column not in source.annotations]
    annotations = source.annotations.assign(**{column: theirs[column] for column in added})
    embedding = fit.embedding[cell] if source.embedding is None and fit.embedding is not None else source.embedding
    kept = kept.of_cells(cell[kept.cells] >= 0).of_genes(gene[kept.genes] >= 0)
    return replace(source, annotations=annotations, embedding=embedding), kept, cell, gene
