"""Streamlines of the cells' arrows, pale where the counts do not support their direction."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from scipy import ndimage

from fateflow.pl.colours import FAINT, INK

GRID = 60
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
    across, up = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
    u, v = [np.where(speed < least_speed, 0, part) for part in (u, v)]  # A line ends there. A mask is slower.
    shade = support / cells.clip(1e-12), BY_SUPPORT, Normalize(0.3, 0.7)
    with np.errstate(invalid="ignore"):
        axes.streamplot(across, up, u, v, density, 0.3 + 0.9 * speed, *shade, arrowsize=0.8, minlength=0.04)
    axes.use_sticky_edges = False


def explain_fading(axes: Axes, supported: np.ndarray) -> None:
    if not supported.all():
        axes.annotate(FADED_NOTE, (0.5, 0), xycoords="axes fraction", ha="center", va="top", color=FAINT, fontsize=8)
