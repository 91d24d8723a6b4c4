"""The figures. Each shows the control for expression level beside the raw result, where that applies."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.patheffects import withStroke

from fateflow.landscape.analysis import Analysis, PathLag
from fateflow.landscape.genes import bursts, correlation
from fateflow.landscape.profiles import thinned
from fateflow.landscape.surface import Surface
from fateflow.pl.canvas import saved_figure, shortened
from fateflow.pl.colours import BACKDROP, BLUE, FAINT, INK, ORANGE, SEQUENTIAL, VERMILION, category_colours
from fateflow.pl.maps import CellMap

TITLES = {"raw": "Uncertainty", "controlled": "Controlled for expression level", "empirical": "Without the model"}
UNITS = {"raw": "NLL (bits)", "controlled": "Residual NLL (bits)", "empirical": "Empirical NLL (bits)"}
MOST_PANELS = 8
MOST_LABELS = 40
LETTERS_ON_SURFACE = 3  # Longer names would cover each other, and get a number and a key.
HALO = [withStroke(linewidth=2.5, foreground="white")]


def draw_figures(analysis: Analysis, folder: Path) -> None:
    fit = analysis.problem.fit
    verdict = fit.verdict if fit and analysis.structure.ordered_by == "fit" else None
    _landscape(analysis, folder)
    _lineage(analysis, folder)
    _correlates(analysis, folder)
    if analysis.structure.lineage.paths():
        _profiles(analysis, folder, verdict)
    if analysis.networks:
        _networks(analysis, folder)
    if analysis.lags:
        _lags(analysis, folder, verdict)


def _landscape(analysis: Analysis, folder: Path) -> None:
    key = analysis.problem.settings.embedding
    across, deep = (f"{shortened(key or 'PC')} {axis}" for axis in (1, 2))
    marks = names = analysis.structure.names[:MOST_LABELS]
    with saved_figure(folder, "landscape", (10, 4.8)) as figure:
        if max(map(len, names)) > LETTERS_ON_SURFACE:
            marks = [str(number) for number in range(1, len(names) + 1)]
            entries = [f"{mark}: {shortened(name, 18)}" for mark, name in zip(marks, names, strict=True)]
            figure.supxlabel(
                "\n".join("     ".join(entries[at : at + 8]) for at in range(0, len(entries), 8)), fontsize=8
            )
        for panel, (name, surface) in enumerate(analysis.surfaces.items(), start=1):
            axes: Any = figure.add_subplot(1, 2, panel, projection="3d", computed_zorder=False)
            _draw_surface(axes, surface)
            points = analysis.centres[name]
            for edge in analysis.structure.lineage.edges:
                axes.plot(*points[list(edge)].T, color=INK, linewidth=1, marker="o", markersize=3, path_effects=HALO)
            for point, mark in zip(points, marks, strict=False):
                axes.text(*point, f" {mark}", va="bottom", fontweight="bold", path_effects=HALO)
            axes.set(title=TITLES[name], xlabel=across, ylabel=deep, zlabel=UNITS[name])
            axes.view_init(elev=35, azim=-60)
            axes.set_box_aspect((4, 4, 2.6), zoom=0.88)


def _draw_surface(axes: Any, surface: Surface) -> None:
    """Extrapolated nodes are left out, so that no hill is drawn where there are no cells."""
    x, y = np.meshgrid(surface.x, surface.y, indexing="ij")
    height = np.where(surface.supported, surface.height, np.nan)
    limits = Normalize(np.nanmin(height), np.nanmax(height))
    style = {"cmap": colormaps[SEQUENTIAL], "norm": limits, "edgecolor": (1, 1, 1, 0.25), "linewidth": 0.2}
    axes.plot_surface(x, y, height, rstride=1, cstride=1, **style)


def _lineage(analysis: Analysis, folder: Path) -> None:
    structure, centres, cells = analysis.structure, analysis.centres["raw"][:, :2], CellMap(analysis.plane)
    with saved_figure(folder, "lineage", (11, 3.8)) as figure:
        tree, *maps = figure.subplots(1, 3)
        clusters = pd.Categorical.from_codes(structure.labels, structure.names)
        cells.labels(tree, clusters, "Clusters and edges (dashed: support under 0.8)", alpha=0.6)
        for edge in structure.lineage.edges:
            firm = structure.support.get((min(edge), max(edge)), 0) >= 0.8
            tree.plot(*centres[list(edge)].T, color=INK, linewidth=1.2, linestyle="-" if firm else "--")
        for axes, name in zip(maps, ("raw", "controlled"), strict=True):
            low, high = np.quantile(analysis.measures[name].values, [0.01, 0.99])
            cells.values(axes, analysis.measures[name].values, f"{TITLES[name]} (bits)", vmin=low, vmax=high)


def _profiles(analysis: Analysis, folder: Path, verdict: str | None) -> None:
    paths = analysis.structure.lineage.paths()
    with saved_figure(folder, "profiles", (11, 3.4 + 0.1 * min(len(paths), MOST_PANELS)), verdict) as figure:
        for axes, (name, measure) in zip(figure.subplots(1, 3), analysis.measures.items(), strict=True):
            for path, profile, colour in zip(paths, measure.profiles, category_colours(len(paths)), strict=True):
                label = (
                    f"to {shortened(analysis.structure.names[path[-1]], 18)}: {'hill' if profile.hill else 'no hill'}"
                )
                curve = thinned(profile.pseudotime), thinned(profile.height)
                axes.plot(*curve, color=colour, linestyle="-" if profile.hill else "--", label=label)
            axes.set(title=TITLES[name], xlabel="Pseudotime", ylabel=UNITS[name])
            if len(paths) <= 2 * MOST_PANELS:
                axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)


def _correlates(analysis: Analysis, folder: Path) -> None:
    size, frequency = bursts(analysis.structure.fit)
    panels = [
        (analysis.level, analysis.measures["raw"].values, "Expression level", "Cells"),
        (size, analysis.gene_nll, "Burst size", "Genes in clusters"),
        (frequency, analysis.gene_nll, "Burst frequency", "Genes in clusters"),
    ]
    with saved_figure(folder, "correlates", (11, 3.2)) as figure:
        for axes, (x, nll, label, dots) in zip(figure.subplots(1, 3), panels, strict=True):
            shown, r = CellMap(x.ravel()).shown, correlation(x, nll)["r"]
            axes.scatter(x.ravel()[shown], nll.ravel()[shown], s=6, alpha=0.35, linewidths=0, rasterized=True)
            axes.set(title=dots + (f": r = {r:.2f}" if r is not None else ""), xlabel=label, ylabel=UNITS["raw"])


def _networks(analysis: Analysis, folder: Path) -> None:
    networks = sorted(analysis.networks.items(), key=lambda item: item[1].p_value)[:3]
    with saved_figure(folder, "network", (3.9 * len(networks), 4)) as figure:
        for axes, (cluster, network) in zip(figure.subplots(1, len(networks), squeeze=False)[0], networks, strict=True):
            order = np.lexsort((-network.degrees, network.components))
            angles = 2 * np.pi * np.argsort(order) / len(order)
            points = np.column_stack([np.cos(angles), np.sin(angles)])
            lines = points[np.searchsorted(network.genes, network.edges)]
            axes.add_collection(LineCollection(list(lines), colors=FAINT, linewidths=0.6))
            axes.scatter(*points.T, s=15 + 100 * network.degrees / max(network.degrees.max(), 1), zorder=3)
            for at in np.argsort(-network.degrees, kind="stable")[:MOST_LABELS]:
                left, gene = points[at, 0] < 0, shortened(analysis.problem.genes[network.genes[at]], 12)
                turned = {"rotation": np.degrees(angles[at]) + 180 * left, "rotation_mode": "anchor", "fontsize": 7}
                axes.text(*1.1 * points[at], gene, ha="right" if left else "left", va="center", **turned)
            title = f"{shortened(analysis.structure.names[cluster], 18)}: {len(network.edges)} edges"
            axes.set(title=f"{title}, {network.expected_edges:.1f} by chance", xlim=(-1.6, 1.6), ylim=(-1.6, 1.6))
            axes.set_aspect(1)
            axes.set_axis_off()


def _lags(analysis: Analysis, folder: Path, verdict: str | None) -> None:
    lags = sorted(analysis.lags, key=lambda lag: -len(lag.speed.height))[:MOST_PANELS]
    with saved_figure(folder, "lag", (11, 0.4 + 2.3 * len(lags)), verdict) as figure:
        rows = figure.subplots(len(lags), 3, squeeze=False)
        for (series, curves, genes), lag in zip(rows, lags, strict=True):
            _draw_series(series, analysis, lag)
            styles = (("uncertainty", BLUE), ("controlled", ORANGE), ("mean of genes", FAINT))
            for (shifts, curve), (label, colour) in zip(lag.curves().values(), styles, strict=True):
                curves.plot(thinned(shifts), thinned(curve), color=colour, label=label)
            if np.isfinite(interval := lag.cells.interval[:, 0]).all():
                curves.axvspan(*interval, color=BACKDROP, zorder=0, label="95% interval")
            curves.set(title="Cross-correlation with speed", ylabel="r")
            claimed, measured = lag.genes.verdict != "no_evidence", np.isfinite(lag.genes.lag)
            stacks = [lag.genes.lag[claimed], lag.genes.lag[measured & ~claimed]]
            labels = ["with evidence", "without"]
            genes.hist(stacks, np.linspace(-0.25, 0.25, 22), stacked=True, color=[BLUE, BACKDROP], label=labels)
            genes.set(title="Each gene's lag", ylabel="Genes")
            for axes in (curves, genes):
                axes.axvline(0, color=FAINT, linewidth=0.6)
                axes.set_xlabel("Lag (positive: velocity leads)")
        for axes in rows[0]:
            axes.legend()


def _draw_series(axes: Axes, analysis: Analysis, lag: PathLag) -> None:
    at = analysis.structure.lineage.paths().index(lag.path)
    raw, controlled = (analysis.measures[name].profiles[at] for name in ("raw", "controlled"))
    for profile, label, colour in (
        (lag.speed, "speed", VERMILION),
        (raw, "uncertainty", BLUE),
        (controlled, "controlled", ORANGE),
    ):
        scaled = (profile.height - profile.height.mean()) / (profile.height.std() or 1)
        axes.plot(thinned(profile.pseudotime), thinned(scaled), color=colour, label=label)
    axes.set(title=f"To {shortened(analysis.structure.names[lag.path[-1]])}", xlabel="Pseudotime", ylabel="z-score")
