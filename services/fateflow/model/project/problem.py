"""New cells and their reference, once they have been checked. Nothing here imports torch."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fateflow.core.columns import require_column
from fateflow.core.dataset import Dataset
from fateflow.core.fit_view import FitView
from fateflow.core.genes import pair_genes
from fateflow.core.limits import MIN_GENES
from fateflow.core.messages import listing
from fateflow.core.progress import Listener
from fateflow.errors import InputError
from fateflow.settings.project import ProjectSettings
from fateflow.settings.spelling import option


@dataclass(frozen=True)
class ProjectionProblem:
    settings: ProjectSettings
    reference: FitView
    dataset: Dataset  # The new cells, with the genes that the reference fitted, in their own order.
    whole: Dataset  # With all their genes.
    columns: np.ndarray  # (those genes,) their positions among all genes of the new cells
    genes: np.ndarray  # and among the reference's fitted genes
    paired_by: str
    gene_table: pd.DataFrame  # The reference's fitted genes, each with its `status`.

    @classmethod
    def checked(cls, dataset: Dataset, reference: FitView, settings: ProjectSettings, listener: Listener) -> Self:
        if settings.cluster_key:
            require_column(dataset.obs, settings.cluster_key, option("cluster_key"), dataset.name)
        pairs, names = pair_genes(reference.var, dataset.var), reference.genes
        if pairs.shared < min(MIN_GENES, len(names)):
            raise InputError(
                f"{dataset.name} has {pairs.shared} of the {len(names):,} genes that the reference fitted, and "
                f"{MIN_GENES} are needed. Its genes are named like {listing(dataset.var.index[:2])}, and the "
                f"reference's like {listing(names[:2])}. Give both the same kind of names."
            )
        if pairs.by_case:
            listener.warn("Genes were paired without regard to letter case. Are both data sets of one species?")
        if (is_missing := pairs.columns < 0).any():
            listener.warn(
                f"{dataset.name} lacks {is_missing.sum():,} of the reference's {len(names):,} genes, such as "
                f"{listing(names[is_missing][:3])}. The cells are placed by the others."
            )
        genes = np.argsort(pairs.columns)[is_missing.sum() :]
        table = pd.DataFrame({"gene": names, "status": np.where(is_missing, "missing", "fitted")})
        columns = pairs.columns[genes]
        return cls(settings, reference, dataset.of_genes(columns), dataset, columns, genes, pairs.key, table)
