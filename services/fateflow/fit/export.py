"""`velocity.h5ad`, under the names that scanpy, scVelo and CellRank read."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.columns import moved_columns
from fateflow.core.compact import CompactRows
from fateflow.core.counts import LAYERS, Counts, chunks
from fateflow.core.neighbours import neighbour_matrix
from fateflow.errors import DivergedError
from fateflow.fit.dataset import Dataset
from fateflow.fit.manifold import COMPONENTS, Manifold
from fateflow.model.summaries import Summaries, Tile

VELOCITY_FILE = "velocity.h5ad"
CELLS_PER_STORED_CHUNK = 1024


def annotations(
    dataset: Dataset, summaries: Summaries, manifold: Manifold, threads: int, warn: Callable[[str], None]
) -> anndata.AnnData:
    """Everything but the layers. `dataset` holds the fitted genes only."""
    counts = dataset.counts
    with warnings.catch_warnings(action="ignore"):  # Of repeated names, which are the user's to keep.
        result = anndata.AnnData(
            obs=_joined(dataset.obs, summaries.cells, warn),
            var=_joined(dataset.var, summaries.genes, warn),
            obsm={"X_pca": manifold.points} | dataset.obsm,
            varm={"signature": summaries.signatures()},
            uns=dataset.colours | {"modules": summaries.modules().rename(index=str)},
        )
    # The user's own components may have been corrected for batch, and their UMAP is drawn from them.
    if (given := dataset.obsm.get("X_pca")) is not None:
        points = np.asarray(given.toarray() if sparse.issparse(given) else given, np.float32).reshape(counts.cells, -1)
        if points.size and np.isfinite(points).all():
            manifold = Manifold.around(points[:, :COMPONENTS], threads)
    _add_neighbours(result, manifold)
    return result


def direction_record(direction: dict[str, Any]) -> dict[str, Any]:
    """The verdict in types that an h5ad can hold."""
    plain = {key: direction[key] for key in ("verdict", "message", "threshold_z", "oriented_by", "roots", "caveats")}
    shares = {
        f"unspliced_share_{key}": pd.DataFrame({"unspliced_share": direction["unspliced_share"][key]})
        for key in ("by_sample", "by_cluster")
    }
    return plain | shares | {"transitions": transition_table(direction).rename(index=str)}


def transition_table(direction: dict[str, Any]) -> pd.DataFrame:
    kinds = {
        "from": str,
        "to": str,
        "z": float,
        "verdict": str,
        "share_later": float,
        "count_for": int,
        "count_against": int,
    }
    table = pd.DataFrame(direction["transitions"], columns=list(kinds)).astype(kinds)
    for name in ("genes_for", "genes_against"):
        table[name] = pd.Series([", ".join(row[name]) for row in direction["transitions"]], dtype=str)
    return table


def write_velocity(result: anndata.AnnData, counts: Counts, tiles: Iterable[Tile], path: Path) -> None:
    """The layers go to the file as they come, so no cells x genes array is ever in memory."""
    with anndata.settings.override(allow_write_nullable_strings=True):
        result.write_h5ad(path)
    with h5py.File(path, "r+") as file:
        for name, layer in zip(LAYERS, (counts.unspliced, counts.spliced), strict=True):
            _write_counts(file["layers"], name, layer)
        file["X"] = file["layers/spliced"]  # A second name for the same data.
        for tile in tiles:
            for name, values in tile.layers.items():
                if not np.isfinite(values).all():
                    raise DivergedError(f"The posterior gives a '{name}' that is not finite, so nothing was written.")
                if name not in file["layers"]:
                    stored = min(len(values), CELLS_PER_STORED_CHUNK), values.shape[1]
                    dense = file["layers"].create_dataset(name, result.shape, np.float32, chunks=stored)
                    dense.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
                file["layers"][name][tile.cells, tile.genes] = values


def _write_counts(layers: h5py.Group, name: str, layer: CompactRows) -> None:
    group = layers.create_group(name)
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": layer.shape})
    data, indices = (group.create_dataset(part, (layer.nnz,), np.int32) for part in ("data", "indices"))
    group["indptr"] = layer.starts
    for cells in chunks(layer.shape[0]):
        chunk, entries = layer[cells], slice(layer.starts[cells.start], layer.starts[cells.stop])
        data[entries], indices[entries] = chunk.data, chunk.indices


def _joined(given: pd.DataFrame, fitted: pd.DataFrame, warn: Callable[[str], None]) -> pd.DataFrame:
    moved = moved_columns(given, fitted)
    for name, kept in moved.items():
        warn(f"The input's column '{name}' is now '{kept}', as the fit writes its own.")
    return given.rename(columns=moved).assign(**{name: column.array for name, column in fitted.items()})


def _add_neighbours(result: anndata.AnnData, manifold: Manifold) -> None:
    k = manifold.neighbours.shape[1]  # scanpy counts the cell itself among its neighbours.
    others, distances = manifold.neighbours[:, :-1], manifold.distances[:, :-1]
    links = neighbour_matrix(others)
    result.obsp["distances"] = neighbour_matrix(others, np.maximum(distances, 1e-6).astype(np.float32))
    result.obsp["connectivities"] = (links + links.T) / 2
    result.uns["neighbors"] = {
        "connectivities_key": "connectivities",
        "distances_key": "distances",
        "params": {"n_neighbors": k, "method": "knn", "metric": "euclidean", "use_rep": "X_pca"},
    }
