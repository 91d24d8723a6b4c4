"""`ff.tl.velocity_graph` and `ff.tl.transitions`"""

from collections.abc import Sequence
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.fit_view import FitView
from fateflow.core.labels import find_steps
from fateflow.core.messages import listing
from fateflow.core.notebook import notebook_call
from fateflow.errors import InputError
from fateflow.flow import graph as graphs
from fateflow.flow.space import arrows_on, speeds
from fateflow.flow.subspace import headings_along, headings_of
from fateflow.flow.transitions import cbdir, cluster_times, time_variation, transition_table
from fateflow.settings.spelling import option
from fateflow.tl._analysis import Analysis, begin


def velocity_graph(
    adata: AnnData,
    *,
    draws: int = 100,
    graph: Literal["draws", "mean"] = "draws",
    basis: str = "umap",
    seed: int = 0,
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    progress: bool = True,
) -> AnnData | None:
    """Work out where each cell is likely to step next, and its arrow on an embedding (Bergen et al. 2020).

    Reads what `ff.tl.velocity` wrote, for the genes in `var["velocity_genes"]`. The neighbours are the fit's own, and
    yours are neither used nor changed.

    Parameters
    ----------
    adata
        Fitted cells.
    draws
        Posterior draws that the graph is averaged over. The arrows are those of their mean, `layers["velocity"]`.
    graph
        "mean" gives scVelo's single graph of the mean velocity instead.
    basis
        The embedding, as in `obsm["X_umap"]`. A missing UMAP is made, with `seed`.
    key
        The `key_added` of the fit, or of an earlier analysis of it, to read. Unset: `key_added` if that holds one,
        or else "velocity".
    key_added
        Prefix of the keys written. Unset: `key`.
    copy
        Return a copy, and leave `adata` as it is.

    Returns
    -------
    Writes `uns["velocity_graph"]` and `uns["velocity_graph_neg"]` (mean cosines, for scVelo),
    `obsp["velocity_transitions"]` (probabilities, for CellRank's `PrecomputedKernel`), `obsm["velocity_umap"]`,
    `obs["speed"]` and `uns["velocity_params"]`. With a cycle, `obsp["differentiation_transitions"]` leaves its turning
    out. Above 50,000 cells the graph joins a sample, and every other cell steps to its nearest in that.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> adata.obsm["velocity_umap"].shape == (adata.n_obs, 2)
    True
    """
    options = {"draws": draws, "graph": graph, "basis": basis, "seed": seed, "threads": threads}
    with notebook_call(threads, progress) as listener:
        analysis = begin(adata, key, key_added, copy, listener, **options)
        add_graph(analysis)
    return analysis.view.adata if copy else None


def transitions(
    adata: AnnData,
    *,
    transitions: str | Sequence[str] = (),
    cbdir_neighbours: int = 30,
    basis: str = "umap",
    seed: int = 0,
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Time each transition between clusters, and score the arrows across the known ones (CBDir).

    Reads what `ff.tl.velocity` wrote, and for known transitions the arrows of `ff.tl.velocity_graph`.

    Parameters
    ----------
    transitions
        Known transitions: 'A -> B, C -> D', a chain 'A -> B -> C' or a fork 'A -> B, C'.
    cbdir_neighbours
        Neighbours that CBDir looks at.
    adata, basis, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the tables `transitions`, `cluster_times` and `cbdir` to `uns["downstream"]`, and `obs["time_cv"]`.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> ff.tl.transitions(adata, transitions="stage2 -> stage3")
    >>> adata.uns["downstream"]["cbdir"][["from", "to"]].to_numpy().tolist()
    [['stage2', 'stage3']]
    """
    options = {"transitions": transitions, "cbdir_neighbours": cbdir_neighbours, "basis": basis}
    with notebook_call(threads) as listener:
        analysis = begin(adata, key, key_added, copy, listener, seed=seed, threads=threads, **options)
        texts, labels = analysis.settings.transitions, list(analysis.view.clusters.categories)
        _require_the_fits_names(analysis.view)
        add_transitions(analysis, find_steps(texts, labels, option("transitions"), analysis.view.name))
    return analysis.view.adata if copy else None


def _require_the_fits_names(view: FitView) -> None:
    """A fit names its transitions by the clusters as they were then. A reference or a sketch may have lacked some."""
    by_cluster = view.of_fit("uns", "direction").get("unspliced_share_by_cluster")
    is_of_others = view.of_fit("uns", "projection") is not None or view.of_fit("obs", "in_sketch") is not None
    if by_cluster is None or is_of_others:
        return
    if new := [name for name in view.clusters.categories if name not in by_cluster.index]:
        raise InputError(f"The clusters {listing(new)} were renamed or added since the fit. Run ff.tl.velocity again.")


def add_graph(analysis: Analysis) -> None:
    basis, sketch, embedding, sampled = analysis.settings.basis, analysis.sketch, analysis.embedding, analysis.sampled
    has_cycle = sampled.view.has_layer("velocity_differentiation")
    cosines, chances = _differentiation_graph(sampled, "velocity_differentiation" if has_cycle else "velocity")
    space = sampled.space
    field = headings_of(sampled.view.layer_chunks("velocity"), space.basis)
    if has_cycle:
        analysis.put("obsp", {"differentiation_transitions": sketch.walk(chances.copy())})
        analysis.record["fate_walk"] = "differentiation_transitions"
        turning = graphs.velocity_graph(space.links, space.places, [field], lambda _: None)
        rows = np.repeat(np.isfinite(sampled.view.cycle_phase), np.diff(space.links.indptr))
        cosines.data[rows], chances.data[rows] = turning.cosines.data[rows], turning.transitions.data[rows]
    forwards, backwards = map(sketch.links, graphs.by_sign(cosines))
    # scVelo draws the arrows of the embeddings that are listed here, and works out its own for any other.
    params = {"embeddings": [basis]}
    analysis.put("uns", {"velocity_graph": forwards, "velocity_graph_neg": backwards, "velocity_params": params})
    analysis.put("obsp", {"velocity_transitions": sketch.walk(chances)})
    analysis.put("obsm", {f"velocity_{basis}": sketch.values(space.arrows(field, embedding[sketch.cells]))})
    analysis.put("obs", {"speed": sketch.values(speeds(sampled.view))})
    if not sketch.is_whole:
        analysis.record["sketch_cells"] = len(sketch.cells)


def _differentiation_graph(analysis: Analysis, layer: str) -> graphs.VelocityGraph:
    view, settings, space = analysis.view, analysis.settings, analysis.space
    if settings.graph == "mean":
        count, fields = 1, iter([headings_of(view.layer_chunks(layer), space.basis)])
    else:
        count = settings.draws
        draws = analysis.ensemble.velocity_draws(view.velocity_genes)
        fields = (headings_along(draw, space.basis) for draw in islice(draws, count))

    def advance(done: float) -> None:
        analysis.listener.progress("Velocity graph", int(done), count)

    advance(0)
    return graphs.velocity_graph(space.links, space.places, fields, advance)


def add_transitions(analysis: Analysis, known: Sequence[tuple[str, str]]) -> None:
    view, sampled = analysis.view, analysis.sampled
    scores = _cbdir_table(analysis, known) if known else None
    fitted, times = view.of_fit("uns", "direction")["transitions"], sampled.ensemble.reported_times
    table = transition_table(fitted, known, sampled.view.clusters, times, sampled.lineages, view.verdict)
    analysis.put_table("transitions", table)
    analysis.put_table("cluster_times", cluster_times(table, sampled.view.clusters, times))
    analysis.put("obs", {"time_cv": time_variation(view.time, view.time_sd)})
    analysis.record.pop("cbdir", None)
    if scores is not None:
        analysis.put_table("cbdir", scores)


def _cbdir_table(analysis: Analysis, known: Sequence[tuple[str, str]]) -> pd.DataFrame:
    view, settings, cells = analysis.sampled.view, analysis.settings, analysis.sketch.cells
    arrows, points = arrows_on(analysis.view, settings.basis)[cells], analysis.embedding[cells]
    neighbours, _ = view.nearest(settings.cbdir_neighbours, settings.seed)
    rows = [
        (a, b, *cbdir(view.clusters == a, view.clusters == b, neighbours, points, arrows), neighbours.shape[1])
        for a, b in known
    ]
    if apart := [f"{a} -> {b}" for a, b, score, *_ in rows if np.isnan(score)]:
        analysis.listener.warn(f"These transitions get no CBDir, as their clusters do not touch: {listing(apart)}.")
    return pd.DataFrame(rows, columns=["from", "to", "cbdir", "boundary_cells", "neighbours"])
