"""The input of a fit, once it has been checked."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fateflow.core.dataset import Dataset
from fateflow.core.gene_choice import FITTED, choose_genes
from fateflow.core.matrices import as_points
from fateflow.core.messages import listing
from fateflow.core.progress import Listener
from fateflow.errors import InputError
from fateflow.lineage.course import Course, find_course
from fateflow.lineage.hints import DirectionHints
from fateflow.settings.fit import FitSettings
from fateflow.settings.spelling import option

MOST_DIMENSIONS = 100
CORRECTED = ("harmony", "scvi", "scanvi", "scanorama", "mnn", "corrected", "integrated")  # Parts of such keys' names.


@dataclass(frozen=True)
class FitProblem:
    settings: FitSettings
    dataset: Dataset  # The fitted genes only.
    hints: DirectionHints
    embedding: np.ndarray | None  # The user's, if the lineage is to be found in it.
    gene_table: pd.DataFrame  # All genes.
    whole: Dataset  # With all genes.

    @classmethod
    def checked(cls, dataset: Dataset, settings: FitSettings, listener: Listener) -> Self:
        hints, embedding = DirectionHints.checked(dataset, settings), _embedding(dataset, settings.use_rep, listener)
        gene_table = choose_genes(dataset, settings.genes, settings.min_shared_counts)
        genes = np.flatnonzero(gene_table["status"] == FITTED)
        fitted = replace(dataset, var=dataset.var.iloc[genes], counts=dataset.counts.of_genes(genes))
        return cls(settings, fitted, hints, embedding, gene_table, dataset)

    @property
    def cluster_key(self) -> str:
        """The column of the user's clusters, or else the one that ours go to."""
        if self.hints.labels is not None:
            return self.settings.cluster_key or "clusters"
        return "fit_clusters" if "clusters" in self.dataset.obs else "clusters"

    def course(self) -> Course:
        return find_course(self.dataset, self.hints, self.embedding)


def _embedding(dataset: Dataset, key: str | None, listener: Listener) -> np.ndarray | None:
    if not key:
        if corrected := [name for name in dataset.obsm if any(word in name.casefold() for word in CORRECTED)]:
            listener.warn(
                f"{listing(corrected)} was not used: the fit allows for the samples itself. "
                f"To find the lineage and the neighbours in it, name it in {option('use_rep')}."
            )
        return None
    where = f"{option('use_rep')}: {dataset.name}"
    if key not in dataset.obsm:
        raise InputError(f"{where} has no obsm['{key}'] (found: {listing(dataset.obsm)}).")
    points = as_points(dataset.obsm[key])
    if points is None or points.shape[1] < 2 or not np.isfinite(points).all() or not np.ptp(points, axis=0).any():
        raise InputError(f"{where}: obsm['{key}'] does not give every cell a place in two or more dimensions.")
    if points.shape[1] > MOST_DIMENSIONS:
        raise InputError(f"{where}: obsm['{key}'] has {points.shape[1]:,} dimensions. Keep at most {MOST_DIMENSIONS}.")
    return points
