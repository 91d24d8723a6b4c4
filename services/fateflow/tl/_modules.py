"""`ff.tl.modules` and `ff.tl.transcription`"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.fit_view import commonest
from fateflow.core.genes import GeneNames
from fateflow.core.messages import listing
from fateflow.core.notebook import notebook_call
from fateflow.errors import InputError
from fateflow.flow.graph import graph_arrows
from fateflow.flow.subspace import headings_along
from fateflow.modules.activity import STATES, Modules, describe_modules
from fateflow.modules.choices import find_genes, find_lists
from fateflow.modules.flags import CYCLE_GENES, flag_modules
from fateflow.modules.markers import Markers
from fateflow.modules.transcription import transcription_rates
from fateflow.settings.spelling import option
from fateflow.tl._analysis import Analysis, begin

NAMED_GENES = 10
NEAR_PEAK = 0.8
DEFAULT_PLOTTED_GENES = 6


def modules(
    adata: AnnData,
    *,
    tfs: Iterable[str] | None = None,
    orthologues: Iterable[tuple[str, str]] = (),
    basis: str = "umap",
    seed: int = 0,
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Describe each module: where it is active, its markers and factors, and its own arrows (Aivazidis et al. 2025).

    Reads what `ff.tl.velocity` wrote.

    Parameters
    ----------
    tfs
        Names of transcription factors, to rank for each module.
    orthologues
        Pairs of one of your genes and its name in the species of `tfs`.
    adata, basis, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the tables `modules`, `markers` and `factors` to `uns["downstream"]`, and `varm["marker_score"]`. For module
    3, say, it writes `module_3_activation`, `module_3_normalised` and `module_3_state` to `obs`, and
    `obsm["module_3_velocity_umap"]`.

    Examples
    --------
    >>> ff.tl.modules(adata, tfs=adata.var_names[:20])
    >>> list(adata.uns["downstream"]["factors"])
    ['module', 'rank', 'gene', 'score']
    """
    with notebook_call(threads) as listener:
        analysis = begin(adata, key, key_added, copy, listener, basis=basis, seed=seed, threads=threads)
        names = GeneNames(analysis.view.var, orthologues)
        found = find_lists({} if tfs is None else {option("tfs"): tfs}, names, listener.warn)
        add_modules(analysis, names, next(iter(found.values()), np.zeros(0, int)))
    return analysis.view.adata if copy else None


def transcription(
    adata: AnnData,
    *,
    genes: str | Sequence[str] = (),
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Follow the transcription rate of some genes along each lineage, in molecules an hour.

    Reads what `ff.tl.velocity` wrote.

    Parameters
    ----------
    genes
        Their names. Unset: some of the top markers that `ff.tl.modules` found.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the table `transcription` to `uns["downstream"]`.

    Examples
    --------
    >>> ff.tl.transcription(adata, genes=adata.var_names[adata.var["velocity_genes"]][0])
    >>> list(adata.uns["downstream"]["transcription"])
    ['gene', 'lineage', 'time', 'rate', 'rate_q05', 'rate_q95']
    """
    with notebook_call(threads) as listener:
        analysis = begin(adata, key, key_added, copy, listener, plot_genes=genes, threads=threads)
        wanted, names = analysis.settings.plot_genes, GeneNames(analysis.view.var)
        found = find_genes(wanted, names, option("genes"), listener.warn)
        if wanted and not found:
            raise InputError(f"{option('genes')}: none of {listing(wanted)} was fitted.")
        add_transcription(analysis, found)
    return analysis.view.adata if copy else None


def add_modules(analysis: Analysis, names: GeneNames, factors: np.ndarray) -> None:
    """`factors` are indices into the fitted genes."""
    view, model = analysis.view, analysis.sampled.ensemble
    activity = describe_modules(model if analysis.sketch.is_whole else model.at_cells(view.time, view.lineage))
    arrows, table = _own_arrows(analysis), _module_table(analysis, activity, names)
    markers = Markers(activity.scores, table["module"][table["status"] == "distinct"].tolist(), factors)
    for kind, ranked in (("markers", markers.genes), ("factors", markers.made_factors)):
        table[kind] = [", ".join(view.genes[ranked.get(module, [])[:NAMED_GENES]]) for module in table["module"]]
    analysis.put_table("modules", table)
    analysis.put_table("markers", markers.table(markers.genes, view.genes))
    analysis.record.pop("factors", None)
    if len(factors):
        analysis.put_table("factors", markers.table(markers.listed_factors, view.genes))
    columns = {}
    for module in range(activity.count):
        columns[f"module_{module}_activation"] = activity.activation[:, module]
        columns[f"module_{module}_normalised"] = activity.normalised[:, module]
        columns[f"module_{module}_state"] = pd.Categorical.from_codes(activity.states[:, module], STATES)
    analysis.put("obs", columns)
    analysis.put("obsm", {f"module_{m}_velocity_{analysis.settings.basis}": arrows[:, m] for m in table["module"]})
    scores = np.full((view.adata.n_vars, activity.count), np.nan, np.float32)
    scores[view.gene_columns] = activity.scores.T
    analysis.put("varm", {"marker_score": scores})


def add_transcription(analysis: Analysis, genes: list[int]) -> None:
    if not genes:
        best = list(dict.fromkeys(ranking[0] for ranking in Markers.of(analysis.view).genes.values()))
        genes = [part[0] for part in np.array_split(best, min(len(best), DEFAULT_PLOTTED_GENES))]
    lineages, cells = analysis.lineages, analysis.sketch.cells
    members = {name: lineages.members(number)[cells] for number, name in enumerate(lineages.names)}
    analysis.put_table(
        "transcription", transcription_rates(analysis.sampled.ensemble, members, genes, analysis.view.genes)
    )


def _module_table(analysis: Analysis, activity: Modules, names: GeneNames) -> pd.DataFrame:
    view, model, lineages = analysis.view, analysis.sampled.ensemble, analysis.lineages
    flags = flag_modules(activity, model.mean.signature.numpy(), names.find_all(CYCLE_GENES), view.genes)
    near_peak = activity.activation >= NEAR_PEAK * activity.activation.max(0)
    places = {
        "module": range(activity.count),
        "follows": pd.array([parent if parent >= 0 else None for parent in model.tree.parents], "Int64"),
        "lineages": ["; ".join(np.array(lineages.names)[passes]) for passes in lineages.paths.T],
        "switch_on": model.mean.switch_on.numpy().clip(0) - model.origin,  # A lone one is listed with the roots.
        "switch_off": model.mean.switch_off.numpy() - model.origin,
        "peak_cluster": [commonest(view.states[cells]) for cells in near_peak.T],
        "share_of_rna": activity.shares,
    }
    return pd.DataFrame(places).join(flags)


def _own_arrows(analysis: Analysis) -> np.ndarray:
    """(cells, M, 2). A cosine knows no length, so each arrow fades with its module's speed in that cell."""
    embedding, space = analysis.embedding[analysis.sketch.cells], analysis.sampled.space
    courses = analysis.sampled.ensemble.module_courses(analysis.view.velocity_genes)
    fields = [headings_along(course.velocity, space.basis) for course in courses]
    speed = np.column_stack([field.speed for field in fields])
    strength = speed / speed.max(0).clip(1e-30)
    return analysis.sketch.values(graph_arrows(space.links, space.places, fields, embedding) * strength[:, :, None])
