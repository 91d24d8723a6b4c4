"""What a velocity fit knows of the cells: their clusters, where they start, and how fast they move."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.columns import as_labels
from fateflow.core.counts import chunks
from fateflow.core.notebook import prefixed
from fateflow.errors import InputError
from fateflow.landscape.source import embedding_of
from fateflow.settings.spelling import option

RECORDS = {"fit": {"cluster_key"}, "direction": {"verdict", "oriented_by", "roots", "transitions"}}  # In uns.
VELOCITY_LAYERS = ("velocity_differentiation", "velocity", "velocity_sample")  # The first that is there.


class Motion(NamedTuple):
    known: np.ndarray  # (cells,) whether the fit holds the cell's velocity
    velocity: np.ndarray  # (known cells, genes) absolute values

    def of(self, cells: np.ndarray) -> np.ndarray:
        return self.velocity[np.cumsum(self.known)[cells] - 1]

    @property
    def speed(self) -> np.ndarray:
        """(cells,) NaN where it is not known."""
        speed = np.full(len(self.known), np.nan)
        speed[self.known] = np.sqrt(np.vecdot(self.velocity, self.velocity), dtype=float)
        return speed


@dataclass(frozen=True)
class VelocityFit:
    name: str
    data: Any  # The AnnData, in memory or in its open file.
    layer: str | None  # The velocity, without the cycle's part. A large fit has it for some cells, or for none.
    fitted: np.ndarray  # The positions of the genes that have a velocity.
    clusters: pd.Categorical
    outliers: np.ndarray  # (cells,) whether the fit put the cell on no lineage
    cycling: np.ndarray  # (cells,) those on a ring at one place. Cells that cycle along the lineage follow that.
    islands: np.ndarray  # (cells,) those of a group that has no start and no ring, beside one that has
    has_lone_ring: bool  # Whether its cycle has no exit.
    cluster_key: str
    verdict: str
    oriented_by_user: bool
    roots: list[str]
    transitions: list[tuple[str, str]]
    embedding: np.ndarray | None

    @classmethod
    def of(cls, data: Any, name: str, embedding: str | None, key: str = "velocity") -> Self:
        if not holds_fit(data, key):
            raise InputError(f"{option('velocity')}: {name} holds no fit of fateflow under '{key}'. Fit it first.")
        direction, stretch = data.uns[prefixed("direction", key)], prefixed("stretch", key)
        if (cluster_key := data.uns[prefixed("fit", key)]["cluster_key"]) not in data.obs:
            raise InputError(f"{name} has lost the column '{cluster_key}', which held the fit's clusters. Put it back.")
        stretches = pd.DataFrame(direction.get("stretches"), columns=["stretch", "group", "from_node", "to_node"])
        is_ring = stretches["from_node"] == stretches["to_node"]
        phase = data.obs.get(prefixed("cycle_phase", key)) if is_ring.any() else None
        layers = [prefixed(layer, key) for layer in VELOCITY_LAYERS if prefixed(layer, key) in data.layers]
        some_values = data.layers[key][:1][0] if key in data.layers else data.var[prefixed("splicing_rate", key)]
        steps = zip(direction["transitions"]["from"], direction["transitions"]["to"], strict=True)
        clusters, roots = as_labels(data.obs[cluster_key]), list(direction["roots"])
        on_stretch = as_labels(data.obs[stretch]) if stretch in data.obs else pd.Categorical([None] * len(clusters))
        return cls(
            *(name, data, layers[0] if layers else None),
            fitted=np.flatnonzero(np.isfinite(some_values)),
            clusters=clusters,
            outliers=data.obs[stretch].isna().to_numpy() if stretch in data.obs else np.zeros(len(data.obs), bool),
            cycling=np.zeros(len(data.obs), bool) if phase is None else phase.notna().to_numpy(),
            islands=_islands(stretches, is_ring, on_stretch, [clusters == root for root in roots]),
            has_lone_ring=bool((is_ring & ~stretches["group"].duplicated(keep=False)).any()),
            cluster_key=cluster_key,
            verdict=direction["verdict"],
            oriented_by_user=list(direction["oriented_by"]) != ["counts"],
            roots=roots,
            transitions=[(a, b) for a, b in steps if a != b],
            embedding=embedding_of(data, embedding),
        )

    @property
    def has_direction(self) -> bool:
        return bool(self.roots) and (self.verdict == "supported" or self.oriented_by_user)

    def motion(self, cells: np.ndarray, genes: np.ndarray) -> Motion | None:
        """Both are given as positions in the fit."""
        if self.layer is None:
            return None
        layer = self.data.layers[self.layer]
        if sparse.issparse(layer[:1]):
            sample = sparse.csr_matrix(layer[:])[cells]
            known = sample.getnnz(axis=1) > 0
            return Motion(known, np.abs(sample[known][:, genes].toarray()))
        values = np.empty((len(cells), len(genes)), np.float32)
        for rows in chunks(len(self.clusters)):
            if (own := (cells >= rows.start) & (cells < rows.stop)).any():
                values[own] = np.abs(layer[rows][np.ix_(cells[own] - rows.start, genes)])
        if not np.isfinite(values.max()):
            raise InputError(f"{self.name}: some fitted genes have no '{self.layer}' in some cells. Fit it again.")
        return Motion(np.ones(len(cells), bool), values)


def _islands(table: pd.DataFrame, is_ring: pd.Series, stretch: pd.Categorical, roots: list[np.ndarray]) -> np.ndarray:
    """`table` has the stretches, and each of the `roots` is a mask of its cells."""
    group = pd.Series(stretch.astype(object)).map(table["group"].set_axis(table["stretch"].astype(str)))
    moving = [*table["group"][is_ring], *(group[cells].mode().min() for cells in roots)]
    return (group.notna() & ~group.isin(moving)).to_numpy() & bool(moving)


def holds_fit(data: Any, key: str) -> bool:
    records = ((data.uns.get(prefixed(name, key)), parts) for name, parts in RECORDS.items())
    has_genes = key in data.layers or prefixed("splicing_rate", key) in data.var
    return has_genes and all(isinstance(held, Mapping) and parts <= held.keys() for held, parts in records)
