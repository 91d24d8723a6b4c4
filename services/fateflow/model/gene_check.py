"""A posterior predictive check: does the fit expect the counts that were seen, where each gene is highest?"""

from typing import Any

import numpy as np
import pandas as pd
import torch

from fateflow.core.counts import Counts, chunks, group_sums
from fateflow.model.one_thread import one_torch_thread
from fateflow.model.summaries import Summaries

WORST_GOOD_ERROR = 1.5  # times too many or too few
NOISE = 1.5  # Three sd of the square root of a Poisson count.
WORST_SHOWN = 10
LEAST_CELLS = 10  # A stretch with fewer is never taken for a gene's highest.


@one_torch_thread()
def check_genes(summaries: Summaries, counts: Counts) -> pd.DataFrame:
    """The cells are pooled by the module in whose stretch they lie, so the check needs no labels."""
    posterior = summaries.posterior
    sites, tree = posterior.centre().sites, posterior.tree
    stretch, detection = tree.module_at(posterior.cell_loc[0], posterior.lineage), sites["cell_detection"]
    pool = posterior.batch * tree.modules + stretch
    exposure = torch.zeros(counts.batches * tree.modules, len(summaries.rows.module))
    for cells in chunks(counts.cells):
        exposure.index_add_(0, pool[cells], summaries.rows.weights(cells) * detection[cells, None])
    molecules = summaries.moments[:2] * summaries.gene_detection[:, None]
    ambient = sites["ambient"] * sites["capture"]
    expected = torch.zeros(2, tree.modules, counts.genes)
    for batch, own in enumerate(exposure.split(tree.modules)):
        expected += (own @ molecules + own.sum(1, keepdim=True) * ambient[batch, :, None]) * sites["batch_effect"][
            batch, :, None
        ]
    seen = np.stack([group_sums(layer, stretch.numpy(), tree.modules) for layer in (counts.unspliced, counts.spliced)])
    members = stretch.bincount(minlength=tree.modules).numpy()
    size = np.where(members >= min(LEAST_CELLS, members.max()), np.bincount(stretch, detection, tree.modules), np.inf)
    highest = (np.maximum(seen, expected.numpy()) / size[:, None]).argmax(1, keepdims=True)
    error = fold_beyond_noise(*(np.take_along_axis(part, highest, 1) for part in (seen, expected.numpy()))).max((0, 1))
    fits = error < WORST_GOOD_ERROR
    return pd.DataFrame({"fit_error": error.astype(np.float32), "fits_well": fits, "velocity_genes": fits})


def model_check(genes: pd.DataFrame) -> dict[str, Any]:
    """For a summary, from a table that has the check's columns and the genes' names as its index."""
    worst = genes["fit_error"][~genes["fits_well"]].nlargest(WORST_SHOWN)
    return {
        "genes_fitting_well": int(genes["fits_well"].sum()),
        "worst_genes": [{"gene": str(gene), "fit_error": float(error)} for gene, error in worst.items()],
    }


def fold_beyond_noise(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """At least 1: the factor between the expected count and the nearest mean that could have given the one seen."""
    least, most = np.maximum(np.sqrt(seen) - NOISE, 0) ** 2, (np.sqrt(seen + 1) + NOISE) ** 2
    return np.maximum(1, np.maximum(least / np.maximum(expected, 1e-3), expected / most))
