"""The input of a fit, once it has been checked."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fateflow.core.dataset import Dataset
from fateflow.core.gene_choice import FITTED, choose_genes
from fateflow.lineage.hints import capture_times, find_roots, given_clusters
from fateflow.settings.fit import FitSettings


@dataclass(frozen=True)
class FitProblem:
    settings: FitSettings
    dataset: Dataset  # The fitted genes only.
    clusters: pd.Categorical | None
    capture_time: np.ndarray | None
    gene_table: pd.DataFrame  # All genes.
    whole: Dataset  # With all genes.

    @classmethod
    def checked(cls, dataset: Dataset, settings: FitSettings) -> Self:
        clusters = given_clusters(dataset, settings.cluster_key)
        if clusters is not None:
            find_roots(settings.root, list(clusters.categories), dataset.name)
        capture_time = capture_times(dataset, settings.time_key) if settings.time_key else None
        gene_table = choose_genes(dataset, settings.genes, settings.min_shared_counts)
        genes = np.flatnonzero(gene_table["status"] == FITTED)
        fitted = replace(dataset, var=dataset.var.iloc[genes], counts=dataset.counts.of_genes(genes))
        return cls(settings, fitted, clusters, capture_time, gene_table, dataset)
