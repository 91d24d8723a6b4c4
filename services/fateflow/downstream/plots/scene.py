"""What the figures of one run share."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from fateflow.flow.lineages import Lineages
from fateflow.pl.canvas import saved_figure
from fateflow.pl.colours import INK
from fateflow.pl.maps import CellMap

TIME_LABEL = "Time (model hours)"
WIDE = 9.0  # inches
STREAM_GRID = 60
MOST_PANELS = 24


@dataclass(frozen=True)
class Scene:
    folder: Path
    verdict: str
    map: CellMap
    clusters: pd.Categorical
    time: np.ndarray
    lineages: Lineages

    def figure(self, name: str, width: float, height: float) -> AbstractContextManager[Figure]:
        """For a figure that shows a direction, and so carries the verdict."""
        return saved_figure(self.folder, name, (width, height), self.verdict)

    def largest_lineages(self, most: int) -> list[int]:
        sizes = np.array([self.lineages.members(lineage).sum() for lineage in range(len(self.lineages.names))])
        return [int(lineage) for lineage in np.argsort(-sizes, kind="stable")[:most] if sizes[lineage]]

    def streams(self, axes: Axes, arrows: np.ndarray, density: float, least_speed: float = 0.02) -> None:
        """Streamlines of the arrows' local mean, wherever there are cells and they move."""
        x, y = self.map.points.T
        edges = [np.linspace(float(part.min()), float(part.max()), STREAM_GRID + 1) for part in (x, y)]
        blur = float(np.clip(70 / np.sqrt(len(x)), 1.2, 3))  # Grid steps: enough to bridge the gaps between cells.
        cells, u, v = (
            ndimage.gaussian_filter(np.histogram2d(x, y, edges, weights=weights)[0].T, blur, mode="constant")
            for weights in (None, *arrows.T)
        )
        covered = cells > min(1 / (2 * np.pi * blur**2) + 0.05 * np.median(cells[cells > 0.01]), cells.max() / 2)
        covered &= ndimage.distance_transform_edt(np.histogram2d(x, y, edges)[0].T == 0) < 0.8 * blur + 0.5
        u, v = (np.where(covered, part / cells.clip(1e-12), 0) for part in (u, v))
        if not (speed := np.hypot(u, v)).any():
            return
        speed = (speed / np.quantile(speed[speed > 0], 0.98)).clip(max=1)
        across, up = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
        u, v = [np.ma.masked_where(speed < least_speed, part) for part in (u, v)]
        with np.errstate(invalid="ignore"):
            axes.streamplot(across, up, u, v, density, 0.3 + 0.9 * speed, INK, arrowsize=0.8, minlength=0.04)
        axes.use_sticky_edges = False


def panel_rows(count: int, columns: int) -> int:
    return -(-count // columns)


def panels(figure: Figure, count: int, columns: int) -> list[Axes]:
    grid = figure.add_gridspec(panel_rows(count, columns), columns)
    return [figure.add_subplot(grid[divmod(index, columns)]) for index in range(count)]


def time_bins(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of even bins, few enough to hold some cells each, and each cell's bin."""
    edges = np.linspace(time.min(), time.max() + 1e-3, int(np.clip(len(time) // 12, 6, 80)) + 1)
    return edges, np.digitize(time, edges[1:-1])
