"""Modules over time and on the embedding, and the genes that they drive."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fateflow.downstream.plots.scene import TIME_LABEL, WIDE, Scene, panel_rows, panels, time_bins
from fateflow.modules.activity import STATES, Modules
from fateflow.pl.canvas import shortened
from fateflow.pl.colours import FROM_ZERO, INK, SEQUENTIAL, category_colours

# Grey, light green, green and orange, as published, in shades that also differ in lightness.
STATE_COLOURS = ("#E3E5E8", "#86D0A4", "#00573F", "#D96A00")
MOST_LINEAGES = 8
MOST_STRIP_NAMES = 20
CURVE_POINTS = 400
TIGHT_LEGEND: dict[str, Any] = {"handlelength": 0.9, "handletextpad": 0.4, "columnspacing": 0.8, "fontsize": 7.5}


def timeline(scene: Scene, modules: Modules, distinct: list[int], ages: np.ndarray | None) -> None:
    lineages, strips = scene.largest_lineages(MOST_LINEAGES), 1 if ages is None else 2
    colours = category_colours(len(scene.clusters.categories))
    named: set[int] = set()
    with scene.figure("module_timeline", WIDE, 1.0 + 1.5 * len(lineages)) as figure:
        grid = figure.subplots(len(lineages), sharex=True, squeeze=False)[:, 0]
        for axes, lineage in zip(grid, lineages, strict=True):
            members = scene.lineages.members(lineage)
            cells = _along_time(scene.time, members)
            for module in (module for module in distinct if scene.lineages.paths[lineage, module]):
                time, curve = scene.time[cells], modules.normalised[cells, module]
                axes.plot(time, curve, color=INK, linewidth=1)
                axes.fill_between(time, curve, color=INK, alpha=0.06, linewidth=0)
                peak = np.flatnonzero(curve >= 0.99 * curve.max())[0]
                axes.text(time[peak], curve[peak] + 0.04, str(module), ha="center", fontweight="bold")
            edges, bins = time_bins(scene.time[members])
            commonest = pd.Series(scene.clusters.codes[members]).groupby(bins).agg(lambda codes: codes.mode()[0])
            named |= set(commonest) - {-1}
            _strip(axes, edges, commonest[commonest >= 0], 0, ListedColormap(colours), (-0.5, len(colours) - 0.5))
            if ages is not None:
                span = ages.min(), ages.max()
                age = _strip(axes, edges, pd.Series(ages[members]).groupby(bins).mean(), 1, SEQUENTIAL, span)
            axes.set(title=f"Lineage {shortened(scene.lineages.names[lineage], 60)}", yticks=[0, 1])
            axes.set_ylim(-0.04 - 0.16 * strips, 1.22)
        grid[-1].set_xlabel(TIME_LABEL)
        figure.supylabel("Normalised activation", fontsize=9)
        if ages is not None:
            figure.colorbar(age, ax=grid, label="Real age (lower strip)", shrink=0.6, pad=0.01)
        codes = sorted(named)[:MOST_STRIP_NAMES]
        names = [shortened(scene.clusters.categories[code], 20) for code in codes]
        figure.legend([Patch(color=colours[code]) for code in codes], names, loc="outside lower center", ncols=5)


def portrait(scene: Scene, modules: Modules, module: int, arrows: np.ndarray, genes: Mapping[str, np.ndarray]) -> None:
    with scene.figure(f"module_{module}", WIDE, 4.8) as figure:
        (activation, state, flow), (curve, *gene_axes) = figure.subplots(2, 3)
        limits = {"vmin": 0, "vmax": modules.common_scale}
        scene.map.values(activation, modules.activation[:, module], f"Module {module}: activation", FROM_ZERO, **limits)
        scene.map.dots(state, "State", c=np.array(STATE_COLOURS)[modules.states[scene.map.shown, module]])
        keys = [Patch(color=colour) for colour in STATE_COLOURS]
        state.legend(keys, STATES, loc="upper center", bbox_to_anchor=(0.5, 0.02), ncols=4, **TIGHT_LEGEND)
        share = modules.cell_shares[:, module]
        scene.map.values(flow, share, "Its own flow, on its share of RNA", FROM_ZERO, vmin=0, vmax=1)
        flow.collections[0].set_alpha(0.45)
        scene.streams(flow, arrows, density=1.1, least_speed=0.12)
        _state_curve(curve, scene, modules, module)
        for axes, (title, counts) in zip(gene_axes, genes.items(), strict=True):
            scene.map.values(
                axes, counts, shortened(title, 40), FROM_ZERO, vmin=0, vmax=np.quantile(counts, 0.995) or 1
            )


def transcription(scene: Scene, rates: pd.DataFrame) -> None:
    names = [scene.lineages.names[lineage] for lineage in scene.largest_lineages(MOST_LINEAGES)]
    dashes = ["-", "--", "-.", ":"]
    styles: dict[str, dict] = {
        name: {"color": colour, "linestyle": dashes[index % len(dashes)]}
        for index, (name, colour) in enumerate(zip(names, category_colours(len(names)), strict=True))
    }
    genes = rates.groupby("gene", sort=False)
    columns = min(genes.ngroups, 3)
    with scene.figure("transcription", max(3 * columns, 5), 0.5 + 2 * panel_rows(genes.ngroups, 3)) as figure:
        for axes, (gene, rows) in zip(panels(figure, genes.ngroups, columns), genes, strict=True):
            for name, style in styles.items():
                own = rows[rows["lineage"] == name]
                axes.fill_between(own["time"], own["rate_q05"], own["rate_q95"], color=style["color"], alpha=0.15, lw=0)
                axes.plot(own["time"], own["rate"], **style)
            axes.set_title(shortened(gene), style="italic")
            axes.set_xlabel(TIME_LABEL)
        figure.supylabel("Molecules made an hour", fontsize=9)
        keys = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(keys, list(map(shortened, names)), loc="outside lower center", ncols=columns + 1)


def _state_curve(axes: Axes, scene: Scene, modules: Modules, module: int) -> None:
    cells = _along_time(scene.time, scene.lineages.paths[:, module] @ scene.lineages.paths[:, scene.lineages.stage])
    time = scene.time[cells]
    if len(cells):
        edges = np.r_[time[0], (time[1:] + time[:-1]) / 2, time[-1]]
        bands: dict = {"cmap": ListedColormap(STATE_COLOURS), "vmin": 0, "vmax": len(STATES) - 1, "rasterized": True}
        axes.pcolormesh(edges, [0, 1.05], modules.states[None, cells, module], alpha=0.55, **bands)
    axes.plot(time, modules.normalised[cells, module], color=INK)
    axes.set(title="Normalised activation and state", xlabel=TIME_LABEL, ylim=(0, 1.05))


def _along_time(time: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Enough of the members, in order of time, to draw a smooth curve."""
    cells = np.flatnonzero(members)[np.argsort(time[members])]
    steps = (time[cells] * CURVE_POINTS / max(time.max(), 1e-9)).astype(int)
    return cells[np.unique(steps, return_index=True)[1]]


def _strip(axes: Axes, edges: np.ndarray, by_bin: pd.Series, row: int, cmap: Any, limits: tuple[float, float]) -> Any:
    values, top = by_bin.reindex(range(len(edges) - 1)).to_numpy(float), -0.04 - 0.16 * row
    return axes.pcolormesh(edges, [top - 0.14, top], values[None], cmap=cmap, vmin=limits[0], vmax=limits[1])
