"""Streamlines of the cells' arrows, pale where the counts do not support their direction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from scipy import ndimage

from fateflow.flow.streams import at_points, streamlines
from fateflow.pl.colours import FAINT, INK

GRID = 60
SQUARES = 30  # Across the map at a density of 1, as in Matplotlib.
# An arrow of 0.06 inches that is all head.
ARROWHEAD: dict[str, Any] = {
    "angles": "xy",
    "pivot": "mid",
    "units": "inches",
    "scale_units": "inches",
    "scale": 1 / 0.06,
}
ARROWHEAD |= {"width": 0.01, "headwidth": 5, "headlength": 6, "headaxislength": 6}
FADED = "#A4ABB4"
BY_SUPPORT = LinearSegmentedColormap.from_list("by_support", [FADED, INK])
FADED_NOTE = "Pale arrows: the counts do not support this direction"


def draw_streams(
    axes: Axes, points: np.ndarray, arrows: np.ndarray, supported: np.ndarray, density: float, least_speed: float = 0.02
) -> None:
    """Streamlines of the arrows' local mean, wherever there are cells and they move."""
    x, y = points.T
    edges = [np.linspace(float(part.min()), float(part.max()), GRID + 1) for part in (x, y)]
    blur = float(np.clip(70 / np.sqrt(len(x)), 1.2, 3))  # Grid steps: enough to bridge the gaps between cells.
    cells, u, v, support = (
        ndimage.gaussian_filter(np.histogram2d(x, y, edges, weights=weights)[0].T, blur, mode="constant")
        for weights in (None, *arrows.T, supported.astype(float))
    )
    covered = cells > min(1 / (2 * np.pi * blur**2) + 0.05 * np.median(cells[cells > 0.01]), cells.max() / 2)
    covered &= ndimage.distance_transform_edt(np.histogram2d(x, y, edges)[0].T == 0) < 0.8 * blur
    u, v = (np.where(covered, part / cells.clip(1e-12), 0) for part in (u, v))
    if not (speed := np.hypot(u, v)).any():
        return
    speed = (speed / np.quantile(speed[speed > 0], 0.98)).clip(max=1)
    low, span = (
        np.array(each) for each in zip(*((edge[:2].mean(), edge[-2] - edge[0]) for edge in edges), strict=True)
    )
    field = np.where(speed < least_speed, 0, u / span[0] + 1j * v / span[1])
    if not (lines := streamlines(field, max(int(SQUARES * density), 2))):
        return
    support /= cells.clip(1e-12)

    def placed(points: np.ndarray) -> np.ndarray:
        return low + span * np.column_stack([points.real, points.imag])

    starts, ends = (np.concatenate([line[part] for line in lines]) for part in (slice(-1), slice(1, None)))
    heads = np.cumsum([len(line) - 1 for line in lines]) - [len(line) // 2 for line in lines]
    steps, shades = np.stack([placed(starts), placed(ends)], axis=1), at_points(support, starts)
    shading: dict[str, Any] = {"cmap": BY_SUPPORT, "norm": Normalize(0.3, 0.7), "zorder": 2}
    ahead = steps[heads, 1] - steps[heads, 0]
    ahead /= np.linalg.norm(ahead, axis=1, keepdims=True)
    axes.quiver(*steps[heads, 0].T, *ahead.T, shades[heads], **ARROWHEAD, **shading)
    widths = 0.3 + 0.9 * at_points(speed, starts)
    axes.add_collection(LineCollection(list(steps), linewidths=widths, array=shades, capstyle="round", **shading))


def explain_fading(axes: Axes, supported: np.ndarray) -> None:
    if not supported.all():
        axes.annotate(FADED_NOTE, (0.5, 0), xycoords="axes fraction", ha="center", va="top", color=FAINT, fontsize=8)
