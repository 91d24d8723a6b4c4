"""The ring of a cycle, and where cells leave it."""

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from fateflow.errors import InputError
from fateflow.flow.skeleton import Skeleton
from fateflow.pl.canvas import new_figure, shortened
from fateflow.pl.colours import CYCLIC, INK
from fateflow.pl.fit_panels import WIDE, fit_to_draw
from fateflow.pl.maps import CellMap, label_colours

BINS = 18
LEAVING_CELLS = 30
MOST_NAMES = 8


def cycle(adata: AnnData, *, basis: str = "umap", key: str = "velocity") -> Figure:
    """Map each cycling cell's phase and the ring's exit, and draw the cells round the ring.

    The phases are named if `ff.tl.cycle` has run.

    Examples
    --------
    >>> adata.obs["cycle_phase"] = 6.2 * adata.obs["time"].rank(pct=True)  # These cells have none of their own.
    >>> figure = ff.pl.cycle(adata)
    """
    with fit_to_draw(adata, key) as view:
        cells, phase = CellMap(view.embedding(basis)), view.cycle_phase
    if not (is_cycling := np.isfinite(phase)).any():
        raise InputError("The fit found no cycle, so there is no ring to draw.")
    group = Skeleton.of(view).group
    onward = np.flatnonzero(~is_cycling & (group >= 0) & np.isin(group, group[is_cycling]))
    with new_figure((WIDE, 4), view.verdict) as figure:
        grid = figure.add_gridspec(1, 2, width_ratios=[1.3, 1])
        on_map, ring = figure.add_subplot(grid[0]), figure.add_subplot(grid[1], projection="polar")
        cells.values(on_map, phase, "Phase (radians)", CYCLIC, vmin=0, vmax=2 * np.pi)
        edges, below = np.linspace(0, 2 * np.pi, BINS + 1), np.zeros(BINS)
        codes, colours = view.clusters.codes[is_cycling], label_colours(view.states, view.colours)
        for code in np.unique(codes):
            counts = np.histogram(phase[is_cycling][codes == code], edges)[0]
            name = shortened(view.states.categories[code], 18) if code >= 0 else "no label"
            label = name if counts.sum() >= len(codes) / (4 * MOST_NAMES) else None
            ring.bar(edges[:-1], counts, np.diff(edges), below, align="edge", color=colours[code], label=label)
            below = below + counts
        top = below.max()
        ring.set(rorigin=-top, ylim=(0, 1.05 * top), yticks=[], title="Cells round the ring, which turns anticlockwise")
        named = view.analyses.get("cycle_phases")
        marks = {} if named is None else dict(zip(named["peak_phase"], map(shortened, named["phase"]), strict=True))
        if len(onward):  # The phase counts from the exit.
            marks[0.0] = "Exit"
            first = onward[np.argsort(view.time[onward])[:LEAVING_CELLS]]
            place, arrow = (
                np.median(cells.points[first], axis=0),
                {"facecolor": INK, "edgecolor": "white", "width": 3, "headwidth": 10},
            )
            on_map.annotate(
                "Exit", place, (0, 45), textcoords="offset points", arrowprops=arrow, fontweight="bold", ha="center"
            )
        marks = marks or {0.0: "0", np.pi: "π"}
        ring.xaxis.set_major_locator(FixedLocator(list(marks)))
        ring.set_xticklabels(marks.values(), fontweight="bold", fontsize=9)
        figure.legend(loc="outside lower right", ncols=3)
    return figure
