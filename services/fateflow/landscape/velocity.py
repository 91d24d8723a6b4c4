"""What a velocity fit knows of the cells: their clusters, where they start, and how fast they move."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata.io import read_elem

from fateflow.core.columns import as_labels
from fateflow.errors import InputError
from fateflow.io.expression import ROWS_PER_BLOCK, read_embedding
from fateflow.io.hdf5 import open_hdf5


@dataclass(frozen=True)
class Fit:
    path: Path
    name: str
    obs: pd.DataFrame
    genes: pd.Index
    cluster_key: str
    verdict: str
    oriented_by_user: bool
    roots: list[str]
    transitions: list[tuple[str, str]]
    embedding: np.ndarray | None

    @property
    def clusters(self) -> pd.Categorical:
        return as_labels(self.obs[self.cluster_key])

    @property
    def has_direction(self) -> bool:
        return bool(self.roots) and (self.verdict == "supported" or self.oriented_by_user)

    def absolute_velocity(self, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """(cells, genes), both given as positions in the fit."""
        values, (block, row) = np.empty((len(cells), len(genes)), np.float32), np.divmod(cells, ROWS_PER_BLOCK)
        with open_hdf5(self.path, "h5ad", self.name) as file:
            for number in np.unique(block):
                stored = file["layers/velocity"][number * ROWS_PER_BLOCK : (number + 1) * ROWS_PER_BLOCK]
                values[block == number] = np.abs(stored[np.ix_(row[block == number], genes)])
        return values


def read_fit(path: Path, name: str, embedding: str | None) -> Fit:
    with open_hdf5(path, "h5ad", name) as file:
        if missing := [key for key in ("layers/velocity", "uns/direction", "uns/fit") if key not in file]:
            raise InputError(f"--velocity: {name} has no {missing[0]}. Give the --out folder of 'fateflow fit'.")
        direction = read_elem(file["uns/direction"])
        return Fit(
            path,
            name,
            read_elem(file["obs"]),
            read_elem(file["var"]).index,
            cluster_key=read_elem(file["uns/fit/cluster_key"]),
            verdict=direction["verdict"],
            oriented_by_user=list(direction["oriented_by"]) != ["counts"],
            roots=list(direction["roots"]),
            transitions=list(zip(direction["transitions"]["from"], direction["transitions"]["to"], strict=True)),
            embedding=read_embedding(file, embedding),
        )
