"""The computing half of preparing: quality, doublets, embeddings and the choice of clusters."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.columns import with_columns
from fateflow.core.messages import listing
from fateflow.qc.clusters import in_chosen_clusters
from fateflow.qc.doublets import DOUBLET_SCORE, find_doublets
from fateflow.qc.drop_log import DropLog
from fateflow.qc.embedding import Neighbourhood
from fateflow.qc.given_points import set_aside_broken
from fateflow.qc.quality import good_cells
from fateflow.qc.samples import AsRead
from fateflow.qc.subset import cut_down, in_fixed_order
from fateflow.qc.summary import require_enough
from fateflow.settings.prepare import PrepareSettings

logger = logging.getLogger(__name__)

NOTABLE_LOSS = 0.02  # Of a cluster's cells.


def clean_and_embed(
    cells: AnnData, as_read: AsRead, settings: PrepareSettings, log: DropLog, *, annotated: bool
) -> AnnData:
    """The cells to fit, in their input order, with clusters and embeddings. `cells` is used up."""
    given = cells.obs.get("clusters")
    kept = good_cells(cells, settings, log, annotated=annotated)
    work, rows = in_fixed_order(cells, kept)
    if not settings.keep_doublets:
        scores = np.full(cells.n_obs, np.nan)
        scores[rows], doublet = find_doublets(work, settings, log)
        cells.obs = with_columns(cells.obs, doublet_score=scores)
        log.drop_cells(work.obs[doublet], "doublet", scores[rows][doublet], DOUBLET_SCORE)
        kept[rows[doublet]] = False
        work, rows = cut_down(work, ~doublet), rows[~doublet]
    logger.info("Dropped %d poor cells and doublets.", np.count_nonzero(~kept))
    if given is not None:
        warn_of_losses(given, kept, log)
    cells = cut_down(cells, kept)
    require_enough(cells, as_read, settings.min_shared_counts, log)

    _fill_in(cells, work, np.argsort(rows), settings, log)
    del work
    if settings.keep_clusters:
        chosen = in_chosen_clusters(cells.obs["clusters"], settings.keep_clusters)
        log.drop_cells(cells.obs[~chosen], "cluster_not_chosen")
        cells = cut_down(cells, chosen)
    cells.obs["clusters"] = cells.obs["clusters"].cat.remove_unused_categories()
    return cells


def warn_of_losses(clusters: pd.Series, kept: np.ndarray, log: DropLog) -> None:
    before, lost = clusters.value_counts(sort=False), clusters[~kept].value_counts(sort=False)
    notable = before.index[(lost > NOTABLE_LOSS * before).to_numpy()]
    if losses := [f"'{name}' ({lost[name]:,} of {before[name]:,})" for name in notable]:
        log.warn(f"These clusters lost cells as poor or as doublets: {', '.join(losses)}.")


def _fill_in(cells: AnnData, work: AnnData, back: np.ndarray, settings: PrepareSettings, log: DropLog) -> None:
    """Add the clusters, components and UMAP that the user did not bring. `back` undoes the order of `work`."""
    set_aside_broken(cells.obsm, log.warn)
    if "clusters" in cells.obs and "X_pca" in cells.obsm and "X_umap" in cells.obsm:
        return
    logger.info("Embedding %s cells.", f"{cells.n_obs:,}")
    log.listener.progress("Embedding", 0, 2)
    found = Neighbourhood.of(work.X, settings)
    log.listener.progress("Embedding", 1, 2)
    if "clusters" not in cells.obs:
        log.options_used.add("resolution")
        cells.obs["clusters"] = found.clusters()[back]
    if "X_umap" not in cells.obsm:
        if others := [key for key in cells.obsm if not key.endswith("_input")]:
            log.warn(f"You gave no X_umap, so one was made from the counts, and not from your {listing(others)}.")
        cells.obsm["X_umap"] = found.umap()[back]
    cells.obsm.setdefault("X_pca", found.points[back])
    log.listener.progress("Embedding", 2, 2)
