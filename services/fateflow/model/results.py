"""What a fit says of its cells and genes, under the names that scanpy, scVelo and CellRank read."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from fateflow.core.columns import moved_columns
from fateflow.core.neighbours import neighbour_matrix
from fateflow.core.progress import Listener
from fateflow.core.signatures import Signatures
from fateflow.errors import DivergedError
from fateflow.lineage.course import Course
from fateflow.lineage.manifold import COMPONENTS, Manifold
from fateflow.lineage.record import direction_record
from fateflow.model import quality
from fateflow.model.gene_check import check_genes
from fateflow.model.problem import FitProblem
from fateflow.model.saved import SavedFit
from fateflow.model.signatures import extended_signatures
from fateflow.model.summaries import Summaries, Tile


@dataclass(frozen=True)
class Results:
    found: AnnData  # Cells x fitted genes. It holds only what is ours, and no layers.
    summaries: Summaries
    signatures: Signatures
    direction: dict[str, Any]
    batches: dict[str, Any]

    def tiles(self, listener: Listener, threads: int) -> Iterator[Tile]:
        """The layers, a part at a time, so that no cells x genes array need be in memory."""
        done = 0
        for tile in self.summaries.layers(threads):
            for name, values in tile.layers.items():
                if not np.isfinite(values).all():
                    raise DivergedError(f"The posterior gives a '{name}' that is not finite, so nothing was written.")
            yield tile
            done += tile.layers["velocity"].size
            listener.progress("Summarising", 100 * done // (self.found.n_obs * self.found.n_vars), 100)


def summarise(problem: FitProblem, course: Course, fit: SavedFit, listener: Listener) -> Results:
    settings, dataset = problem.settings, problem.dataset
    summaries, manifold, clusters = (
        Summaries(fit.posterior, settings.seed, settings.thread_count),
        course.survey.manifold,
        course.clusters,
    )
    with warnings.catch_warnings(action="ignore"):  # Of repeated names, which are the user's to keep.
        found = AnnData(
            obs=summaries.cells.set_axis(dataset.obs.index),
            var=summaries.genes.join(check_genes(summaries, dataset.counts)).set_axis(dataset.var.index),
            obsm={} if "X_pca" in dataset.obsm else {"X_pca": manifold.points},
            varm={"signature": summaries.signatures()},
            uns={"modules": summaries.modules().rename(index=str)},
        )
    if (given := dataset.obsm.get("X_pca")) is not None:
        points = np.asarray(given.toarray() if sparse.issparse(given) else given, np.float32).reshape(found.n_obs, -1)
        if points.size and np.isfinite(points).all():
            manifold = Manifold.around(points[:, :COMPONENTS], settings.thread_count)
    _add_neighbours(found, manifold)

    time, cluster_key = found.obs["time"].to_numpy(), settings.cluster_key or "clusters"
    if problem.clusters is None:
        cluster_key = "fit_clusters" if "clusters" in dataset.obs else "clusters"
        found.obs[cluster_key] = clusters
    batches = quality.batch_report(dataset, time)
    direction = course.direction(time, dataset.var.index.to_numpy(str))
    direction["unspliced_share"] = quality.unspliced_shares(problem.whole.counts.layer_totals, dataset, clusters)
    direction["caveats"] = quality.caveats(direction["unspliced_share"]["by_sample"], batches)
    found.uns["direction"] = direction_record(direction)
    found.uns["fit"] = {"cluster_key": cluster_key, "time_origin": summaries.origin, "use_rep": "X_pca"}
    found.uns["fit"] |= {"time_key": settings.time_key} if settings.time_key else {}
    for text in (*fit.record["training"]["warnings"], *direction["caveats"]):
        listener.warn(text)
    signatures = extended_signatures(problem.whole, summaries, clusters, direction["verdict"])
    return Results(found, summaries, signatures, direction, batches)


def set_aside(given: pd.DataFrame, ours: pd.DataFrame, listener: Listener) -> dict[str, str]:
    """New names for the user's columns that ours would replace."""
    moved = moved_columns(given, ours)
    for name, kept in moved.items():
        listener.warn(f"The input's column '{name}' is now '{kept}', as the fit writes its own.")
    return moved


def _add_neighbours(result: AnnData, manifold: Manifold) -> None:
    k = manifold.neighbours.shape[1]  # scanpy counts the cell itself among its neighbours.
    others, distances = manifold.neighbours[:, :-1], manifold.distances[:, :-1]
    links = neighbour_matrix(others)
    result.obsp["distances"] = neighbour_matrix(others, np.maximum(distances, 1e-6).astype(np.float32))
    result.obsp["connectivities"] = (links + links.T) / 2
    result.uns["neighbors"] = {
        "connectivities_key": "connectivities",
        "distances_key": "distances",
        "params": {"n_neighbors": k, "method": "knn", "metric": "euclidean", "use_rep": "X_pca"},
    }
