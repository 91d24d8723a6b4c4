"""What the figures of a fit's analyses share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fateflow.core.fit_view import FitView
from fateflow.settings.spelling import options_as_keywords

TIME_LABEL = "Time (model hours)"
WIDE = 9.0  # inches
MOST_PANELS = 24


@contextmanager
def fit_to_draw(adata: AnnData, key: str) -> Iterator[FitView]:
    """Within the block, messages name keywords and not flags."""
    with options_as_keywords():
        yield FitView(adata, key)


def panel_rows(count: int, columns: int) -> int:
    return -(-count // columns)


def panels(figure: Figure, count: int, columns: int) -> list[Axes]:
    grid = figure.add_gridspec(panel_rows(count, columns), columns)
    return [figure.add_subplot(grid[divmod(index, columns)]) for index in range(count)]


def time_bins(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of even bins, few enough to hold some cells each, and each cell's bin."""
    edges = np.linspace(time.min(), time.max() + 1e-3, int(np.clip(len(time) // 12, 6, 80)) + 1)
    return edges, np.digitize(time, edges[1:-1])
