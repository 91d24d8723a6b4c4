"""`ff.tl.fates`"""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.colors import TABLEAU_COLORS

from fateflow.core.fit_view import FitView
from fateflow.core.labels import find_labels
from fateflow.core.messages import listing
from fateflow.core.notebook import notebook_call
from fateflow.errors import InputError
from fateflow.flow.fates import describe_states, fate_probabilities, terminal_states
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
    joined to. Reads what `ff.tl.velocity` wrote, and `obsp["velocity_transitions"]` of `ff.tl.velocity_graph`.

    Parameters
    ----------
    end_states
        Clusters whose last cells are the terminal states instead.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes `obsm["fate_probabilities"]`, whose rows sum to 1, or to 0 for a cell with no fate, the names of its columns
    in `uns["terminal_states"]`, and `obs["terminal_state"]`. For `cellrank.Lineage.from_adata`, the same are in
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
        view = analysis.view
        named = find_labels(
            analysis.settings.end_states, list(view.clusters.categories), option("end_states"), view.name
        )
        add_fates(analysis, terminal_states(Skeleton.of(view), view.time, view.clusters, named))
    return analysis.view.adata if copy else None


def add_fates(analysis: Analysis, terminal: pd.Categorical) -> None:
    view, skeleton, names = analysis.view, Skeleton.of(analysis.view), list(terminal.categories)
    if not names:
        raise InputError(f"The lineage has no end, so there are no fates. Name some with {option('end_states')}.")
    walk = view.result("obsp", "velocity_transitions", "velocity_graph").tocsr()
    chances = fate_probabilities(walk, terminal, skeleton, view.time, view.components)
    if (stranded := ~chances.any(1) & (skeleton.stretch >= 0)).any():
        labels = view.clusters[stranded].value_counts().sort_values(ascending=False).loc[lambda cells: cells > 0]
        where = f" They are in {listing(labels.index, 8)}." * (len(labels) > 0)
        analysis.listener.warn(
            f"{stranded.sum():,} cells get no fate, as the lineage leads from them to none of {listing(names)}.{where}"
        )
    analysis.put("obs", {"terminal_state": terminal, "term_states_fwd": terminal.copy()})
    analysis.put("obsm", {"fate_probabilities": chances, "lineages_fwd": chances.astype(float)})
    analysis.put("uns", {"terminal_states": names, "term_states_fwd_colors": _colours(names, view)})
    analysis.put_table("macrostates", describe_states(walk, terminal, skeleton, view.time))
    order = pd.Series(view.time).groupby(view.clusters, observed=True).median().sort_values().index
    means = pd.DataFrame(chances, columns=names).groupby(view.clusters, observed=True).mean().loc[order]
    rows = means.reset_index(drop=True).set_axis(order.astype(str)).rename_axis(index="cluster", columns="fate")
    analysis.put_table("cluster_fates", rows.stack().rename("probability").reset_index())


def _colours(names: list[str], view: FitView) -> np.ndarray:
    """Those that scanpy gave the clusters of the same names, if it has drawn them."""
    key, given = view.record.get("cluster_key"), {}
    if isinstance(dtype := view.adata.obs.dtypes.get(key), pd.CategoricalDtype):
        given = dict(zip(dtype.categories.astype(str), view.adata.uns.get(f"{key}_colors", ()), strict=False))
    return np.array([given.get(name, spare) for name, spare in zip(names, cycle(TABLEAU_COLORS.values()))], object)
