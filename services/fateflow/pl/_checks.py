"""The loss, the technical terms, and modules beside clusters and factors."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from fateflow.core.fit_view import FitView
from fateflow.flow.lineages import Lineages
from fateflow.modules.activity import module_columns
from fateflow.modules.markers import Markers
from fateflow.pl.canvas import new_figure, shortened
from fateflow.pl.colours import BLUE, DIVERGING, FAINT, FROM_ZERO, ORANGE
from fateflow.pl.fit_panels import TIME_LABEL, WIDE, time_bins

if TYPE_CHECKING:
    from fateflow.model.saved import SavedFit

LAYER_COLOURS = {"unspliced": ORANGE, "spliced": BLUE}
MOST_BATCH_NAMES = 12
MOST_ROWS = 30


def loss(adata: "AnnData | SavedFit", *, key: str = "velocity") -> Figure:
    """Draw the loss of the training, for the cells of `ff.tl.velocity` or for what `load_fit` returns.

    Examples
    --------
    >>> figure = ff.pl.loss(adata)
    """
    values = _fit(adata, key).loss
    parts = {"All steps": 0, "Without the first eighth": 1 / 8, "... quarter": 1 / 4, "... half": 1 / 2}
    with new_figure((WIDE, 2.2)) as figure:
        for axes, (title, skipped) in zip(figure.subplots(1, len(parts)), parts.items(), strict=True):
            steps = np.arange(int(skipped * len(values)), len(values))
            axes.plot(steps, values[steps] / 1000, linewidth=0.6, marker="." if len(steps) < 50 else "")
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            axes.set(title=title, xlabel="Step")
            axes.ticklabel_format(style="plain", useOffset=False)
        figure.axes[0].set_ylabel("Loss (thousands)")
    return figure


def technical_terms(adata: "AnnData | SavedFit", *, key: str = "velocity") -> Figure:
    """Draw the fitted detection, ambient RNA and dispersion. It takes the same as `ff.pl.loss`.

    Examples
    --------
    >>> figure = ff.pl.technical_terms(adata)
    """
    fit = _fit(adata, key)
    centre = fit.posterior.centre()
    gene_detection, ambient, dispersion = (part.numpy() for part in centre.measurement)
    with new_figure((WIDE, 4.4)) as figure:
        (batch, cell, gene), (batch_ambient, gene_ambient, theta) = figure.subplots(2, 3)
        _by_batch(batch, fit.batches, centre.sites["batch_detection"].numpy()[:, None], "Detection of each batch")
        _log_histogram(cell, centre.sites["cell_detection"].numpy()[None], "Detection of each cell")
        _log_histogram(gene, gene_detection, "Detection of each gene")
        _by_batch(batch_ambient, fit.batches, ambient.sum(2), "Ambient molecules in a droplet")
        _log_histogram(gene_ambient, ambient.mean(0).clip(1e-5), "Ambient molecules of each gene")
        _log_histogram(theta, dispersion, "Dispersion θ of each gene")
        figure.legend(theta.patches, list(LAYER_COLOURS), loc="outside lower center", ncols=2)
    return figure


def comparison(adata: AnnData, *, key: str = "velocity") -> Figure:
    """Draw modules, Leiden clusters and any MOFA factors along the largest lineage, after `ff.tl.comparison`.

    Examples
    --------
    >>> ff.tl.modules(adata)
    >>> ff.tl.comparison(adata)
    >>> figure = ff.pl.comparison(adata)
    """
    fit = FitView(adata, key)
    lineages, activation, distinct = Lineages.of(fit), module_columns(fit, "normalised"), Markers.of(fit).distinct
    (lineage,) = lineages.largest(1)
    cells = np.flatnonzero(lineages.members(lineage))
    edges, bins = time_bins(fit.time[cells])
    on_path = [module for module in distinct if lineages.paths[lineage, module]] or distinct
    views = {"Modules: normalised activation": pd.DataFrame(activation[cells][:, on_path], columns=on_path)}
    for resolution in fit.table("leiden", "comparison")["resolution"]:
        labels = fit.result("obs", f"leiden_{resolution}", "comparison").astype(int).to_numpy()
        common = pd.Series(labels[cells]).value_counts(normalize=True).head(MOST_ROWS).loc[lambda s: s > 0.01].index
        shares = pd.DataFrame(labels[cells, None] == common.to_numpy(), columns=common)
        order = (fit.time[cells] @ shares / shares.sum()).sort_values().index
        views[f"Leiden clusters at resolution {resolution}: share of the cells"] = shares[order]
    styles: list[dict] = [{"cmap": FROM_ZERO, "vmin": 0, "vmax": 1}] * len(views)
    if "mofa" in fit.analyses:
        factors = fit.result("obsm", "mofa_factors", "comparison")
        scaled = pd.DataFrame(factors / np.nanstd(factors, axis=0).clip(1e-9))
        views["MOFA factors, in standard deviations"] = scaled.reindex(cells).rename(columns=lambda index: index + 1)
        styles.append({"cmap": DIVERGING, "vmin": -3, "vmax": 3})
    heights = [0.35 + 0.09 * view.shape[1] for view in views.values()]
    with new_figure((WIDE, sum(heights) + 0.3 * len(views) + 0.4), fit.verdict) as figure:
        grid = figure.subplots(len(views), sharex=True, height_ratios=heights)
        for axes, (title, view), style in zip(grid, views.items(), styles, strict=True):
            means = view.groupby(bins).mean().reindex(range(len(edges) - 1)).to_numpy(float).T
            mesh = axes.pcolormesh(edges, np.arange(len(means) + 1) - 0.5, means, rasterized=True, **style)
            axes.set_yticks(range(len(means)), view.columns, fontsize=6)
            axes.set(title=title, ylim=(len(means) - 0.5, -0.5))
            if axes is grid[0] or style["cmap"] == DIVERGING:
                figure.colorbar(mesh, ax=axes, pad=0.01, aspect=10)
        grid[-1].set_xlabel(f"{TIME_LABEL} on the lineage {shortened(lineages.names[lineage], 60)}")
    return figure


def _fit(given: "AnnData | SavedFit", key: str) -> "SavedFit":
    from fateflow.model.saved import SavedFit  # It imports torch, which no other figure needs.
    from fateflow.model.stored import fit_of

    return given if isinstance(given, SavedFit) else fit_of(given, FitView(given, key).fit_key)


def _colours(layers: int) -> list[str]:
    return list(LAYER_COLOURS.values()) if layers == len(LAYER_COLOURS) else [FAINT]


def _by_batch(axes: Axes, names: list[str], values: np.ndarray, title: str) -> None:
    """`values` is (batches, 1 or 2 layers)."""
    thickness = 0.7 / values.shape[1]
    for layer, colour in enumerate(_colours(values.shape[1])):
        axes.barh(np.arange(len(names)) - 0.35 + (layer + 0.5) * thickness, values[:, layer], thickness, color=colour)
    if len(names) <= MOST_BATCH_NAMES:
        axes.set_yticks(range(len(names)), [shortened(name, 14) for name in names])
    axes.set(title=title, ylim=(len(names), -1))


def _log_histogram(axes: Axes, values: np.ndarray, title: str) -> None:
    """`values` is (1 or 2 layers, items)."""
    edges = np.geomspace(values.min() / 1.05, values.max() * 1.05, 50)
    for part, colour in zip(values, _colours(len(values)), strict=True):
        axes.stairs(np.histogram(part, edges)[0], edges, fill=True, color=colour, alpha=0.65)
    axes.set(title=title, xscale="log")
    if edges[-1] < 100 * edges[0]:
        axes.set_xticks([float(f"{tick:.2g}") for tick in np.geomspace(edges[3], edges[-4], 4)])
    axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
