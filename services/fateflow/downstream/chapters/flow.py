"""Where the cells go: the velocity graph, time, transitions and fates."""

from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.neighbours import nearest_neighbours
from fateflow.downstream.findings import Findings
from fateflow.downstream.inputs.fitted import Fitted
from fateflow.downstream.inputs.study import Study
from fateflow.downstream.plots.scene import Scene
from fateflow.flow.fates import NoFatesError, find_fates
from fateflow.flow.graph import VelocityGraph, graph_arrows, reachable_cells, velocity_graph
from fateflow.flow.subspace import headings_along, headings_of, landmark_cells, step_basis
from fateflow.flow.transitions import cbdir, transition_table
from fateflow.model.ensemble import Model
from fateflow.pl import _flow as plots
from fateflow.rpc.job import Job

MOST_TIME_CV = 10.0  # The CV has no limit at time zero.


class Space(NamedTuple):
    """Where the cells are, and which others each can step to."""

    basis: np.ndarray  # (G, directions)
    places: np.ndarray  # (cells, directions) expected spliced counts
    links: sparse.csr_matrix

    @classmethod
    def of(cls, fitted: Fitted, model: Model) -> "Space":
        basis = step_basis(fitted.layer_rows("Ms", landmark_cells(fitted.time, model.lineage.numpy())))
        places = np.concatenate([chunk @ basis for chunk in fitted.layer_chunks("Ms")])
        return cls(basis, places, reachable_cells(fitted.neighbours))


def record_flow(study: Study, model: Model, space: Space, scene: Scene, findings: Findings, job: Job) -> VelocityGraph:
    settings, fitted = study.settings, study.fitted
    if settings.graph == "mean":
        count, fields = 1, iter([headings_of(fitted.layer_chunks("velocity"), space.basis)])
    else:
        count = settings.draws
        fields = (headings_along(draw, space.basis) for draw in islice(model.velocity_draws(), count))
    job.progress("Velocity graph", 0, count)
    graph = velocity_graph(space.links, space.places, fields, lambda n: job.progress("Velocity graph", int(n), count))
    arrows = graph_arrows(graph.transitions, scene.map.points)
    findings.elements[f"obsm/velocity_{settings.basis}"] = arrows
    findings.elements["uns/velocity_params"] = {"embeddings": [settings.basis]}
    plots.streamlines(scene, arrows)
    plots.arrows(scene, arrows)

    spread = fitted.obs["time_sd"].to_numpy(np.float32)
    findings.cells["time_cv"] = variation = spread / np.maximum(scene.time, spread / MOST_TIME_CV).clip(1e-30)
    findings.summary["median_time_cv"] = float(np.median(variation))
    plots.time(scene, spread, variation)
    _record_transitions(study, model, arrows, scene, findings)
    try:
        _record_fates(study, graph, scene, findings)
    except NoFatesError as error:
        findings.skipped["fates"] = f"CellRank found no terminal states ({error}). Name them with --end-states."
        job.warn(findings.skipped["fates"])
    return graph


def _record_transitions(study: Study, model: Model, arrows: np.ndarray, scene: Scene, findings: Findings) -> None:
    settings, fitted, times = study.settings, study.fitted, model.reported_times
    table = transition_table(
        fitted.direction["transitions"],
        study.transitions,
        scene.clusters,
        times,
        scene.lineages,
        has_direction=scene.verdict != "no_evidence",
    )
    findings.record("transitions", table)
    if table["same_lineage"].any():
        plots.transition_times(scene, table[table["same_lineage"]], times)
    if not study.transitions:
        findings.skipped["cbdir"] = "No known transitions were given (--transitions)."
        return
    k = min(settings.cbdir_neighbours, len(arrows) - 1)
    neighbours, _ = nearest_neighbours(fitted.components, k, seed=settings.seed, threads=settings.thread_count)
    rows = [
        (*pair, *cbdir(scene.clusters == pair[0], scene.clusters == pair[1], neighbours, scene.map.points, arrows), k)
        for pair in study.transitions
    ]
    scores = pd.DataFrame(rows, columns=["from", "to", "cbdir", "boundary_cells", "neighbours"])
    findings.record("cbdir", scores)
    findings.summary["mean_cbdir"] = float(scores["cbdir"].mean()) if scores["boundary_cells"].any() else None
    plots.cbdir(scene, scores)


def _record_fates(study: Study, graph: VelocityGraph, scene: Scene, findings: Findings) -> None:
    fates = find_fates(graph.transitions, scene.clusters, scene.time, scene.lineages, study.end_states)
    names = list(fates.terminal.categories)
    findings.record("macrostates", fates.macrostates)
    findings.summary["terminal_states"] = names
    findings.cells["terminal_state"] = fates.terminal
    findings.elements |= {"obsm/fate_probabilities": fates.probabilities, "uns/terminal_states": names}
    cells = pd.DataFrame(fates.probabilities, columns=[f"to {name}" for name in names])
    findings.write("fates", cells.set_index(study.fitted.obs.index).reset_index(names="cell"))
    order = pd.Series(scene.time).groupby(scene.clusters, observed=True).median().sort_values().index
    by_cluster = cells.groupby(scene.clusters, observed=True).mean().loc[order]
    findings.record("cluster_fates", by_cluster.reset_index(names="cluster"))
    plots.fates(scene, fates)
