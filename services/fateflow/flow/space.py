"""Where the cells are in gene space, and which others each can step to."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fateflow.core.fit_view import FitView
from fateflow.flow.graph import reachable_cells
from fateflow.flow.subspace import landmark_cells, step_basis


class Space(NamedTuple):
    basis: np.ndarray  # (G, directions)
    places: np.ndarray  # (cells, directions) expected spliced counts
    links: sparse.csr_matrix

    @classmethod
    def of(cls, view: FitView) -> "Space":
        basis = step_basis(view.layer_rows("Ms", landmark_cells(view.time, view.lineage)))
        places = np.concatenate([chunk @ basis for chunk in view.layer_chunks("Ms")])
        return cls(basis, places, reachable_cells(view.neighbours[0]))
