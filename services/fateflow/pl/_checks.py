"""The loss, the technical terms, and modules beside clusters and factors."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from fateflow.downstream.plots.scene import TIME_LABEL, WIDE, Scene, time_bins
from fateflow.modules.mofa import Factors
from fateflow.pl.canvas import saved_figure, shortened
from fateflow.pl.colours import BLUE, DIVERGING, FAINT, FROM_ZERO, ORANGE
from fateflow.posterior.file import SavedFit

LAYER_COLOURS = {"unspliced": ORANGE, "spliced": BLUE}
MOST_BATCH_NAMES = 12
MOST_ROWS = 30


def loss(folder: Path, values: np.ndarray) -> None:
    parts = {"All steps": 0, "Without the first eighth": 1 / 8, "... quarter": 1 / 4, "... half": 1 / 2}
    with saved_figure(folder, "loss", (WIDE, 2.2)) as figure:
        for axes, (title, skipped) in zip(figure.subplots(1, len(parts)), parts.items(), strict=True):
            steps = np.arange(int(skipped * len(values)), len(values))
            axes.plot(steps, values[steps] / 1000, linewidth=0.6)
            axes.set(title=title, xlabel="Step")
            axes.ticklabel_format(style="plain", useOffset=False)
        figure.axes[0].set_ylabel("Loss (thousands)")


def technical_terms(folder: Path, fit: SavedFit) -> None:
    centre = fit.posterior.centre()
    gene_detection, ambient, dispersion = (part.numpy() for part in centre.measurement)
    with saved_figure(folder, "technical_terms", (WIDE, 4.4)) as figure:
        (batch, cell, gene), (batch_ambient, gene_ambient, theta) = figure.subplots(2, 3)
        _by_batch(batch, fit.batches, centre.sites["batch_detection"].numpy()[:, None], "Detection of each batch")
        _log_histogram(cell, centre.sites["cell_detection"].numpy()[None], "Detection of each cell")
        _log_histogram(gene, gene_detection, "Detection of each gene")
        _by_batch(batch_ambient, fit.batches, ambient.sum(2), "Ambient molecules in a droplet")
        _log_histogram(gene_ambient, ambient.mean(0).clip(1e-5), "Ambient molecules of each gene")
        _log_histogram(theta, dispersion, "Dispersion θ of each gene")
        figure.legend(theta.patches, list(LAYER_COLOURS), loc="outside lower center", ncols=2)


def comparison(
    scene: Scene, activation: np.ndarray, distinct: list[int], leiden: dict[float, np.ndarray], factors: Factors | None
) -> None:
    """Three views of the largest lineage, on one axis of time."""
    (lineage,) = scene.largest_lineages(1)
    members = scene.lineages.members(lineage)
    cells = np.flatnonzero(members)
    edges, bins = time_bins(scene.time[cells])
    on_path = [module for module in distinct if scene.lineages.paths[lineage, module]] or distinct
    views = {"Modules: normalised activation": pd.DataFrame(activation[cells][:, on_path], columns=on_path)}
    for resolution, labels in leiden.items():
        common = pd.Series(labels[cells]).value_counts(normalize=True).head(MOST_ROWS).loc[lambda s: s > 0.01].index
        shares = pd.DataFrame(labels[cells, None] == common.to_numpy(), columns=common)
        order = (scene.time[cells] @ shares / shares.sum()).sort_values().index
        views[f"Leiden clusters at resolution {resolution}: share of the cells"] = shares[order]
    styles: list[dict] = [{"cmap": FROM_ZERO, "vmin": 0, "vmax": 1}] * len(views)
    if factors is not None:
        scaled = pd.DataFrame(factors.values / factors.values.std(0).clip(1e-9), factors.cells)
        views["MOFA factors, in standard deviations"] = scaled.reindex(cells).rename(columns=lambda index: index + 1)
        styles.append({"cmap": DIVERGING, "vmin": -3, "vmax": 3})
    heights = [0.35 + 0.09 * view.shape[1] for view in views.values()]
    with scene.figure("comparison", WIDE, sum(heights) + 0.3 * len(views) + 0.4) as figure:
        grid = figure.subplots(len(views), sharex=True, height_ratios=heights)
        for axes, (title, view), style in zip(grid, views.items(), styles, strict=True):
            means = view.groupby(bins).mean().reindex(range(len(edges) - 1)).to_numpy(float).T
            mesh = axes.pcolormesh(edges, np.arange(len(means) + 1) - 0.5, means, rasterized=True, **style)
            axes.set_yticks(range(len(means)), view.columns, fontsize=6)
            axes.set(title=title, ylim=(len(means) - 0.5, -0.5))
            if axes is grid[0] or style["cmap"] == DIVERGING:
                figure.colorbar(mesh, ax=axes, pad=0.01, aspect=10)
        grid[-1].set_xlabel(f"{TIME_LABEL} on the lineage {shortened(scene.lineages.names[lineage], 60)}")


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
