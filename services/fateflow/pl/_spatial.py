"""The figures of `tl.spatial`: the maps on the tissue image, and the course of training."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.pl.canvas import STAMP_STYLE, new_figure, one_panel, shortened
from fateflow.pl.colours import BACKDROP, FAINT, FROM_ZERO, SEQUENTIAL
from fateflow.pl.panels import chosen, side_by_side
from fateflow.tissue.slide import TissueImage, image_of, points_of, spot_pitch
from fateflow.tissue.times import time_maps

COLOUR_CAP = 0.992  # Quantile at which a module's colours end, as in the cell2fate paper.
LEAST_CAP_SHARE = 0.1  # Of the mean spot's total. Or the noise of a module that is absent would fill its scale.
MOST_COLUMNS = 4
PANEL_INCHES = 2.6
MOST_IMAGE_PIXELS = 700  # A side. A panel shows no more.
POOR_STAMP = "Do not trust this map: the signatures explain little of the slide"


def spatial_abundance(
    adata: AnnData,
    *,
    module: int | str | None = None,
    slide: str | None = None,
    key: str = "abundance",
    ax: Axes | None = None,
) -> Axes | Figure:
    """Each module's abundance on the tissue. A map says if it explains little, or is not told from another.

    Parameters
    ----------
    adata
        A slide after :func:`~fateflow.tl.spatial`, or the command's `spatial.h5ad`. Reads `obsm[key]`, `uns[key]`, the
        coordinates and the image.
    module
        The one to draw, such as 3 or "module_3". Unset: all, or on `ax` the first.
    slide
        Its name, where `adata` holds several.
    key
        The `key_added` of the mapping.
    ax
        Where to draw.

    Returns
    -------
    The Axes of one panel, or the Figure of all.

    Examples
    --------
    >>> slide = adata.copy()
    >>> slide.obsm["spatial"] = slide.obsm["X_umap"]
    >>> ff.tl.spatial(slide, adata, cells_per_spot=1, map_steps=200)
    >>> ax = ff.pl.spatial_abundance(slide, module=slide.obsm["abundance"].columns[0])
    """
    view, abundance = SlideMap.of(adata, key, slide)
    least_cap, clusters = LEAST_CAP_SHARE * abundance.sum(axis=1).mean(), adata.uns[key]["modules"]["cluster"]
    pairs = adata.uns[key]["module_pairs"]
    alike = pairs.loc[(pairs["slide"] == view.name) & ~pairs["told_apart"], ["module_1", "module_2"]].to_numpy()

    def draw(axes: Axes, name: str) -> None:
        values = abundance[name].to_numpy()
        norm = Normalize(0, max(np.quantile(values[~view.empty], COLOUR_CAP), least_cap))
        title = name.replace("_", " ").capitalize() + f": {shortened(clusters[name], 18)}" * pd.notna(clusters[name])
        if twins := alike[:, ::-1][alike == name].tolist():
            title += "\nlike " + shortened(", ".join(sorted(twins)).replace("module_", "").replace("_", " "), 20)
        view.values(axes, values, title, 0.9, cmap=FROM_ZERO, norm=norm)

    wanted = f"module_{module}" if str(module).isdigit() else module
    return view.panels(draw, list(abundance), None if wanted is None else str(wanted), ax)


def spatial_times(
    adata: AnnData,
    *,
    family: str | None = None,
    slide: str | None = None,
    key: str = "abundance",
    ax: Axes | None = None,
) -> Axes | Figure:
    """Where early and late programs lie. There is a map for each family of modules that descend from one root.

    Parameters
    ----------
    adata
        A slide after :func:`~fateflow.tl.spatial`, or the command's `spatial.h5ad`. Reads `obsm[key]`, `uns[key]`, the
        coordinates and the image.
    family
        The one to draw: "time", which is the largest, or "time_from_module_N". Unset: all, or on `ax` the largest.
    slide
        Its name, where `adata` holds several.
    key
        The `key_added` of the mapping.
    ax
        Where to draw.

    Returns
    -------
    The Axes of one panel, or the Figure of all.

    Examples
    --------
    >>> slide = adata.copy()
    >>> slide.obsm["spatial"] = slide.obsm["X_umap"]
    >>> ff.tl.spatial(slide, adata, cells_per_spot=1, map_steps=200)
    >>> ax = ff.pl.spatial_times(slide, family="time")
    """
    view, own = SlideMap.of(adata, key, slide)
    everywhere = adata.obsm[key].reset_index(drop=True).dropna()  # Slides that were mapped together share a scale.
    maps = {each.key: each for each in time_maps(adata.uns[key]["modules"], everywhere.astype(float))}
    if not maps:
        raise InputError("No mapped module follows another, so there is no time to draw.")
    spots = everywhere.index.get_indexer(own.index)

    def draw(axes: Axes, name: str) -> None:
        numbers, time = ", ".join(module.removeprefix("module_") for module in maps[name].modules), maps[name].time
        title, norm = f"Time (model hours) of modules {shortened(numbers, 18)}", Normalize(time.min(), time.max())
        view.values(axes, time[spots], title, maps[name].share[spots].clip(0, 1), cmap=SEQUENTIAL, norm=norm)

    return view.panels(draw, list(maps), family, ax, adata.uns[key]["direction"])


def spatial_training(
    adata: AnnData, *, panel: Literal["loss", "change"] | None = None, key: str = "abundance", ax: Axes | None = None
) -> Axes | Figure:
    """The loss of a mapping, and how much of the map moved in each round.

    Parameters
    ----------
    adata
        A slide after :func:`~fateflow.tl.spatial`, or the command's `spatial.h5ad`. Reads `uns[key]`.
    panel
        The one curve to draw. Unset: both, or on `ax` the loss.
    key
        The `key_added` of the mapping.
    ax
        Where to draw.

    Returns
    -------
    The Axes of one panel, or the Figure of both.

    Examples
    --------
    >>> slide = adata.copy()
    >>> slide.obsm["spatial"] = slide.obsm["X_umap"]
    >>> ff.tl.spatial(slide, adata, cells_per_spot=1, map_steps=200)
    >>> ff.pl.spatial_training(slide, panel="loss").get_xlabel()
    'Step'
    """
    training = _record(adata, key)["training"]
    loss, change = training["loss"], training["change"]

    def draw(axes: Axes, name: str) -> None:
        if name == "loss":
            shown = np.arange(len(loss) // 8, len(loss))
            axes.plot(shown, loss[shown], linewidth=0.5)
            axes.set(title="Loss, without its first eighth", xlabel="Step")
            axes.ticklabel_format(style="plain", useOffset=False)
        else:
            axes.plot(np.linspace(0, len(loss), len(change) + 1)[2:], 100 * change[1:], marker=".")
            axes.axhline(100 * training["settled_below"], color=FAINT, linestyle=":")
            axes.set(title="Abundance that moved in a round (%)", xlabel="Step", ylim=(0, 10))

    return side_by_side(draw, ["loss", "change"], panel, ax, (6.6, 2.2))


def _record(adata: AnnData, key: str) -> dict[str, Any]:
    if not isinstance(adata, AnnData) or key not in adata.obsm or "training" not in adata.uns.get(key, ()):
        raise InputError(f"The AnnData holds no map under the key '{key}'. Run ff.tl.spatial on it first.")
    return adata.uns[key]


@dataclass(frozen=True)
class SlideMap:
    """Draws the same view of a slide in every panel."""

    name: str
    points: np.ndarray  # (spots, 2)
    image: TissueImage | None
    empty: np.ndarray  # (spots,)
    is_poor: bool

    @classmethod
    def of(cls, adata: AnnData, key: str, name: str | None) -> tuple[Self, pd.DataFrame]:
        """The view, and the abundance in its spots, by their position in `adata`."""
        verdicts = _record(adata, key)["slides"].set_index("name")["verdict"]
        abundance = adata.obsm[key].reset_index(drop=True).dropna()
        if len(verdicts) > 1:
            abundance = abundance[adata.obs["slide"].to_numpy()[abundance.index] == name]
        if (name := name or verdicts.index[0]) not in verdicts.index or abundance.empty:
            raise InputError(f"The AnnData holds the slides {listing(verdicts.index)}. Name one with spots in `slide`.")
        points, image = points_of(adata, "The AnnData")[abundance.index], image_of(adata, "The AnnData", name)
        return cls(name, points, image, ~abundance.to_numpy().any(axis=1), verdicts[name] == "poor"), abundance

    @cached_property
    def pitch(self) -> float:
        return spot_pitch(self.points)

    @cached_property
    def bounds(self) -> np.ndarray:
        """(low and high, x and y)"""
        return np.array([self.points.min(0) - 2 * self.pitch, self.points.max(0) + 2 * self.pitch])

    def panels(
        self,
        draw: Callable[[Axes, str], None],
        names: Sequence[str],
        wanted: str | None,
        ax: Axes | None,
        verdict: str | None = None,
    ) -> Axes | Figure:
        """The plain tissue, where there is an image, and then every map. One map, if it is `wanted` or has its `ax`."""
        if wanted is not None or ax is not None:
            name = chosen(wanted, names)
            with one_panel(ax, (4.6, 4), verdict) as axes:
                self._backdrop(axes, in_colour=False)
                draw(axes, name)
                if self.is_poor:
                    stamp = POOR_STAMP.replace(": ", ":\n")
                    axes.annotate(stamp, (0.5, 0.02), xycoords="axes fraction", ha="center", zorder=9, **STAMP_STYLE)
            return axes
        total = len(names) + (self.image is not None)
        rows = math.ceil(total / MOST_COLUMNS)
        columns = math.ceil(total / rows)
        width, height = np.ptp(self.bounds, axis=0)
        inches = PANEL_INCHES * (1.4 if total <= 2 else 1)
        size = max(columns * inches, 5), rows * (0.8 * inches * np.clip(height / width, 0.4, 1.6) + 0.4) + 0.3
        with new_figure(size, verdict) as figure:
            every = [figure.add_subplot(rows, columns, number + 1) for number in range(total)]
            for axes in every:
                self._backdrop(axes, in_colour=axes is every[0])
            every[0].set_title(shortened(self.name))
            for axes, name in zip(every[total - len(names) :], names, strict=True):
                draw(axes, name)
            if self.is_poor:
                figure.supxlabel(POOR_STAMP, **STAMP_STYLE)
        return figure

    def values(self, axes: Axes, values: np.ndarray, title: str, opacity: np.ndarray | float, **style: Any) -> None:
        """Empty spots are rings."""
        dots = self._dots(axes, ~self.empty, array=values[~self.empty], linewidths=0, **style)
        bar = axes.figure.colorbar(dots, ax=axes, shrink=0.6, aspect=18, pad=0.01)
        bar.outline.set_visible(False)
        dots.set_alpha(np.broadcast_to(opacity, values.shape)[~self.empty])
        self._dots(axes, self.empty, facecolors="none", edgecolors=FAINT, linewidths=0.3)
        axes.set_title(title)

    def _dots(self, axes: Axes, spots: np.ndarray, **style: Any) -> EllipseCollection:
        size, places = 0.9 * self.pitch, self.points[spots]
        dots = EllipseCollection(size, size, 0, units="xy", offsets=places, offset_transform=axes.transData, **style)
        dots.set_rasterized(True)
        axes.add_collection(dots, autolim=False)
        return dots

    def _backdrop(self, axes: Axes, in_colour: bool) -> None:
        if image := self.image:
            (left, top), (right, bottom) = np.rint(self.bounds * image.scale).astype(int).clip(0)
            step = max(1, max(right - left, bottom - top) // MOST_IMAGE_PIXELS)
            if (part := image.pixels[top : bottom + 1 : step, left : right + 1 : step]).size:
                edges = np.array([left, left + part.shape[1] * step, top + part.shape[0] * step, top]) / image.scale
                # Grey under a map, so that the stain is not read as a value.
                pixels = part if in_colour or part.ndim == 2 else part[..., :3].mean(2)
                axes.imshow(pixels, extent=tuple(edges), cmap="gray", alpha=1 if in_colour else 0.6)
        axes.set(xlim=self.bounds[:, 0], ylim=self.bounds[::-1, 1], aspect="equal", facecolor=BACKDROP)
        axes.set_axis_off()
