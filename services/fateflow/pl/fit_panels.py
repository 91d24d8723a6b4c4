"""What the figures of a fit's analyses share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fateflow.core.fit_view import FitView
from fateflow.core.palette import category_colours
from fateflow.flow.lineages import Lineages
from fateflow.pl.canvas import new_figure, shortened
from fateflow.settings.spelling import options_as_keywords

TIME_LABEL = "Time (model hours)"
WIDE = 9.0  # inches
MOST_PANELS = 24
MOST_LINEAGES = 8
DASHES = "-", "--", "-.", ":"


@contextmanager
def fit_to_draw(adata: AnnData, key: str) -> Iterator[FitView]:
    """Within the block, messages name keywords and not flags."""
    with options_as_keywords():
        yield FitView(adata, key)


def draw_courses(view: FitView, table: pd.DataFrame, columns: tuple[str, str, str], unit: str) -> Figure:
    """A panel for each gene, with a line and a band for each lineage, in the colour of the cluster that it leads to."""
    lineages, genes = Lineages.of(view), table.groupby("gene", sort=False)
    names = [lineages.names[lineage] for lineage in lineages.largest(MOST_LINEAGES)]
    styles: dict[str, dict] = {
        name: {"color": view.colours.get(name.removeprefix("to "), spare), "linestyle": DASHES[at % len(DASHES)]}
        for at, (name, spare) in enumerate(zip(names, category_colours(len(names)), strict=True))
    }
    (middle, low, high), across = columns, min(genes.ngroups, 3)
    with new_figure((max(3 * across, 5), 0.5 + 2 * panel_rows(genes.ngroups, 3)), view.verdict) as figure:
        for axes, (gene, rows) in zip(panels(figure, genes.ngroups, across), genes, strict=True):
            for name, style in styles.items():
                own = rows[rows["lineage"] == name]
                axes.fill_between(own["time"], own[low], own[high], color=style["color"], alpha=0.15, lw=0)
                axes.plot(own["time"], own[middle], **style)
            axes.set_title(shortened(gene), style="italic")
            axes.set_xlabel(TIME_LABEL)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4))
        figure.supylabel(unit, fontsize=9)
        keys = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(keys, list(map(shortened, names)), loc="outside lower center", ncols=across + 1)
    return figure


def panel_rows(count: int, columns: int) -> int:
    return -(-count // columns)


def panels(figure: Figure, count: int, columns: int) -> list[Axes]:
    grid = figure.add_gridspec(panel_rows(count, columns), columns)
    return [figure.add_subplot(grid[divmod(index, columns)]) for index in range(count)]


def time_bins(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of even bins, few enough to hold some cells each, and each cell's bin."""
    edges = np.linspace(time.min(), time.max() + 1e-3, int(np.clip(len(time) // 12, 6, 80)) + 1)
    return edges, np.digitize(time, edges[1:-1])
