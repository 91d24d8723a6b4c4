"""The computing half of `prepare`: quality, doublets, embeddings and the choice of clusters."""

import logging

import numpy as np
from anndata import AnnData

from fateflow.core.columns import with_columns
from fateflow.core.genes import without_version
from fateflow.qc.clusters import in_chosen_clusters
from fateflow.qc.doublets import DOUBLET_SCORE, MIN_CELLS, doublet_scores
from fateflow.qc.drop_log import Ledger
from fateflow.qc.embedding import add_embeddings
from fateflow.qc.quality import add_quality_measures, passes_quality
from fateflow.qc.subset import cut_down
from fateflow.qc.summary import AsRead, require_enough
from fateflow.settings.prepare import PrepareSettings

logger = logging.getLogger(__name__)

PLATE_DEPTH = 200_000  # Median counts a cell. Only reads from plates reach it, not molecules from droplets.


def clean_and_embed(
    cells: AnnData, has_clusters: bool, as_read: AsRead, settings: PrepareSettings, ledger: Ledger
) -> AnnData:
    """The cells to fit, in their input order, with clusters and embeddings. `cells` is used up."""
    add_quality_measures(cells)
    _drop_broken_embeddings(cells, ledger)
    # Tools list cells and genes in orders of their own. Working in a fixed one gives each the same result.
    cell_order = np.lexsort([cells.obs[column].to_numpy(str) for column in ("barcode", "sample")])
    gene_order = np.argsort(without_version(cells.var["gene_id"]).to_numpy(str), kind="stable")
    good = cell_order[passes_quality(cells.obs, has_clusters, settings, ledger)[cell_order]]
    work = AnnData(cells.X[good][:, gene_order], obs=cells.obs.iloc[good])
    work.X.sort_indices()
    for key, embedding in cells.obsm.items():
        work.obsm[key] = embedding[good]

    if not settings.keep_doublets:
        scores = _score_doublets(work, settings, ledger)
        work.obs = with_columns(work.obs, doublet_score=scores)
        doublet = scores > DOUBLET_SCORE
        ledger.drop_cells(work.obs[doublet], "doublet", scores[doublet], DOUBLET_SCORE)
        work = cut_down(work, ~doublet)
    logger.info("Dropped %d poor cells and %d doublets.", cells.n_obs - len(good), len(good) - work.n_obs)
    cells = cut_down(cells, cells.obs_names.isin(work.obs_names))
    require_enough(cells, as_read, settings.min_shared_counts, ledger)

    add_embeddings(work, has_clusters, settings)
    del work.X
    if settings.keep_clusters:
        chosen = in_chosen_clusters(work.obs["clusters"], settings.keep_clusters)
        ledger.drop_cells(work.obs[~chosen], "cluster_not_chosen")
        work = work[chosen]
    kept = cut_down(cells, cells.obs_names.isin(work.obs_names))
    work = work[kept.obs_names]
    kept.obs = work.obs.assign(clusters=work.obs["clusters"].cat.remove_unused_categories())
    kept.obsm = {key: np.array(embedding) for key, embedding in work.obsm.items()}
    return kept


def _drop_broken_embeddings(cells: AnnData, ledger: Ledger) -> None:
    for key in ("X_pca", "X_umap"):
        if key in cells.obsm and not np.isfinite(cells.obsm[key]).all():
            ledger.warn(f"Your {key} has missing values, so a new one was computed.")
            del cells.obsm[key]


def _score_doublets(cells: AnnData, settings: PrepareSettings, ledger: Ledger) -> np.ndarray:
    """Sample by sample, since only cells of one library can share a droplet. NaN where a sample was not searched."""
    scores = np.full(cells.n_obs, np.nan)
    for sample, rows in cells.obs.groupby("sample", observed=True).indices.items():
        if len(rows) < MIN_CELLS:
            ledger.warn(
                f"'{sample}' was not searched for doublets: it has {len(rows)} cells, and {MIN_CELLS} are needed."
            )
        elif cells.obs["total_counts"].iloc[rows].median() > PLATE_DEPTH:
            ledger.warn(f"'{sample}' was not searched for doublets: its depth is that of plates, not of droplets.")
        else:
            logger.info("%s: looking for doublets among %s cells.", sample, f"{len(rows):,}")
            scores[rows] = doublet_scores(cells.X[rows], settings.seed, settings.thread_count)
    return scores
