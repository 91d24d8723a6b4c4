"""Cells as dots on a two-dimensional embedding."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.image import BboxImage
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, TransformedBbox

from fateflow.core.palette import category_colours
from fateflow.pl.canvas import shortened
from fateflow.pl.colours import BACKDROP, SEQUENTIAL

MOST_DOTS = 8000  # More would hide each other, and only slow the drawing.
MOST_NAMES = 40
SCALE_BOX = 1.01, 0.22, 0.025, 0.56  # In shares of the axes.
LETTER_POINTS, LINE_POINTS = 6.3, 10.5  # The room that a name takes.


def label_colours(labels: pd.Categorical, given: Mapping[str, str]) -> np.ndarray:
    """RGBA by code, with a last row for the cells that have no label."""
    spare = zip(labels.categories, category_colours(len(labels.categories)), strict=True)
    return to_rgba_array([*(given.get(name, colour) for name, colour in spare), BACKDROP])


class CellMap:
    """Draws the same cells, in one random order, in every panel."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.shown = np.random.default_rng(0).permutation(len(points))[:MOST_DOTS]

    def dots(self, axes: Axes, title: str = "", some: np.ndarray | slice = slice(None), /, **style: Any) -> Any:
        """`style` goes to `scatter`, and its `c` has an entry for each cell shown, or for `some` of those."""
        inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
        size = float(np.clip(1500 * inches**2 / len(self.shown), 1.5, 40))
        x, y = self.points[self.shown[some]].T
        marker = "o" if size > 6 else "h"  # A small hexagon looks round, and is quicker to draw.
        dots = axes.scatter(x, y, s=size, marker=marker, linewidths=0, rasterized=True, **style)
        axes.set_title(title)
        axes.margins(0.04)
        axes.set_axis_off()
        return dots

    def on_ground(self, axes: Axes, title: str, colours: np.ndarray, ground: Any, alpha: float = 1) -> None:
        """Of RGBA `colours`, the `ground` goes below the others. Dots of one colour are far quicker to draw."""
        is_ground = (colours == to_rgba_array(ground)).all(axis=1)
        self.dots(axes, title, is_ground, color=ground, alpha=alpha)
        self.dots(axes, title, ~is_ground, c=colours[~is_ground], alpha=alpha)

    def values(self, axes: Axes, values: np.ndarray, title: str, cmap: Any = SEQUENTIAL, **limits: float) -> None:
        if (is_missing := np.isnan(values[self.shown])).any():
            self.dots(axes, title, is_missing, color=BACKDROP)
        dots = self.dots(axes, title, c=values[self.shown], cmap=cmap, **limits)
        bar = axes.figure.colorbar(dots, ax=axes, shrink=0.55, aspect=18, pad=0.01, fraction=0.08)
        bar.outline.set_visible(False)
        bar.locator.set_params(nbins=4)  # type: ignore[call-arg]

    def small_values(self, axes: Axes, values: np.ndarray, title: str, cmap: Any, top: float, alpha: float = 1) -> None:
        """From 0 to `top`, with a plain scale in the margin. A colorbar would cost more than the map."""
        self.on_ground(axes, title, cmap(values[self.shown] / top), cmap(0.0), alpha)
        (left, bottom, width, height), levels = SCALE_BOX, np.linspace(0, 1, 64)[:, None]
        bar = BboxImage(TransformedBbox(Bbox.from_bounds(*SCALE_BOX), axes.transAxes), cmap=cmap, origin="lower")
        bar.set(data=levels, clip_on=False)
        axes.add_artist(bar)
        for tick in MaxNLocator(4).tick_values(0, top):
            if 0 <= tick <= top:
                place = left + 1.4 * width, bottom + height * tick / top
                axes.text(*place, f"{tick:g}", transform=axes.transAxes, va="center", fontsize=8)

    def labels(
        self,
        axes: Axes,
        labels: pd.Categorical,
        title: str = "",
        alpha: float = 1.0,
        colours: Mapping[str, str] | None = None,
    ) -> None:
        """Names stand on the map itself, so that colour is never the only clue."""
        self.dots(axes, title, c=label_colours(labels, colours or {})[labels.codes[self.shown]], alpha=alpha)
        # A point of type, in the units of the embedding.
        point = np.ptp(self.points, axis=0) / axes.bbox.size * axes.figure.dpi / (0.85 * 72)
        taken: list[tuple[np.ndarray, np.ndarray]] = []
        for name in labels.value_counts().nlargest(MOST_NAMES).loc[lambda cells: cells > 0].index:
            own = self.points[labels == name]
            centre = own[np.linalg.norm(own - np.median(own, axis=0), axis=1).argmin()]
            half = point * (LETTER_POINTS * len(shortened(name)) / 2, LINE_POINTS / 2)
            places = (centre + half * [0, 2 * lines] for lines in (0, 1, -1, 2, -2))
            centre = next(
                (at for at in places if all((abs(at - other) >= half + size).any() for other, size in taken)), centre
            )
            taken.append((centre, half))
            halo = [withStroke(linewidth=2.5, foreground="white")]
            style: dict = {"ha": "center", "va": "center", "fontweight": "bold", "path_effects": halo, "zorder": 5}
            axes.annotate(shortened(name), centre, annotation_clip=False, **style)
