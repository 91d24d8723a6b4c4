"""A posterior predictive check: does the fit expect the counts that were seen, where each gene is highest?"""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fateflow.core.counts import Counts, chunks, group_sums
from fateflow.model.cycle import PHASES, phase_states, swing_table
from fateflow.model.one_thread import one_torch_thread
from fateflow.model.sites import Sites
from fateflow.model.summaries import Summaries

WORST_GOOD_ERROR = 1.5  # times too many or too few
NOISE = 1.5  # Three sd of the square root of a Poisson count.
WORST_SHOWN = 10
LEAST_CELLS = 10  # A stretch with fewer is never taken for a gene's highest.


@one_torch_thread()
def check_genes(summaries: Summaries, counts: Counts) -> pd.DataFrame:
    """The cells are pooled by the module in whose stretch they lie, so the check needs no labels."""
    posterior, modules = summaries.posterior, summaries.posterior.tree.modules
    sites, stretch = posterior.centre().sites, posterior.tree.module_at(posterior.cell_loc[0], posterior.lineage)
    detection = sites["cell_detection"] * summaries.on_tree
    expected = _expected_counts(summaries, sites, stretch, detection)
    pool = torch.where(summaries.on_tree, stretch, modules).numpy()  # Outliers go to a pool that is left out.
    seen = np.stack([group_sums(layer, pool, modules + 1)[:-1] for layer in (counts.unspliced, counts.spliced)])
    members = np.bincount(pool, minlength=modules)[:modules]
    size = np.where(members >= min(LEAST_CELLS, members.max()), np.bincount(stretch, detection, modules), np.inf)
    highest = (np.maximum(seen, expected) / size[:, None]).argmax(1, keepdims=True)
    error = fold_beyond_noise(*(np.take_along_axis(part, highest, 1) for part in (seen, expected))).max((0, 1))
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


def _expected_counts(summaries: Summaries, sites: Sites, stretch: Tensor, detection: Tensor) -> np.ndarray:
    """(2, M, genes) in each module's stretch. Cells of one batch, stretch and phase are summed first."""
    posterior, ambient = summaries.posterior, sites["ambient"] * sites["capture"]
    kinds = posterior.batch, stretch, phase_states(posterior.phase[0])
    shape = len(ambient), posterior.tree.modules, PHASES + 1
    keys, pool = torch.from_numpy(np.ravel_multi_index(kinds, shape)).unique(return_inverse=True)
    exposure = torch.zeros(2, len(keys), len(summaries.rows.module))
    detection = torch.stack([detection * posterior.introns, detection])
    for cells in chunks(len(pool)):
        exposure.index_add_(1, pool[cells], summaries.rows.weights(cells) * detection[:, cells, None])
    captured = summaries.moments[:2] * summaries.gene_detection[:, None]
    expected = torch.zeros(posterior.tree.modules, 2, captured.shape[2])
    for some in chunks(len(keys)):
        batch, module, state = map(torch.from_numpy, np.unravel_index(keys[some].numpy(), shape))
        own = (exposure[:, some] @ captured).transpose(0, 1) + exposure[:, some].sum(2).T[:, :, None] * ambient[batch]
        if posterior.has_cycle:
            own *= swing_table(sites["cycle_harmonics"]).unflatten(1, (-1, 2)).mT[state]
        expected.index_add_(0, module, own * sites["batch_effect"][batch])
    return expected.transpose(0, 1).numpy()
