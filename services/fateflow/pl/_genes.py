"""Single genes along the lineages, and beside what the fit expects of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fateflow.core.fit_view import FitView
from fateflow.core.genes import GeneNames
from fateflow.errors import InputError
from fateflow.flow.lineages import Lineages
from fateflow.modules.choices import as_names
from fateflow.pl.canvas import new_figure, shortened
from fateflow.pl.colours import FROM_ZERO, INK
from fateflow.pl.fit_panels import MOST_LINEAGES, MOST_PANELS, TIME_LABEL, WIDE, draw_courses, panel_rows, panels
from fateflow.pl.maps import label_colours
from fateflow.pl.panels import name_rows

DEFAULT_PORTRAITS = 6
MOST_CELLS_IN_A_PORTRAIT = 1500
MEANS_IN_A_PORTRAIT, LEAST_CELLS_IN_A_MEAN = 14, 8


def trends(adata: AnnData, *, key: str = "velocity") -> Figure:
    """Draw the genes of `ff.tl.trends` along each lineage, with their 95% bands.

    Examples
    --------
    >>> ff.tl.trends(adata, genes=list(adata.var_names[:2]))
    >>> figure = ff.pl.trends(adata)
    """
    view = FitView(adata, key)
    return draw_courses(view, view.table("trends", "trends"), ("mean", "low", "high"), "Log counts")


def cascade(adata: AnnData, *, key: str = "velocity") -> Figure:
    """Draw the genes that change the most on each lineage, in the order of their peaks, after `ff.tl.trends`.

    Examples
    --------
    >>> ff.tl.trends(adata)
    >>> figure = ff.pl.cascade(adata)
    """
    view = FitView(adata, key)
    tables = list(view.table("cascade", "trends").groupby("lineage", sort=False))[:MOST_LINEAGES]
    columns = min(len(tables), 4)
    with new_figure((max(2.3 * columns + 0.6, 4.5), 4.6 * panel_rows(len(tables), 4)), view.verdict) as figure:
        for axes, (lineage, rows) in zip(panels(figure, len(tables), columns), tables, strict=True):
            points = rows["time"].nunique()
            means, names = rows["mean"].to_numpy().reshape(-1, points), rows["gene"].to_numpy()[::points]
            levels = (means - means.min(1, keepdims=True)) / np.ptp(means, axis=1, keepdims=True).clip(1e-9)
            extent = rows["time"].min(), rows["time"].max(), len(names) - 0.5, -0.5
            image = axes.imshow(levels, FROM_ZERO, aspect="auto", extent=extent, interpolation="none", vmin=0, vmax=1)
            name_rows(axes, names, 6.5)
            axes.set(title=shortened(lineage, 22), xlabel=TIME_LABEL)
        figure.colorbar(image, ax=figure.axes, label="From its lowest to its peak", shrink=0.4, ticks=[0, 1])
    return figure


def phase_portraits(adata: AnnData, genes: str | Sequence[str] = (), *, key: str = "velocity") -> Figure:
    """Draw fitted genes' unspliced against their spliced counts, under the curves of `ff.tl.phase_curves`.

    Small dots are cells, with their counts over their detection. Large ones are means of cells of a like time, and lie
    on the curve if the gene fits. Without `genes`, it takes some of `ff.tl.trends`, and the one that fits worst.

    Examples
    --------
    >>> ff.tl.phase_curves(adata)
    >>> figure = ff.pl.phase_portraits(adata)
    """
    view = FitView(adata, key)
    names = GeneNames(view.var)
    if absent := names.absent(wanted := as_names(genes) if len(genes) else []):
        raise InputError(f"`genes`: '{absent[0]}' was not fitted, so it has no curve.")
    return draw_portraits(view, [min(names.find(name)) for name in wanted])


def draw_portraits(view: FitView, genes: list[int]) -> Figure:
    """`genes` are indices into the fitted ones."""
    curves = np.asarray(view.result("varm", "phase_curves", "phase_curves"))[view.gene_columns]
    curves = curves.reshape(len(curves), -1, 2, view.analyses["curve_times"].shape[1])
    genes, errors, lineages = genes[:MOST_PANELS] or _telling_genes(view, curves), view.fit_errors, Lineages.of(view)
    cells, rng = view.expression.cells, np.random.default_rng(0)
    counts = np.stack([view.unspliced[:, genes].toarray(), view.expression.counts[:, genes].toarray()])
    detection, shown = view.detection[cells, None], rng.permutation(len(cells))[:MOST_CELLS_IN_A_PORTRAIT]
    dots = counts[:, shown] / detection[shown]
    colours, drawn = label_colours(view.states, view.colours), lineages.largest(MOST_LINEAGES)
    pools = [pool for lineage in drawn for pool in _pools(view.time[cells], lineages.members(lineage)[cells])]
    means = np.array([counts[:, pool].sum(1) / detection[pool].sum() for pool in pools])
    leading = [np.bincount(view.clusters.codes[cells[pool]] + 1).argmax() - 1 for pool in pools]
    columns = min(len(genes), 3)
    with new_figure((max(WIDE * columns / 3, 4), 0.4 + 2.5 * panel_rows(len(genes), 3)), view.verdict) as figure:
        for at, (axes, gene) in enumerate(zip(panels(figure, len(genes), columns), genes, strict=True)):
            own = colours[view.clusters.codes[cells[shown]]]
            top = np.maximum(np.maximum(curves[gene, drawn].max((0, 2)), means[:, :, at].max(0)), 1e-3)
            top = np.maximum(1.15 * top, np.quantile(dots[:, :, at], 0.97, axis=1))
            places = dots[:, :, at] + top[:, None] * rng.uniform(-0.015, 0.015, dots.shape[:2])  # Or zeros would stack.
            axes.scatter(places[1], places[0], s=4, c=own, alpha=0.3, linewidths=0, rasterized=True)
            axes.plot(curves[gene, drawn, 1].T, curves[gene, drawn, 0].T, color=INK, linewidth=1.2)
            axes.scatter(
                means[:, 1, at], means[:, 0, at], s=20, c=colours[leading], edgecolors=INK, linewidths=0.5, zorder=3
            )
            error = "" if errors is None else f": off by up to {errors[gene]:.1f}-fold"
            axes.set(title=shortened(view.genes[gene], 14) + error, xlim=(-0.04 * top[1], top[1]))
            axes.set_ylim(-0.04 * top[0], top[0])
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4))
            axes.set_xlabel("Spliced")
        figure.supylabel("Unspliced", fontsize=9)
        named = list(view.colours.items())[:MOST_PANELS]
        keys = [Line2D([], [], color=colour, marker="o", linestyle="") for _, colour in named]
        figure.legend(keys, [shortened(name, 18) for name, _ in named], loc="outside lower center", ncols=2 * columns)
    return figure


def _telling_genes(view: FitView, curves: np.ndarray) -> list[int]:
    trended = view.analyses.get("trends", {"gene": []})["gene"]
    position = {name: gene for gene, name in enumerate(view.genes)}
    genes = [position[name] for name in trended if name in position]
    genes += np.argsort(-np.ptp(curves[:, :, 0], axis=(1, 2)), kind="stable")[:DEFAULT_PORTRAITS].tolist()
    worst = [] if view.fit_errors is None else [int(view.fit_errors.argmax())]
    return [gene for gene in dict.fromkeys(genes) if gene not in worst][: DEFAULT_PORTRAITS - len(worst)] + worst


def _pools(time: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    """A lineage's cells in even spans of time."""
    cells = np.flatnonzero(members)
    bins = pd.cut(time[cells], MEANS_IN_A_PORTRAIT, labels=False) if len(cells) else cells
    pools = [cells[bins == each] for each in np.unique(bins)]
    return [pool for pool in pools if len(pool) >= LEAST_CELLS_IN_A_MEAN] or [cells] * bool(len(cells))
