"""What the user or a fit says about the lineage: where it starts, and edges that it must have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from fateflow.core.columns import split_options
from fateflow.core.genes import GeneNames
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.landscape.cluster_tree import Edge
from fateflow.landscape.scaling import Expression
from fateflow.landscape.source import Source, find_name
from fateflow.landscape.velocity import VelocityFit
from fateflow.settings.spelling import option
from fateflow.settings.uncertainty import ROOT_OPTIONS, UncertaintySettings


@dataclass(frozen=True)
class Root:
    given_by: str  # An option's name, or "fit".
    earliness: list[np.ndarray]  # (cells,) for each start, the main one first. Its cluster has the highest mean.

    def clusters(self, labels: np.ndarray) -> list[int]:
        means = (np.bincount(labels, early) / np.bincount(labels) for early in self.earliness)
        return list(dict.fromkeys(int(mean.argmax()) for mean in means))


def root_options() -> str:
    return ", ".join(map(option, ROOT_OPTIONS[:-1])) + f" and {option(ROOT_OPTIONS[-1])}"


def find_root(
    source: Source,
    kept: Expression,
    clusters: pd.Categorical | None,
    settings: UncertaintySettings,
    fit: VelocityFit | None,
    fit_clusters: pd.Categorical | None,
) -> Root | None:
    if settings.root is not None:
        named = fit_clusters if clusters is None else clusters
        if named is None:
            raise InputError(
                f"{option('root')} names one of your own clusters, so it needs {option('cluster_key')}. For clusters "
                f"that are still to be found, give {option('root_cell')}, {option('early_marker')} or "
                f"{option('late_marker')}."
            )
        names = named.remove_unused_categories().categories
        return Root("root", [named == _find(settings.root, names, "root", "cluster", source)])
    if settings.root_cell is not None:
        cells = source.cells[kept.cells]
        return Root("root_cell", [cells == _find(settings.root_cell, cells, "root_cell", "analysed cell", source)])
    if settings.marker:
        return _marker_root(source, kept, settings.marker, early=bool(settings.early_marker))
    if fit and fit_clusters is not None and fit.has_direction:
        sizes = pd.Series(fit_clusters).astype(object).value_counts().reindex(fit.roots).dropna()
        if len(roots := sizes.sort_values(ascending=False, kind="stable").index):
            return Root("fit", [fit_clusters == root for root in roots])
    return None


def _marker_root(source: Source, kept: Expression, marker: str, *, early: bool) -> Root:
    setting = "early_marker" if early else "late_marker"
    if len(genes := GeneNames(source.var).find_all([marker])) != 1:
        genes = np.array([source.genes.get_loc(_find(marker, source.genes, setting, "gene", source))])
    level = np.concatenate([block.toarray().ravel() for block in replace(kept, genes=genes).blocks()])
    if not np.ptp(level):
        raise InputError(f"{option(setting)}: '{marker}' is the same in every cell of {source.name}. Choose another.")
    return Root(setting, [level if early else -level])


def _find(wanted: str, names: pd.Index, setting: str, kind: str, source: Source) -> str:
    if (found := find_name(wanted, names)) is None:
        raise InputError(f"{option(setting)}: {source.name} has no {kind} '{wanted}'. Choose from {listing(names)}.")
    return found


def given_edges(options: Sequence[str], names: Sequence[str]) -> list[Edge]:
    """Read FROM:TO against every pair of names, since a name may itself hold a colon or a comma."""
    pairs = {f"{first}:{second}": (a, b) for a, first in enumerate(names) for b, second in enumerate(names) if a != b}
    edges, joined = [], DisjointSet(range(len(names)))
    for text in split_options(options, pairs):
        if text not in pairs:
            raise InputError(f"{option('edge')} '{text}' is not FROM:TO with two of the clusters {listing(names, 20)}.")
        if not joined.merge(*pairs[text]):
            raise InputError(f"{option('edge')} '{text}' closes a loop, and the lineage is a tree. Leave an edge out.")
        edges.append(pairs[text])
    return edges
