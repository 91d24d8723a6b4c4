"""`ff.tl.fates`"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.fit_view import ANALYSES, FitView, commonest
from fateflow.core.labels import find_labels
from fateflow.core.messages import listing
from fateflow.core.notebook import notebook_call, prefixed
from fateflow.core.palette import category_colours
from fateflow.errors import InputError
from fateflow.flow.fates import commitment, describe_states, in_proportion, terminal_states, walks_chances
from fateflow.flow.skeleton import Skeleton
from fateflow.settings.spelling import option
from fateflow.tl._analysis import Analysis, begin


def fates(
    adata: AnnData,
    *,
    end_states: str | Sequence[str] = (),
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the terminal states, and each cell's chance to end in each.

    The states are the last cells of the lineage's ends. A cell has no chance for a state in a lineage that it is not
    joined to. An end whose cells you have since taken out is no state. Before a fork, the fates are weighted by
    the cells on their ends, so one that you sorted for reads as likelier. Reads what `ff.tl.velocity` wrote, and
    `obsp["velocity_transitions"]` of `ff.tl.velocity_graph`.

    Parameters
    ----------
    end_states
        Clusters whose last cells are the terminal states instead.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes `obsm["fate_probabilities"]`, whose rows sum to 1, or to 0 for a cell with no fate, the names of its columns
    in `uns["terminal_states"]`, `obs["terminal_state"]` and `obs["commitment"]`.
    For `cellrank.Lineage.from_adata`, the same are in
    `obsm["lineages_fwd"]` and `obs["term_states_fwd"]`, with `uns["term_states_fwd_colors"]`. The tables `macrostates`
    and `cluster_fates` go to `uns["downstream"]`.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> ff.tl.fates(adata)
    >>> adata.obsm["lineages_fwd"].shape == (adata.n_obs, len(adata.uns["terminal_states"]))
    True
    """
    with notebook_call(threads) as listener:
        analysis = begin(adata, key, key_added, copy, listener, end_states=end_states, threads=threads)
        add_fates(analysis, end_cells(analysis.view, analysis.settings.end_states))
    return analysis.view.adata if copy else None


def add_fates(analysis: Analysis, terminal: pd.Categorical) -> None:
    view, skeleton, names = analysis.view, Skeleton.for_fates(analysis.view), list(terminal.categories)
    if not names and skeleton.stretches["is_end"].any():
        raise InputError("No cell lies on an end of the lineage, so there are no fates.")
    if not names:
        raise InputError("The cells run round a cycle with no exit, so the lineage has no end, and there are no fates.")
    if (moved := (fitted := Skeleton.of(view).stretch) != skeleton.stretch).any():
        lost = listing(skeleton.stretches["name"][np.unique(fitted[moved])])
        analysis.listener.warn(
            f"The cells of {lost} were taken out after the fit, so the lineage no longer ends there."
        )
    walk = view.result("obsp", view.analyses.get("fate_walk", "velocity_transitions"), "velocity_graph").tocsr()
    chances = walks_chances(walk, terminal, skeleton, view.time, view.components)
    chances = in_proportion(chances, terminal, skeleton, view.time)
    if (stranded := ~chances.any(1) & (skeleton.stretch >= 0)).any():
        labels = view.states[stranded].value_counts().sort_values(ascending=False).loc[lambda cells: cells > 0]
        where = f" They are in {listing(labels.index, 8)}." * (len(labels) > 0)
        analysis.listener.warn(
            f"{stranded.sum():,} cells get no fate, as the lineage leads from them to none of {listing(names)}.{where}"
        )
    analysis.put(
        "obs",
        {
            "terminal_state": terminal,
            "term_states_fwd": terminal.copy(),
            "commitment": commitment(chances, skeleton.group),
        },
    )
    analysis.put("obsm", {"fate_probabilities": chances, "lineages_fwd": chances.astype(float)})
    analysis.put("uns", {"terminal_states": names, "term_states_fwd_colors": _colours(terminal, view)})
    _forget_drivers(view.adata, view.key)
    analysis.put_table("macrostates", describe_states(walk, terminal, skeleton, view.time))
    order = pd.Series(view.time).groupby(view.states, observed=True).median().sort_values().index
    means = pd.DataFrame(chances, columns=names).groupby(view.states, observed=True).mean().loc[order]
    rows = means.reset_index(drop=True).set_axis(order.astype(str)).rename_axis(index="cluster", columns="fate")
    analysis.put_table("cluster_fates", rows.stack().rename("probability").reset_index())


def end_cells(view: FitView, end_states: Sequence[str]) -> pd.Categorical:
    """The terminal state of each cell that is part of one."""
    names = dict(zip(view.clusters.categories, view.states.categories, strict=True))
    known = list(dict.fromkeys([*names, *names.values()]))
    named = [names.get(label, label) for label in find_labels(end_states, known, option("end_states"), view.name)]
    skeleton = Skeleton.for_fates(view)
    skeleton.stretches["name"] = [names.get(name, name) for name in skeleton.stretches["name"]]
    return terminal_states(skeleton, view.time, view.states, list(dict.fromkeys(named)))


def _forget_drivers(adata: AnnData, key: str) -> None:
    """Of the earlier fates under `key`, also where another `key_added` holds them."""
    adata.uns.get(prefixed(ANALYSES, key), {}).pop("drivers", None)
    for name, entry in adata.uns.items():
        follows = name.endswith(ANALYSES) and isinstance(entry, Mapping) and entry.get("source") == key
        if follows and "macrostates" not in entry:
            _forget_drivers(adata, name.removesuffix(f"_{ANALYSES}"))


def _colours(terminal: pd.Categorical, view: FitView) -> np.ndarray:
    """Those of the clusters that they lie in."""
    names = terminal.categories
    spare = zip(names, category_colours(len(names)), strict=True)
    return np.array(
        [view.colours.get(commonest(view.states[terminal == name]) or "", own) for name, own in spare], object
    )
