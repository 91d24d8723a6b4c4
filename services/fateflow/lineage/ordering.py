"""The order of the cells inside each cluster: away from its parent, and towards its children."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from fateflow.core.neighbours import neighbour_matrix
from fateflow.lineage.direction.contacts import Clusters
from fateflow.lineage.direction.lineage import Lineage
from fateflow.lineage.manifold import Manifold

PATH_NEIGHBOURS = 15


def order_within_clusters(manifold: Manifold, clusters: Clusters, lineage: Lineage) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's way through its cluster, in (0, 1), and the change in expression that each cluster spans."""
    near = neighbour_matrix(manifold.neighbours[:, :PATH_NEIGHBOURS])
    points = near @ manifold.points / near.getnnz(axis=1)[:, None]  # Without counting noise, paths follow the data.
    steps = np.stack([np.linalg.norm(points - points[column], axis=1) for column in manifold.neighbours.T], axis=1)
    graph = neighbour_matrix(manifold.neighbours, steps + 1e-6)
    centres = clusters.means(points)
    hubs = [
        cells[np.linalg.norm(points[cells] - centre, axis=1).argmin()]
        for cells, centre in zip(clusters.members, centres, strict=True)
    ]

    progress, length = np.empty(len(points)), np.empty(len(centres))
    for cluster, cells in enumerate(clusters.members):
        parents = [hubs[a] for a, b in lineage.steps if b == cluster]
        children = [hubs[b] for a, b in lineage.steps if a == cluster]
        away = [_distance(graph, points, parents, cells)] if parents else []
        towards = [-_distance(graph, points, children, cells)] if children else []
        along = np.mean(away + towards, axis=0) if parents or children else _main_axis(points[cells])
        progress[cells] = (np.argsort(np.argsort(along, kind="stable")) + 0.5) / len(cells)
        stride = min((np.linalg.norm(points[hub] - centres[cluster]) for hub in parents + children), default=0)
        length[cluster] = np.ptp(np.quantile(along, [0.05, 0.95])) + stride / 2 + 1e-6
    return progress, length


def _distance(graph: sparse.csr_matrix, points: np.ndarray, sources: list[int], cells: np.ndarray) -> np.ndarray:
    """Along the graph from the nearest source, or in a straight line to cells that the graph does not reach."""
    along = dijkstra(graph, directed=False, indices=sources, min_only=True)[cells]
    return np.where(np.isfinite(along), along, np.linalg.norm(points[cells] - points[sources].mean(0), axis=1))


def _main_axis(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
