"""Modules over time and on the embedding, and the genes that they drive."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fateflow.core.fit_view import FitView
from fateflow.errors import InputError
from fateflow.flow.age import read_ages
from fateflow.flow.lineages import Lineages
from fateflow.flow.skeleton import Skeleton
from fateflow.modules.activity import STATES, cell_shares, module_columns
from fateflow.modules.markers import Markers
from fateflow.pl.canvas import new_figure, shortened
from fateflow.pl.colours import FROM_ZERO, INK, SEQUENTIAL
from fateflow.pl.fit_panels import (
    MOST_LINEAGES,
    TIME_LABEL,
    WIDE,
    draw_courses,
    fit_to_draw,
    time_bins,
)
from fateflow.pl.maps import CellMap
from fateflow.pl.streams import draw_streams

# Grey, light green, green and orange, as published, in shades that also differ in lightness.
STATE_COLOURS = ("#E3E5E8", "#86D0A4", "#00573F", "#D96A00")
MOST_STRIP_NAMES = 20
CURVE_POINTS = 400
MOST_DOTS_IN_A_PANEL = 4000
TIGHT_LEGEND: dict[str, Any] = {"handlelength": 0.9, "handletextpad": 0.4, "columnspacing": 0.8, "fontsize": 7.5}


def module_timeline(adata: AnnData, *, key: str = "velocity") -> Figure:
    """Draw each module's activation along each lineage, over the clusters and any real age, after `ff.tl.modules`.

    Examples
    --------
    >>> ff.tl.modules(adata)
    >>> figure = ff.pl.module_timeline(adata)
    """
    with fit_to_draw(adata, key) as view:
        normalised, distinct, lineages = (
            module_columns(view, "normalised"),
            Markers.of(view).distinct,
            Lineages.of(view),
        )
        ages = read_ages(view, column) if (column := view.analyses.get("age_key")) else None
    shown, strips = lineages.largest(MOST_LINEAGES), 1 if ages is None else 2
    colours = list(view.colours.values()) or [INK]
    named: set[int] = set()
    with new_figure((WIDE, 1.0 + 1.5 * len(shown)), view.verdict) as figure:
        grid = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for axes, lineage in zip(grid, shown, strict=True):
            members = lineages.members(lineage)
            cells = _along_time(view.time, members)
            for number in (number for number in distinct if lineages.paths[lineage, number]):
                time, curve = view.time[cells], normalised[cells, number]
                axes.plot(time, curve, color=INK, linewidth=1)
                axes.fill_between(time, curve, color=INK, alpha=0.06, linewidth=0)
                peak = np.flatnonzero(curve >= 0.99 * curve.max())[0]
                axes.text(time[peak], curve[peak] + 0.04, str(number), ha="center", fontweight="bold")
            edges, bins = time_bins(view.time[members])
            codes = view.clusters.codes[members]
            commonest = (
                pd.Series(codes[codes >= 0]).groupby(bins[codes >= 0]).agg(lambda own: np.bincount(own).argmax())
            )
            named |= set(commonest)
            _strip(axes, edges, commonest, 0, ListedColormap(colours), (-0.5, len(colours) - 0.5))
            if ages is not None:
                span = ages.min(), ages.max()
                age = _strip(axes, edges, pd.Series(ages[members]).groupby(bins).mean(), 1, SEQUENTIAL, span)
            axes.set(title=f"Lineage {shortened(lineages.names[lineage], 60)}", yticks=[0, 1])
            axes.set_ylim(-0.04 - 0.16 * strips, 1.22)
        grid[-1].set_xlabel(TIME_LABEL)
        figure.supylabel("Normalised activation", fontsize=9)
        if ages is not None:
            figure.colorbar(age, ax=grid, label="Real age (lower strip)", shrink=0.6, pad=0.01)
        keys = {code: Patch(color=colours[code]) for code in sorted(named)[:MOST_STRIP_NAMES]}
        names = [shortened(view.states.categories[code], 20) for code in keys]
        figure.legend(keys.values(), names, loc="outside lower center", ncols=5)
    return figure


def module(adata: AnnData, module: int, *, basis: str = "umap", key: str = "velocity") -> Figure:
    """Portray one of the distinct modules: its activation, state, own flow and top genes, after `ff.tl.modules`.

    Examples
    --------
    >>> ff.tl.modules(adata)
    >>> figure = ff.pl.module(adata, adata.uns["downstream"]["markers"]["module"][0])
    """
    with fit_to_draw(adata, key) as view:
        if module not in (distinct := Markers.of(view).distinct):
            raise InputError(f"Module {module!r} is not one of the distinct ones: {', '.join(map(str, distinct))}.")
        return Portraits(view, basis, [module]).draw(module)


class Portraits:
    """What the portraits of `modules` share."""

    def __init__(self, view: FitView, basis: str, modules: list[int]) -> None:
        self.view, self.basis, self.cells = view, basis, CellMap(view.embedding(basis))
        self.lineages, self.supported = Lineages.of(view), Skeleton.of(view).supported
        self.activation, markers = module_columns(view, "activation"), Markers.of(view)
        self.genes = {}
        for number in modules:
            ranking = markers.genes[number]
            best, second = ranking[np.isin(ranking, view.velocity_genes)][:2]
            factor = [gene for gene in markers.made_factors[number][:2] if gene != best]
            self.genes[number] = {"marker": best} | ({"factor": factor[0]} if factor else {"second marker": second})
        self.cells.shown = np.random.default_rng(0).permutation(view.sample)[:MOST_DOTS_IN_A_PANEL]
        self.highest = float(np.quantile(self.activation[view.sample], 0.99)) or 1  # The same for every module.
        self.shares = cell_shares(self.activation)

    def draw(self, number: int) -> Figure:
        view, cells = self.view, self.cells
        normalised, named = (
            view.result("obs", f"module_{number}_{kind}", "modules") for kind in ("normalised", "state")
        )
        states = pd.Categorical(named, STATES).codes
        arrows = view.result("obsm", f"module_{number}_velocity_{self.basis}", f"modules with basis='{self.basis}'")
        with new_figure((WIDE, 4.8), view.verdict) as figure:
            figure.set_layout_engine("none")  # Fixed margins: measuring them would be a fifth of the cost.
            margins = {"left": 0.04, "right": 0.945, "bottom": 0.095, "top": 4.52 / figure.get_figheight()}
            grid = figure.subplots(2, 3, gridspec_kw=margins | {"wspace": 0.22, "hspace": 0.26})
            (activation, state, flow), (curve, *gene_axes) = grid
            title = f"Module {number}: activation"
            cells.small_values(activation, self.activation[:, number], title, FROM_ZERO, self.highest)
            cells.on_ground(state, "State", to_rgba_array(STATE_COLOURS)[states[cells.shown]], STATE_COLOURS[0])
            keys = [Patch(color=colour) for colour in STATE_COLOURS]
            state.legend(keys, STATES, loc="upper center", bbox_to_anchor=(0.5, 0.02), ncols=4, **TIGHT_LEGEND)
            cells.small_values(flow, self.shares[:, number], "Its own flow, on its share of RNA", FROM_ZERO, 1, 0.45)
            draw_streams(flow, cells.points, arrows, self.supported, density=1.1, least_speed=0.12)
            members = self.lineages.paths[:, number] @ self.lineages.paths[:, self.lineages.stage]
            along = _along_time(view.time, members)
            _state_curve(curve, view.time[along], normalised.to_numpy()[along], states[along])
            for axes, (role, gene) in zip(gene_axes, self.genes[number].items(), strict=True):
                title, counts = shortened(f"{view.genes[gene]} ({role}), log counts", 40), view.logged_gene(gene)
                top = float(np.nanquantile(counts, 0.995) or np.nanmax(counts) or 1)
                cells.small_values(axes, counts, title, FROM_ZERO, top)
        return figure


def transcription(adata: AnnData, *, key: str = "velocity") -> Figure:
    """Draw the rates of `ff.tl.transcription` along each lineage, with their 90% intervals.

    Examples
    --------
    >>> ff.tl.transcription(adata, genes=adata.var_names[adata.var["velocity_genes"]][0])
    >>> figure = ff.pl.transcription(adata)
    """
    view = FitView(adata, key)
    rates = view.table("transcription", "transcription")
    return draw_courses(view, rates, ("rate", "rate_q05", "rate_q95"), "Molecules made an hour")


def _state_curve(axes: Axes, time: np.ndarray, normalised: np.ndarray, states: np.ndarray) -> None:
    if len(time):
        edges = np.r_[time[0], (time[1:] + time[:-1]) / 2, time[-1]]
        bands: dict = {"cmap": ListedColormap(STATE_COLOURS), "vmin": 0, "vmax": len(STATES) - 1, "rasterized": True}
        axes.pcolormesh(edges, [0, 1.05], states[None], alpha=0.55, **bands)
    axes.plot(time, normalised, color=INK)
    axes.set(title="Normalised activation and state", xlabel=TIME_LABEL, ylim=(0, 1.05))


def _along_time(time: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Enough of the members, in order of time, to draw a smooth curve."""
    cells = np.flatnonzero(members)[np.argsort(time[members])]
    steps = (time[cells] * CURVE_POINTS / max(time.max(), 1e-9)).astype(int)
    return cells[np.unique(steps, return_index=True)[1]]


def _strip(axes: Axes, edges: np.ndarray, by_bin: pd.Series, row: int, cmap: Any, limits: tuple[float, float]) -> Any:
    values, top = by_bin.reindex(range(len(edges) - 1)).to_numpy(float), -0.04 - 0.16 * row
    return axes.pcolormesh(edges, [top - 0.14, top], values[None], cmap=cmap, vmin=limits[0], vmax=limits[1])
