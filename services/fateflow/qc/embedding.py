"""Filling in what the user did not bring: principal components, clusters and a UMAP."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.neighbours import leiden_clusters, nearest_neighbours, umap_layout
from fateflow.qc.expression import Projection
from fateflow.qc.subset import cell_sums
from fateflow.settings.prepare import PrepareSettings

logger = logging.getLogger(__name__)

NEIGHBOURS = 15


def add_embeddings(cells: AnnData, has_clusters: bool, settings: PrepareSettings) -> None:
    """Add `obsm["X_pca"]`, `obsm["X_umap"]` and `obs["clusters"]` where they are missing, from the totals in X.

    The user's components never shape our clusters. They may come from one layer, and the fit's test of direction
    needs clusters that know nothing of the split between the layers.
    """
    if has_clusters and "X_pca" in cells.obsm and "X_umap" in cells.obsm:
        return
    logger.info("Embedding %s cells.", f"{cells.n_obs:,}")
    projection = Projection.fit(cells.X, settings.seed)
    points = projection.project(cells.X[:, projection.genes], cell_sums(cells.X))
    cells.obsm.setdefault("X_pca", points)
    k = min(NEIGHBOURS, cells.n_obs - 1)
    neighbours, distances = nearest_neighbours(points, k, seed=settings.seed, threads=settings.thread_count)
    if not has_clusters:
        labels = leiden_clusters(neighbours, settings.resolution, settings.seed)
        cells.obs["clusters"] = pd.Categorical.from_codes(labels, np.arange(labels.max() + 1).astype(str))
    if "X_umap" not in cells.obsm:
        cells.obsm["X_umap"] = umap_layout(points, neighbours, distances, settings.seed)
