"""What the user or a fit says about the lineage: where it starts, and edges that it must have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from fateflow.core.columns import split_options
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.landscape.cluster_tree import Edge
from fateflow.landscape.scaling import Expression
from fateflow.landscape.source import Source, find_name
from fateflow.landscape.velocity import Fit
from fateflow.settings.uncertainty import UncertaintySettings


@dataclass(frozen=True)
class Root:
    given_by: str  # An option's name, or "fit".
    earliness: np.ndarray  # (cells,) The root is the cluster with the highest mean.

    def cluster(self, labels: np.ndarray) -> int:
        return int((np.bincount(labels, self.earliness) / np.bincount(labels)).argmax())


def find_root(
    source: Source,
    kept: Expression,
    clusters: pd.Categorical | None,
    settings: UncertaintySettings,
    fit: Fit | None,
    fit_clusters: pd.Categorical | None,
    warn: Callable[[str], None],
) -> Root | None:
    if settings.root is not None:
        named = fit_clusters if clusters is None else clusters
        if named is None:
            raise InputError(
                "--root names one of your own clusters, so it needs --cluster-key. For clusters that are still to be "
                "found, give --root-cell, --early-marker or --late-marker."
            )
        return Root("root", named == _find(settings.root, named.categories, "--root", "cluster", source))
    if settings.root_cell is not None:
        cells = source.annotations.index[kept.cells]
        return Root("root_cell", cells == _find(settings.root_cell, cells, "--root-cell", "analysed cell", source))
    if settings.marker:
        return _marker_root(source, kept, settings.marker, early=bool(settings.early_marker))
    if fit and fit_clusters is not None and fit.has_direction:
        sizes = fit_clusters.value_counts().reindex(fit.roots, fill_value=0)
        if len(sizes) > 1:
            warn(f"The fit has several roots ({listing(fit.roots)}). The largest, {sizes.idxmax()}, roots this tree.")
        return Root("fit", fit_clusters == sizes.idxmax()) if sizes.max() else None
    return None


def _marker_root(source: Source, kept: Expression, marker: str, *, early: bool) -> Root:
    option = "early-marker" if early else "late-marker"
    gene = source.genes.get_loc(_find(marker, source.genes, f"--{option}", "gene", source))
    level = np.concatenate([block.toarray().ravel() for block in replace(kept, genes=np.array([gene])).blocks()])
    if not np.ptp(level):
        raise InputError(f"--{option}: '{marker}' is the same in every cell of {source.name}. Choose another gene.")
    return Root(option.replace("-", "_"), level if early else -level)


def _find(wanted: str, names: pd.Index, option: str, kind: str, source: Source) -> str:
    if (found := find_name(wanted, names)) is None:
        raise InputError(f"{option}: {source.name} has no {kind} '{wanted}'. Choose from {listing(names, 20)}.")
    return found


def given_edges(options: Sequence[str], names: Sequence[str]) -> list[Edge]:
    """Read FROM:TO against every pair of names, since a name may itself hold a colon or a comma."""
    pairs = {f"{first}:{second}": (a, b) for a, first in enumerate(names) for b, second in enumerate(names) if a != b}
    edges, joined = [], DisjointSet(range(len(names)))
    for text in split_options(options, pairs):
        if text not in pairs:
            raise InputError(f"--edge '{text}' is not FROM:TO with two of the clusters {listing(names, 20)}.")
        if not joined.merge(*pairs[text]):
            raise InputError(f"--edge '{text}' closes a loop, and the lineage is a tree. Leave an edge out.")
        edges.append(pairs[text])
    return edges
