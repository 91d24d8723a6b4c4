"""`analysis.h5ad`: the fit's file with the results added, under the names that scVelo reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
from anndata.io import write_elem
from scipy import sparse

from fateflow.flow.graph import VelocityGraph

ANALYSIS_FILE = "analysis.h5ad"
LEFT_IN_THE_FIT = "velocity_sd"


def write_analysis(fit: Path, path: Path, elements: Mapping[str, Any], graph: VelocityGraph) -> None:
    """`elements` are by their place in the file, such as "obsm/velocity_umap". Layers are copied disk to disk."""
    with h5py.File(fit, "r") as source, h5py.File(path, "w") as file:
        file.attrs.update(source.attrs)
        same_data = source.get("X") == source["layers/spliced"]  # The fit gives them two names.
        for name in source.keys() - ({"layers", "X"} if same_data else {"layers"}):
            source.copy(name, file)
        write_elem(file, "layers", {})
        for name in source["layers"].keys() - {LEFT_IN_THE_FIT}:
            source["layers"].copy(name, file["layers"])
        if same_data:
            file["X"] = file["layers/spliced"]
        with anndata.settings.override(allow_write_nullable_strings=True):
            for place, value in elements.items():
                write_elem(file, place, value)
        write_elem(file, "obsp/velocity_transitions", graph.transitions)
        write_elem(file, "uns/velocity_graph", _entries(graph.cosines, graph.cosines.data > 0))
        write_elem(file, "uns/velocity_graph_neg", _entries(graph.cosines, graph.cosines.data < 0))


def _entries(matrix: sparse.csr_matrix, kept: np.ndarray) -> sparse.csr_matrix:
    starts = np.r_[0, np.add.reduceat(kept, matrix.indptr[:-1], dtype=np.int32).cumsum()]
    return sparse.csr_matrix((matrix.data[kept], matrix.indices[kept], starts), matrix.shape)
