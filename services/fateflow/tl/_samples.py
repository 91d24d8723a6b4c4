"""`ff.tl.age`, `ff.tl.conditions` and `ff.tl.comparison`: the fit against what else is known of the cells."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.fit_view import NEAR_NEIGHBOURS
from fateflow.core.messages import listing
from fateflow.core.neighbours import leiden_clusters
from fateflow.core.notebook import notebook_call
from fateflow.errors import InputError
from fateflow.flow.age import LEAST_CLUSTERS, read_ages, time_against_age
from fateflow.modules.activity import cell_shares, module_columns
from fateflow.modules.comparison import PUBLISHED_RESOLUTION, RESOLUTIONS, leiden_agreement, loading_correlations
from fateflow.modules.conditions import Measure, compare_conditions
from fateflow.modules.design import Design, read_design
from fateflow.modules.markers import Markers
from fateflow.modules.mofa import mofa_factors, require_mofa
from fateflow.settings.spelling import option
from fateflow.tl._analysis import Analysis, begin


def age(
    adata: AnnData,
    *,
    age_key: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Correlate the mean time of Leiden clusters with their mean real age, within each lineage.

    Reads what `ff.tl.velocity` wrote.

    Parameters
    ----------
    age_key
        The column of `obs` with the age. Unset: the fit's `time_key`.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the tables `age` and `age_clusters`, and `age_key`, to `uns["downstream"]`.

    Examples
    --------
    >>> adata.obs["day"] = adata.obs["time"].round()
    >>> ff.tl.age(adata, age_key="day")
    >>> bool(adata.uns["downstream"]["age"]["pearson_r"].max() > 0.9)
    True
    """
    with notebook_call(threads) as listener:
        analysis = begin(adata, key, key_added, copy, listener, seed=seed, threads=threads)
        if not (column := age_key or analysis.view.record.get("time_key")):
            raise InputError(f"The fit had no capture times. Name the column of ages with {option('age_key')}.")
        add_age(analysis, column, leiden(analysis, [PUBLISHED_RESOLUTION])[PUBLISHED_RESOLUTION])
    return analysis.view.adata if copy else None


def conditions(
    adata: AnnData,
    *,
    condition_key: str | None = None,
    replicate_key: str | None = None,
    control: str | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Compare conditions on each lineage's mean time and each module's mean activation, with one value a sample.

    Reads what `ff.tl.modules` wrote.

    Parameters
    ----------
    condition_key
        The column of `obs` with the conditions. Unset: "condition".
    replicate_key
        The column with the replicates, such as animals. Unset: "sample", where there is one.
    control
        The condition that the others are compared with. Unset: one named like a control, or the first.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the tables `conditions`, `condition_means` and `condition_samples`, and `condition_key`, to
    `uns["downstream"]`.

    Examples
    --------
    >>> adata.obs["condition"] = [("KO", "WT")[cell % 2] for cell in range(adata.n_obs)]
    >>> ff.tl.modules(adata)
    >>> ff.tl.conditions(adata)
    >>> set(adata.uns["downstream"]["conditions"]["control"])
    {'WT'}
    """
    options = {"condition_key": condition_key, "replicate_key": replicate_key, "control": control}
    with notebook_call() as listener:
        analysis = begin(adata, key, key_added, copy, listener, **options)
        view = analysis.view
        if isinstance(design := read_design(view.adata.obs, analysis.settings, view.name, listener.warn), str):
            raise InputError(design)
        add_conditions(analysis, design)
    return analysis.view.adata if copy else None


def comparison(
    adata: AnnData,
    *,
    mofa: bool = False,
    seed: int = 0,
    threads: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Hold the modules against Leiden clusters at three resolutions, and against MOFA factors.

    Reads what `ff.tl.modules` wrote, and for MOFA the layers `spliced` and `unspliced`.

    Parameters
    ----------
    mofa
        Also fit 10 MOFA factors to at most 2,000 cells. It needs the extra `mofa`.
    adata, key, key_added, copy
        As in `ff.tl.velocity_graph`.

    Returns
    -------
    Writes the tables `leiden` and `mofa` to `uns["downstream"]`, the columns `leiden_0.3`, `leiden_0.75` and
    `leiden_1.5` to `obs`, and `obsm["mofa_factors"]`, with NaN for the cells that MOFA did not see.

    Examples
    --------
    >>> ff.tl.modules(adata)
    >>> ff.tl.comparison(adata)
    >>> adata.uns["downstream"]["leiden"]["resolution"].tolist()
    [0.3, 0.75, 1.5]
    """
    with notebook_call(threads) as listener:
        analysis = begin(adata, key, key_added, copy, listener, mofa=mofa, seed=seed, threads=threads)
        if mofa:
            require_mofa()
        add_comparison(analysis, leiden(analysis, RESOLUTIONS))
    return analysis.view.adata if copy else None


def leiden(analysis: Analysis, resolutions: Iterable[float]) -> dict[float, np.ndarray]:
    sketch, seed = analysis.sketch, analysis.settings.seed
    near = (analysis if sketch.is_whole else analysis.sampled).view.neighbours[0][:, :NEAR_NEIGHBOURS]
    return {resolution: leiden_clusters(near, resolution, seed)[sketch.nearest[:, 0]] for resolution in resolutions}


def add_age(analysis: Analysis, column: str, clusters: np.ndarray) -> None:
    ages = read_ages(analysis.view, column)
    means, correlations = time_against_age(analysis.view.time, ages, clusters, analysis.lineages)
    if correlations["pearson_r"].isna().all():
        raise InputError(f"No lineage has {LEAST_CLUSTERS} Leiden clusters that differ in '{column}'.")
    analysis.put_table("age_clusters", means)
    analysis.put_table("age", correlations)
    analysis.record["age_key"] = column


def add_conditions(analysis: Analysis, design: Design) -> None:
    view, lineages = analysis.view, analysis.lineages
    measures = [
        Measure("time", name, np.where(lineages.members(lineage), view.time, np.nan))
        for lineage, name in lineages.moving.items()
    ]
    levels = module_columns(view, "normalised").astype(float)
    measures += [Measure("activation", f"module {module}", levels[:, module]) for module in Markers.of(view).distinct]
    found = compare_conditions(measures, design)
    if found.contrasts.empty:
        raise InputError(f"The control and the other values of '{design.key}' have too few cells.")
    if few := [name for name in design.conditions.categories if name not in set(found.means["condition"])]:
        analysis.listener.warn(f"These conditions have too few cells in each sample, and are left out: {listing(few)}.")
    analysis.put_table("condition_samples", found.samples)
    analysis.put_table("condition_means", found.means)
    analysis.put_table("conditions", found.contrasts)
    analysis.record["condition_key"] = design.key


def add_comparison(analysis: Analysis, clusters: dict[float, np.ndarray]) -> None:
    view = analysis.view
    analysis.put_table("leiden", leiden_agreement(clusters, cell_shares(module_columns(view, "activation"))))
    analysis.put(
        "obs", {f"leiden_{key}": pd.Categorical(labels).rename_categories(str) for key, labels in clusters.items()}
    )
    analysis.record.pop("mofa", None)
    analysis.drop("obsm", "mofa_factors")
    if not analysis.settings.mofa:
        return
    counts = (u + s for u, s in zip(view.count_chunks("unspliced"), view.count_chunks("spliced"), strict=True))
    factors, distinct = mofa_factors(counts, view.adata.n_obs, analysis.settings.seed), Markers.of(view).distinct
    values = np.full((view.adata.n_obs, factors.values.shape[1]), np.nan)
    values[factors.cells] = factors.values
    correlations = loading_correlations(factors.loadings, analysis.sampled.ensemble.mean.signature.numpy())[distinct]
    names = pd.Index(distinct, name="module"), pd.RangeIndex(1, 1 + values.shape[1], name="factor")
    analysis.put("obsm", {"mofa_factors": values})
    analysis.put_table("mofa", pd.DataFrame(correlations, *names).stack().rename("pearson_r").reset_index())
