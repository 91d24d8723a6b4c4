"""The `velocity.h5ad` of a fit, without its cells x genes layers, which stay on the disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem, sparse_dataset
from scipy import sparse

from fateflow.core.columns import as_labels
from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5

REQUIRED = ("uns/fit", "uns/direction", "layers/Ms", "layers/velocity", "obsp/distances", "obs/time", "obsm/X_pca")
CELLS_PER_READ = 2048
COMPONENTS = 30


@dataclass(frozen=True)
class Fitted:
    path: Path
    name: str  # What the user calls the file.
    obs: pd.DataFrame
    var: pd.DataFrame
    obsm: dict[str, Any]
    neighbours: np.ndarray  # (cells, k) nearest first
    distances: np.ndarray  # (cells, k)
    cluster_key: str
    time_origin: float  # The model's time of the cell whose reported time is 0.
    direction: dict[str, Any]
    time_key: str | None  # The column of capture times that the fit was given.

    @cached_property
    def clusters(self) -> pd.Categorical:
        return as_labels(self.obs[self.cluster_key])

    @property
    def time(self) -> np.ndarray:
        return self.obs["time"].to_numpy(np.float32)

    @property
    def genes(self) -> np.ndarray:
        return self.var.index.to_numpy(str)

    @property
    def components(self) -> np.ndarray:
        return np.nan_to_num(self._dense("X_pca")[:, :COMPONENTS])

    def _dense(self, key: str) -> np.ndarray:
        stored = self.obsm[key]
        return np.asarray(stored.toarray() if sparse.issparse(stored) else stored, np.float32).reshape(
            len(self.obs), -1
        )

    def layer_chunks(self, layer: str) -> Iterator[np.ndarray]:
        """A dense layer, a few cells at a time."""
        with h5py.File(self.path, "r") as file:
            stored = file["layers"][layer]
            yield from (stored[start : start + CELLS_PER_READ] for start in range(0, len(stored), CELLS_PER_READ))

    def layer_rows(self, layer: str, cells: np.ndarray) -> np.ndarray:
        """(cells, G) of a dense layer, in the order asked for."""
        rows = np.empty((len(cells), len(self.var)), np.float32)
        for number, chunk in enumerate(self.layer_chunks(layer)):
            here = cells // CELLS_PER_READ == number
            rows[here] = chunk[cells[here] % CELLS_PER_READ]
        return rows

    def count_chunks(self, layer: str) -> Iterator[sparse.csr_matrix]:
        """A layer of raw counts, a few cells at a time."""
        with h5py.File(self.path, "r") as file:
            stored = sparse_dataset(file["layers"][layer])
            yield from (stored[start : start + CELLS_PER_READ] for start in range(0, len(self.obs), CELLS_PER_READ))

    def relative_counts(self, genes: list[int]) -> np.ndarray:
        """(cells, genes) log(1 + spliced counts), as if every cell had the median total."""
        parts = [(chunk[:, genes].toarray(), np.asarray(chunk.sum(1))) for chunk in self.count_chunks("spliced")]
        counts, totals = map(np.concatenate, zip(*parts, strict=True))
        return np.log1p(counts * max(np.median(totals), 1) / totals.clip(1))

    def embedding(self, basis: str) -> np.ndarray | None:
        """(cells, 2), or None where there is no UMAP yet."""
        if (key := f"X_{basis}") not in self.obsm:
            if basis == "umap":
                return None
            found = ", ".join(name.removeprefix("X_") for name in self.obsm if name.startswith("X_"))
            raise InputError(f"--basis: {self.name} has no obsm['{key}']. Choose from: {found}.")
        points = self._dense(key)[:, :2]
        if points.shape[1] < 2 or not np.isfinite(points).all() or not np.ptp(points, axis=0).all():
            raise InputError(
                f"{self.name}: obsm['{key}'] does not give every cell a place in two dimensions. "
                "Choose another with --basis, such as pca."
            )
        return points


def read_fitted(path: Path, name: str) -> Fitted:
    with open_hdf5(path, "h5ad", name) as file:
        if missing := [key for key in REQUIRED if key not in file]:
            raise InputError(f"{name} has no {missing[0]}. Give the folder as 'fateflow fit' wrote it.")
        obs, var, obsm, fit, direction, links = (
            read_elem(file[key]) for key in ("obs", "var", "obsm", "uns/fit", "uns/direction", "obsp/distances")
        )
    if np.ptp(links.getnnz(axis=1)):
        raise InputError(f"{name} has lost some of its cells' neighbours. Give the folder as 'fateflow fit' wrote it.")
    neighbours, distances = (part.reshape(len(obs), -1) for part in (links.indices, links.data))
    order = np.argsort(distances, axis=1, kind="stable")
    neighbours, distances = (np.take_along_axis(part, order, 1) for part in (neighbours, distances))
    return Fitted(
        path,
        name,
        obs,
        var,
        obsm,
        neighbours,
        distances,
        fit["cluster_key"],
        float(fit["time_origin"]),
        direction,
        fit.get("time_key"),
    )
