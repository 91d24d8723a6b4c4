"""What a fit says of its cells and genes, under the names that scanpy, scVelo and CellRank read."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from anndata import AnnData

from fateflow.core.counts import spread_evenly
from fateflow.core.fit_view import TABLE
from fateflow.core.matrices import as_points
from fateflow.core.neighbours import nearest_neighbours, neighbour_matrix
from fateflow.core.progress import Listener
from fateflow.core.signatures import Signatures
from fateflow.lineage.course import Course
from fateflow.lineage.geometry import COMPONENTS
from fateflow.lineage.problem import FitProblem
from fateflow.lineage.quality import careful_verdict
from fateflow.lineage.record import cell_columns, direction_record
from fateflow.model.gene_check import check_genes
from fateflow.model.layers import table_of
from fateflow.model.saved import SavedFit
from fateflow.model.signatures import extended_signatures
from fateflow.model.summaries import Summaries

NEIGHBOURS = 30
OWN_COMPONENTS = "X_pca_fit"
# The user's components keep samples apart if they give under this share of our neighbours in other samples.
LEAST_MIXING, CELLS_FOR_MIXING = 0.7, 3000


@dataclass(frozen=True)
class Results:
    found: AnnData  # Cells x fitted genes. It holds only what is ours, and no layers.
    summaries: Summaries
    signatures: Signatures
    direction: dict[str, Any]
    batches: dict[str, Any]


def summarise(
    problem: FitProblem, course: Course, fit: SavedFit, listener: Listener, is_sketch: bool = False
) -> Results:
    """A sketch gets no neighbours, and its caveats wait until all cells are counted."""
    settings, dataset = problem.settings, problem.dataset
    summaries = Summaries(fit.posterior, settings.seed, settings.thread_count, outlier=course.places[0] < 0)
    if course.cycle:  # The fit has the last word on which cells cycle.
        course = replace(course, cycle=replace(course.cycle, phase=summaries.cells["cycle_phase"].to_numpy()))
    direction, batches = careful_verdict(problem, course, summaries.cells["time"].to_numpy())
    columns = cell_columns(problem, course, direction)
    with warnings.catch_warnings(action="ignore"):  # Of repeated names, which are the user's to keep.
        found = AnnData(
            obs=summaries.cells.assign(**columns).set_axis(dataset.obs.index),
            var=summaries.genes.join(check_genes(summaries, dataset.counts)).set_axis(dataset.var.index),
            obsm=summaries.branches(),
            varm={"signature": summaries.signatures()} | summaries.batch_effects(),
            uns={"modules": summaries.modules().rename(index=str), "direction": direction_record(direction)},
        )
    found.uns[TABLE] = table_of(summaries, fit.genes)
    use_rep, points = _components(problem, course, found, listener)
    if not is_sketch:
        add_neighbours(found, use_rep, points, settings.thread_count)
    found.uns["fit"] = {"cluster_key": problem.cluster_key, "time_origin": summaries.origin, "use_rep": use_rep}
    found.uns["fit"]["own_clusters"] = problem.hints.labels is None
    found.uns["fit"] |= {"time_key": settings.time_key} if settings.time_key else {}
    if fit.posterior.has_cycle:
        found.uns["fit"]["cycle_period"] = 2 * np.pi / float(fit.posterior.loc["cycle_speed"].exp())
    for text in (*fit.record["training"]["warnings"], *(() if is_sketch else direction["caveats"])):
        listener.warn(text)
    signatures = extended_signatures(problem.whole, summaries, course.clusters, direction["verdict"])
    return Results(found, summaries, signatures, direction, batches)


def _components(problem: FitProblem, course: Course, found: AnnData, listener: Listener) -> tuple[str, np.ndarray]:
    """The key and the points in which neighbours are sought. Ours are added to `found` where they are needed."""
    given = problem.dataset.obsm
    if "X_pca" not in given:
        found.obsm["X_pca"] = course.components
    if problem.settings.use_rep and problem.embedding is not None:
        return problem.settings.use_rep, problem.embedding
    if "X_pca" not in given:
        return "X_pca", course.components
    points = as_points(given["X_pca"])
    if points is None or not np.isfinite(points).all():
        reason = "it does not give every cell a place"
    elif _keeps_samples_apart(points, course.components, problem.dataset.counts.batch):
        reason = "it keeps the samples apart"
    else:
        return "X_pca", points  # Their UMAP is drawn from these.
    listener.warn(f"The neighbours come from obsm['{OWN_COMPONENTS}'] and not from obsm['X_pca'], since {reason}.")
    found.obsm[OWN_COMPONENTS] = course.components
    return OWN_COMPONENTS, course.components


def _keeps_samples_apart(points: np.ndarray, ours: np.ndarray, batch: np.ndarray) -> bool:
    if not batch.any():
        return False
    cells, mixing = spread_evenly(np.arange(len(batch)), CELLS_FOR_MIXING), []
    for each in (points[cells, :COMPONENTS], ours[cells]):
        near = nearest_neighbours(each, min(NEIGHBOURS, len(cells) - 1), seed=0, threads=1)[0]
        mixing.append((batch[cells][near] != batch[cells, None]).mean())
    return mixing[0] < LEAST_MIXING * mixing[1]


def add_neighbours(found: AnnData, use_rep: str, points: np.ndarray, threads: int) -> None:
    k = min(NEIGHBOURS, len(points) - 1)  # scanpy counts the cell itself among its neighbours.
    others, distances = nearest_neighbours(points[:, :COMPONENTS].astype(np.float32), k - 1, seed=0, threads=threads)
    links = neighbour_matrix(others)
    found.obsp["distances"] = neighbour_matrix(others, np.maximum(distances, 1e-6).astype(np.float32))
    found.obsp["connectivities"] = (links + links.T) / 2
    found.uns["neighbors"] = {
        "connectivities_key": "connectivities",
        "distances_key": "distances",
        "params": {"n_neighbors": k, "method": "knn", "metric": "euclidean", "use_rep": use_rep},
    }
