"""Where the cells are in gene space, which others each can step to, and their arrows on an embedding."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fateflow.core.fit_view import FitView
from fateflow.errors import InputError
from fateflow.flow.graph import graph_arrows, reachable_cells, within_groups
from fateflow.flow.skeleton import Skeleton
from fateflow.flow.subspace import Headings, headings_of, landmark_cells, step_basis


class Space(NamedTuple):
    basis: np.ndarray  # (G, directions)
    places: np.ndarray  # (cells, directions) expected spliced counts
    links: sparse.csr_matrix

    @classmethod
    def of(cls, view: FitView) -> "Space":
        landmarks = view.layer_rows("Ms", landmark_cells(view.time, view.lineage))
        basis, centre = step_basis(landmarks), landmarks.mean(0, dtype=float)
        places = np.concatenate([((chunk - centre) @ basis).astype(np.float32) for chunk in view.layer_chunks("Ms")])
        return cls(basis, places, reachable_cells(within_groups(view.neighbours[0], Skeleton.of(view).group)))

    def arrows(self, velocity: Headings, embedding: np.ndarray) -> np.ndarray:
        return graph_arrows(self.links, self.places, [velocity], embedding)[:, 0]


def speeds(view: FitView) -> np.ndarray:
    """(cells,) the root mean square, over the genes, of the change in log(1 + spliced molecules) in an hour."""
    chunks = zip(view.layer_chunks("velocity"), view.layer_chunks("Ms"), strict=True)
    return np.concatenate([np.sqrt(np.square(velocity / (1 + level.clip(0))).mean(1)) for velocity, level in chunks])


def arrows_on(view: FitView, basis: str) -> np.ndarray:
    """(cells, 2) the stored arrows if they are of the present graph, which lists them. Others may be another tool's."""
    view.result("obsp", "velocity_transitions", "velocity_graph")  # Raises if the graph is gone.
    if basis in view.result("uns", "velocity_params", "velocity_graph").get("embeddings", ()):
        return np.asarray(view.result("obsm", f"velocity_{basis}", "velocity_graph"))[:, :2]
    if "sketch_cells" in view.analyses:
        raise InputError(f"There are no arrows on this embedding yet. Run ff.tl.velocity_graph with basis='{basis}'.")
    embedding, space = view.embedding(basis), Space.of(view)
    return space.arrows(headings_of(view.layer_chunks("velocity"), space.basis), embedding)
