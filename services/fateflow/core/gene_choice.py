"""Which genes are fitted, and why each other one is not."""

import numpy as np
import pandas as pd

from fateflow.core.counts import Counts, chunks
from fateflow.core.dataset import Dataset
from fateflow.core.expression import at_depth, gene_moments, seurat_scores
from fateflow.core.limits import MIN_GENES, shared_counts
from fateflow.errors import InputError
from fateflow.settings.spelling import option

FITTED = "fitted"


def choose_genes(dataset: Dataset, most: int, min_shared_counts: int) -> pd.DataFrame:
    """A row for every gene, with its `status`. Genes marked in `var["keep"]` stay if they have any count."""
    counts = dataset.counts
    shared = shared_counts(counts.unspliced, counts.spliced)
    seen = sum(layer.getnnz(axis=0) for layers in counts.in_chunks() for layer in layers) > 0
    enough = seen & (shared >= min_shared_counts)
    if enough.sum() < MIN_GENES:
        raise InputError(
            f"{dataset.name} has too few genes to fit: {enough.sum()} of {counts.genes:,} have {min_shared_counts} "
            f"counts in cells that show both layers, and {MIN_GENES} are needed. For shallow data, lower "
            f"{option('min_shared_counts')}."
        )
    status = np.where(enough, FITTED, np.where(seen, "too few shared counts", "no counts")).astype(object)
    if enough.sum() > most:
        ranked = np.flatnonzero(enough)[np.argsort(-normalised_dispersion(counts, enough), kind="stable")]
        status[ranked[most:]] = "not variable enough"
    if "keep" in dataset.var and pd.api.types.is_bool_dtype(dataset.var["keep"]):
        status[seen & dataset.var["keep"].to_numpy(bool, na_value=False)] = FITTED
    return pd.DataFrame({"gene": dataset.var.index, "shared_counts": shared, "status": status})


def normalised_dispersion(counts: Counts, genes: np.ndarray) -> np.ndarray:
    """Seurat's score (Satija et al. 2015) of unspliced + spliced, so that it favours no split between the two."""
    totals = (counts.both_layers(cells)[:, genes] for cells in chunks(counts.cells))
    return seurat_scores(*gene_moments(at_depth(chunk, 1e4, dtype=float) for chunk in totals))
