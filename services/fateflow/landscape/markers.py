"""The genes that mark each lineage.

They are sought among all genes. Those that are analysed were chosen for varying in all cells, which a rare fate's
markers do not.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fateflow.core.expression import gene_moments
from fateflow.landscape.experiment import Experiment

LEAST_T = 4.0  # Welch's. Chance gives it to 1 gene in 30,000.
LEAST_CELLS = 3
SOFTENING = 0.05  # Added to a variance, so that a gene is no marker for being nearly silent on both sides.


def lineage_genes(experiment: Experiment, labels: np.ndarray, paths: Sequence[Sequence[int]]) -> dict[int, pd.Series]:
    """For each end, the genes that are higher on its lineage than at every start and on every other lineage.

    A score is the difference of the mean log values in SDs, from the rival that comes nearest. The highest come first.
    """
    lineages = _own_clusters(paths)
    groups = [*lineages.values(), *({start} for start in {path[0] for path in paths})]
    members = [np.isin(labels, list(group)) for group in groups]
    cells = np.array([member.sum() for member in members])[:, None]
    mean, variance = np.stack([_log_moments(experiment, member) for member in members], axis=1)
    names, found = experiment.table_genes[experiment.expressed.genes], {}
    for at, end in enumerate(lineages):
        rivals = np.flatnonzero([group.isdisjoint(groups[at]) for group in groups])
        lead = mean[at] - mean[rivals]
        error = np.sqrt(variance[at] / cells[at] + variance[rivals] / cells[rivals])
        marks = (lead > LEAST_T * error).all(axis=0) & (cells[at] >= LEAST_CELLS)
        scores = (lead / np.sqrt((variance[at] + variance[rivals]) / 2 + SOFTENING)).min(axis=0, initial=np.inf)
        found[end] = pd.Series(scores, names)[marks].sort_values(ascending=False, kind="stable")
    return found


def _own_clusters(paths: Sequence[Sequence[int]]) -> dict[int, set[int]]:
    """For each end, the clusters that lead to no other. An end with no sister stands alone."""
    leading = {path[-1]: {at for other in paths if other[-1] == path[-1] for at in other} for path in paths}
    own = {end: way.difference(*(leading[other] for other in leading if other != end)) for end, way in leading.items()}
    return {end: way if way != leading[end] else {end} for end, way in own.items()}


def _log_moments(experiment: Experiment, cells: np.ndarray) -> np.ndarray:
    blocks, is_logged = experiment.expressed.of_cells(cells).blocks(), experiment.settings.data_type in ("ct", "logged")
    return np.nan_to_num(gene_moments(block if is_logged else block.log1p() for block in blocks))
