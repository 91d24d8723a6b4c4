"""The order of the cells from one cluster to another."""

import numpy as np

from fateflow.core.neighbours import nearest_neighbours, neighbour_matrix
from fateflow.core.ranks import share_later

NEIGHBOURS = 10
DIFFUSION_STEPS = 100
# Where clusters overlap, diffusion forgets them and finds some other axis, such as the cell cycle.
LEAST_SEPARATION = 0.9


def pair_order(points: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """By the label diffused over the neighbour graph, which follows bends, or else along the line between the means."""
    along_line = points @ (points[is_target].mean(0) - points[~is_target].mean(0))
    neighbours, _ = nearest_neighbours(points, min(NEIGHBOURS, len(points) - 1), seed=0, threads=1)
    links = neighbour_matrix(neighbours).astype(float)
    links += links.T
    degree, diffused = links.sum(1).A1, np.where(is_target, 1.0, -1.0)
    for _ in range(DIFFUSION_STEPS):
        diffused = links @ diffused / degree
    # Cells that the other label never reaches tie, up to rounding, and the line orders those.
    order = np.lexsort([along_line, diffused.round(12)])
    place = np.argsort(order)
    is_kept_apart = share_later(place[~is_target], place[is_target]) >= LEAST_SEPARATION
    return order if is_kept_apart else np.argsort(along_line, kind="stable")
