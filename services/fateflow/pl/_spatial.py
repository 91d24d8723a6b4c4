"""The maps on the tissue image, and the course of training."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Normalize
from scipy.spatial import KDTree

from fateflow.pl.canvas import saved_figure, shortened
from fateflow.pl.colours import BACKDROP, FAINT, FROM_ZERO, SEQUENTIAL, VERMILION
from fateflow.tissue.slide import Slide
from fateflow.tissue.times import TimeMap

COLOUR_CAP = 0.992  # Quantile at which a module's colours end, as in the cell2fate paper.
LEAST_CAP_SHARE = 0.1  # Of the mean spot's total. Or the noise of a module that is absent would fill its scale.
MOST_COLUMNS = 4
PANEL_INCHES = 2.6
MOST_IMAGE_PIXELS = 700  # A side. A panel shows no more.
POOR_STAMP = "Do not trust this map: the signatures explain little of the slide"


@dataclass(frozen=True)
class SlideMap:
    """Draws the same view of a slide in every panel."""

    slide: Slide
    name: str
    empty: np.ndarray  # (spots,)
    is_poor: bool

    @cached_property
    def pitch(self) -> float:
        distinct = np.unique(self.slide.points, axis=0)
        return float(np.median(KDTree(distinct).query(distinct, k=2)[0][:, 1])) if len(distinct) > 1 else 1.0

    @cached_property
    def bounds(self) -> np.ndarray:
        """(low and high, x and y)"""
        return np.array([self.slide.points.min(0) - 2 * self.pitch, self.slide.points.max(0) + 2 * self.pitch])

    @contextmanager
    def panels(self, folder: Path, name: str, count: int, verdict: str | None = None) -> Iterator[list[Axes]]:
        """A figure of the plain tissue, where there is an image, and then `count` maps."""
        total = count + (self.slide.image is not None)
        rows = math.ceil(total / MOST_COLUMNS)
        columns = math.ceil(total / rows)
        width, height = np.ptp(self.bounds, axis=0)
        inches = PANEL_INCHES * (1.4 if total <= 2 else 1)
        size = max(columns * inches, 5), rows * (0.8 * inches * np.clip(height / width, 0.4, 1.6) + 0.4) + 0.3
        with saved_figure(folder, name, size, verdict) as figure:
            every = [figure.add_subplot(rows, columns, number + 1) for number in range(total)]
            for axes in every:
                self._backdrop(axes, in_colour=axes is every[0])
            if total > count:
                every[0].set_title(shortened(self.name))
            if self.is_poor:
                figure.supxlabel(POOR_STAMP, color="white", fontweight="bold", fontsize=9, backgroundcolor=VERMILION)
            yield every[total - count :]

    def values(self, axes: Axes, values: np.ndarray, title: str, opacity: np.ndarray | float, **style: Any) -> None:
        """Empty spots are rings."""
        dots = self._dots(axes, ~self.empty, array=values[~self.empty], linewidths=0, **style)
        bar = axes.figure.colorbar(dots, ax=axes, shrink=0.6, aspect=18, pad=0.01)
        bar.outline.set_visible(False)
        dots.set_alpha(np.broadcast_to(opacity, values.shape)[~self.empty])
        self._dots(axes, self.empty, facecolors="none", edgecolors=FAINT, linewidths=0.3)
        axes.set_title(title)

    def _dots(self, axes: Axes, spots: np.ndarray, **style: Any) -> EllipseCollection:
        size, places = 0.9 * self.pitch, self.slide.points[spots]
        dots = EllipseCollection(size, size, 0, units="xy", offsets=places, offset_transform=axes.transData, **style)
        dots.set_rasterized(True)
        axes.add_collection(dots, autolim=False)
        return dots

    def _backdrop(self, axes: Axes, in_colour: bool) -> None:
        if image := self.slide.image:
            (left, top), (right, bottom) = np.rint(self.bounds * image.scale).astype(int).clip(0)
            step = max(1, max(right - left, bottom - top) // MOST_IMAGE_PIXELS)
            if (part := image.pixels[top : bottom + 1 : step, left : right + 1 : step]).size:
                edges = np.array([left, left + part.shape[1] * step, top + part.shape[0] * step, top]) / image.scale
                # Grey under a map, so that the stain is not read as a value.
                pixels = part if in_colour or part.ndim == 2 else part[..., :3].mean(2)
                axes.imshow(pixels, extent=tuple(edges), cmap="gray", alpha=1 if in_colour else 0.6)
        axes.set(xlim=self.bounds[:, 0], ylim=self.bounds[::-1, 1], aspect="equal", facecolor=BACKDROP)
        axes.set_axis_off()


def draw_abundance(view: SlideMap, abundance: pd.DataFrame, clusters: pd.Series, folder: Path, name: str) -> None:
    least_cap = LEAST_CAP_SHARE * abundance.sum(axis=1).mean()
    with view.panels(folder, name, abundance.shape[1]) as panels:
        for axes, module in zip(panels, abundance, strict=True):
            values = abundance[module].to_numpy()
            norm = Normalize(0, max(np.quantile(values[~view.empty], COLOUR_CAP), least_cap))
            title = f"{module.replace('_', ' ').capitalize()}: {shortened(clusters[module], 18)}"
            view.values(axes, values, title, 0.9, cmap=FROM_ZERO, norm=norm)


def draw_times(
    view: SlideMap, maps: Sequence[TimeMap], spots: np.ndarray, verdict: str, folder: Path, name: str
) -> None:
    with view.panels(folder, name, len(maps), verdict) as panels:
        for axes, each in zip(panels, maps, strict=True):
            numbers = ", ".join(module.removeprefix("module_") for module in each.modules)
            title = f"Time (model hours) of modules {shortened(numbers, 18)}"
            norm = Normalize(each.time.min(), each.time.max())
            view.values(axes, each.time[spots], title, each.share[spots].clip(0, 1), cmap=SEQUENTIAL, norm=norm)


def draw_training(loss: np.ndarray, change: np.ndarray, settled_below: float, folder: Path) -> None:
    """`loss` has a value for each step, and `change` one for each round."""
    with saved_figure(folder, "training", (6.6, 2.2)) as figure:
        left, right = figure.subplots(1, 2)
        shown = np.arange(len(loss) // 8, len(loss))
        left.plot(shown, loss[shown], linewidth=0.5)
        left.set(title="Loss, without its first eighth", xlabel="Step")
        right.plot(np.linspace(0, len(loss), len(change) + 1)[2:], 100 * change[1:], marker=".")
        right.axhline(100 * settled_below, color=FAINT, linestyle=":")
        right.set(title="Abundance that moved in a round (%)", xlabel="Step", ylim=(0, 10))
