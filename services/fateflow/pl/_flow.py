"""Arrows, time, transitions and fates.

Every plot of a fit takes the `key` that its analysis was given as `key_added`, and carries the verdict's stamp.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fateflow.core.columns import as_labels
from fateflow.core.fit_view import FitView
from fateflow.core.genes import GeneNames
from fateflow.core.palette import cluster_colours
from fateflow.errors import InputError
from fateflow.flow.skeleton import Skeleton
from fateflow.flow.space import arrows_on
from fateflow.flow.transitions import time_variation
from fateflow.pl.canvas import new_figure, one_panel, shortened
from fateflow.pl.colours import BLUE, FAINT, FROM_ZERO, INK, VERMILION
from fateflow.pl.fit_panels import MOST_PANELS, TIME_LABEL, WIDE, fit_to_draw, panel_rows, panels
from fateflow.pl.maps import CellMap, label_colours
from fateflow.pl.streams import FADED, draw_streams, explain_fading

MOST_ARROWS = 700
MAP_SIZE, SMALL_MAP_SIZE = (6.5, 5), (4.6, 3.5)


def streamlines(
    adata: AnnData,
    *,
    color: str | None = None,
    basis: str = "umap",
    density: float = 1.9,
    key: str = "velocity",
    ax: Axes | None = None,
) -> Axes:
    """Draw the flow of the cells. Thicker lines are more decided, and pale ones have no support in the counts.

    Parameters
    ----------
    adata
        Cells with the arrows of `ff.tl.velocity_graph`.
    color
        A column of `obs`, or a gene. Unset: the clusters.
    basis
        The embedding, as in `obsm["X_umap"]`.
    density
        How close the lines lie.
    key
        The `key_added` of the analysis.
    ax
        The axes to draw on. Unset: those of a new figure.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> ax = ff.pl.streamlines(adata, color="time")
    """
    with fit_to_draw(adata, key) as view:
        steps, cells, supported = arrows_on(view, basis), CellMap(view.embedding(basis)), Skeleton.of(view).supported
        backdrop = _backdrop(view, cells, color, alpha=0.55)
    with one_panel(ax, MAP_SIZE, view.verdict) as axes:
        backdrop(axes)
        draw_streams(axes, cells.points, steps, supported, density)
        explain_fading(axes, supported)
    return axes


def arrows(
    adata: AnnData, *, color: str | None = None, basis: str = "umap", key: str = "velocity", ax: Axes | None = None
) -> Axes:
    """Draw the likely next step of a random sample of the cells. The parameters are those of `ff.pl.streamlines`.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> ax = ff.pl.arrows(adata)
    """
    with fit_to_draw(adata, key) as view:
        steps, cells, supported = arrows_on(view, basis), CellMap(view.embedding(basis)), Skeleton.of(view).supported
        backdrop = _backdrop(view, cells, color, alpha=0.45)
    shown, typical = cells.shown[:MOST_ARROWS], max(float(np.quantile(np.linalg.norm(steps, axis=1), 0.9)), 1e-9)
    style: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "width": 0.002, "headwidth": 5}
    style["scale"] = typical / (0.035 * np.ptp(cells.points, axis=0).mean())
    with one_panel(ax, MAP_SIZE, view.verdict) as axes:
        backdrop(axes)
        axes.quiver(*cells.points[shown].T, *steps[shown].T, color=np.where(supported[shown], INK, FADED), **style)
        explain_fading(axes, supported)
    return axes


def time(adata: AnnData, *, basis: str = "umap", key: str = "velocity") -> Figure:
    """Map the time that `ff.tl.velocity` gave each cell, its posterior sd, and their ratio.

    The time of outliers and resting islands means little, and is grey.

    Examples
    --------
    >>> figure = ff.pl.time(adata)
    """
    with fit_to_draw(adata, key) as view:
        cells, spread, has_time = CellMap(view.embedding(basis)), view.time_sd, Skeleton.of(view).on_a_course
    with new_figure((WIDE, 2.7), view.verdict) as figure:
        mean, sd, cv = figure.subplots(1, 3)
        cells.values(mean, np.where(has_time, view.time, np.nan), TIME_LABEL)
        cells.values(sd, spread, "Its posterior sd", FROM_ZERO, vmin=0, vmax=np.quantile(spread, 0.99))
        cells.values(cv, time_variation(view.time, spread), "Its CV: sd / time", FROM_ZERO, vmin=0, vmax=1)
    return figure


def transitions(adata: AnnData, *, key: str = "velocity") -> Figure:
    """Draw the posterior times of the two clusters of each transition, after `ff.tl.transitions`.

    Examples
    --------
    >>> ff.tl.transitions(adata)
    >>> figure = ff.pl.transitions(adata)
    """
    view = FitView(adata, key)
    table, times = view.table("transitions", "transitions"), view.table("cluster_times", "transitions")
    colours = cluster_colours(adata, view.record.get("cluster_key"))
    is_drawn = table["same_lineage"] & table[["from", "to"]].isin(list(colours)).all(axis=1)  # A subset lacks some.
    table = table[is_drawn].sort_values("known", ascending=False, kind="stable").head(MOST_PANELS)
    if table.empty:
        raise InputError("No two clusters follow each other on one lineage, so there is no transition to draw.")
    with new_figure((WIDE, 1.65 * panel_rows(len(table), 3) + 0.3), view.verdict) as figure:
        for axes, row in zip(panels(figure, len(table), min(len(table), 3)), table.to_dict("records"), strict=True):
            names = row["from"], row["to"]
            both = times["time"][times["cluster"].isin(names)]
            edges = np.linspace(both.min(), both.max() + 1e-3, 50)
            for name, colour in zip(names, (colours[names[0]], colours[names[1]]), strict=True):
                own = times[times["cluster"] == name]
                shares = np.diff(np.interp(edges, own["time"], own["quantile"]))
                axes.stairs(shares, edges, fill=True, color=colour, alpha=0.65)
            axes.margins(y=0.6)
            axes.legend(axes.patches, map(shortened, names), loc="upper right", handlelength=1)
            sure = view.verdict == row["evidence"] == "supported"
            axes.set(title=f"Confidence {row['confidence']:.2f}" if sure else "Direction unknown", yticks=[])
            axes.spines["left"].set_visible(False)
        figure.supxlabel(TIME_LABEL, fontsize=9)
    return figure


def cbdir(adata: AnnData, *, key: str = "velocity", ax: Axes | None = None) -> Axes:
    """Draw how straight the arrows cross the boundary of each transition that `ff.tl.transitions` was given.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> ff.tl.transitions(adata, transitions="stage2 -> stage3")
    >>> ax = ff.pl.cbdir(adata)
    """
    view = FitView(adata, key)
    table = view.table("cbdir", "transitions with the known ones")
    names = [f"{shortened(a, 20)} → {shortened(b, 20)}" for a, b in zip(table["from"], table["to"], strict=True)]
    with one_panel(ax, (6, min(0.8 + 0.28 * len(table), 20)), view.verdict) as axes:
        scores = table["cbdir"]
        bars = axes.barh(range(len(table)), scores.fillna(0), color=np.where(scores < 0, VERMILION, BLUE))
        axes.bar_label(bars, ["no boundary" if np.isnan(score) else f"{score:.2f}" for score in scores], padding=3)
        axes.axvline(0, color=FAINT, linewidth=0.8)
        axes.set_yticks(range(len(table)), names)
        axes.set(xlim=(-1.2, 1.2), xlabel=f"CBDir, with {table['neighbours'].iloc[0]} neighbours")
        axes.invert_yaxis()
    return axes


def fates(adata: AnnData, *, basis: str = "umap", key: str = "velocity") -> Figure:
    """Map the terminal states of `ff.tl.fates`, and each cell's chance to end in each.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> ff.tl.fates(adata)
    >>> figure = ff.pl.fates(adata)
    """
    with fit_to_draw(adata, key) as view:
        cells, states = CellMap(view.embedding(basis)), view.table("macrostates", "fates")
        terminal, chances = (
            view.result("obs", "terminal_state", "fates"),
            view.result("obsm", "fate_probabilities", "fates"),
        )
    shown = states.head(0 if np.isclose(chances, 1).all() else MOST_PANELS - 1)
    count = 1 + len(shown)
    columns = 2 if count == 4 else min(count, 3)
    ends = pd.Categorical(terminal.astype(object), list(states["cluster"]))
    # In a subset, anndata keeps only the colours of the states that still have cells.
    kept = view.result("obs", "term_states_fwd", "fates").cat.categories
    colours = dict(zip(kept, view.result("uns", "term_states_fwd_colors", "fates"), strict=False))
    with new_figure((max(3 * columns, 4), 2.6 * panel_rows(count, columns)), view.verdict) as figure:
        first, *others = panels(figure, count, columns)
        cells.labels(first, ends, "Terminal states", colours=colours)
        last = cells.shown[ends.codes[cells.shown] >= 0]
        own = label_colours(ends, colours)[ends.codes[last]]
        first.scatter(cells.points[last, 0], cells.points[last, 1], s=14, c=own, linewidths=0, rasterized=True)
        for axes, state, chance in zip(others, shown.itertuples(), chances.T, strict=False):
            title = f"Chance to end as {shortened(state.cluster, 18)}" + "\n(a guess)" * (state.verdict != "supported")
            cells.values(axes, chance, title, FROM_ZERO, vmin=0, vmax=1)
    return figure


def speed(adata: AnnData, *, basis: str = "umap", key: str = "velocity", ax: Axes | None = None) -> Axes:
    """Map how fast each cell's expression changes, after `ff.tl.velocity_graph`.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> ax = ff.pl.speed(adata)
    """
    with fit_to_draw(adata, key) as view:
        cells, values = CellMap(view.embedding(basis)), view.result("obs", "speed", "velocity_graph").to_numpy()
    with one_panel(ax, SMALL_MAP_SIZE) as axes:
        top = np.quantile(values, 0.99) or 1
        cells.values(axes, values, "Speed: change of log expression in a model hour", vmin=0, vmax=top)
    return axes


def commitment(adata: AnnData, *, basis: str = "umap", key: str = "velocity", ax: Axes | None = None) -> Axes:
    """Map how far each cell's fate is decided, after `ff.tl.fates`. It is 0 where all fates are equally likely.

    Examples
    --------
    >>> ff.tl.velocity_graph(adata, draws=10)
    >>> ff.tl.fates(adata)
    >>> ax = ff.pl.commitment(adata)
    """
    with fit_to_draw(adata, key) as view:
        cells, values = CellMap(view.embedding(basis)), view.result("obs", "commitment", "fates").to_numpy()
    with one_panel(ax, SMALL_MAP_SIZE, view.verdict) as axes:
        cells.values(axes, values, "Commitment to one fate", vmin=0, vmax=1)
    return axes


def _backdrop(view: FitView, cells: CellMap, name: str | None, alpha: float) -> Callable[[Axes], None]:
    """Draws the cells in the colours of a column or a gene. A wrong `name` is refused before any figure is made."""
    if not isinstance(name, str | None):
        raise InputError("`color` takes one name. For several, give each call its own `ax`.")
    title = shortened(name or "")
    if name is None or name == view.record.get("cluster_key"):
        return partial(cells.labels, labels=view.states, title=title, alpha=alpha, colours=view.colours)
    if (column := view.of_fit("obs", name)) is not None or (column := view.adata.obs.get(name)) is not None:
        if column.dtype.kind in "fiu":
            return partial(cells.values, values=column.to_numpy(float, na_value=np.nan), title=title, alpha=alpha)
        colours = cluster_colours(view.adata, str(column.name))
        return partial(cells.labels, labels=as_labels(column), title=title, alpha=alpha, colours=colours)
    if not (genes := GeneNames(view.expression.var).find(name)):
        raise InputError(f"`color`: '{name}' is no column of obs, and no expressed gene.")
    cells.shown = np.random.default_rng(0).permutation(view.sample)
    return partial(cells.values, values=view.logged_gene(min(genes)), title=title, alpha=alpha)
