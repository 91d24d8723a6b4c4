"""A fit's layers along its tree. Kept with the fit, they spare a projection every draw of the genes."""

from collections.abc import Mapping

import numpy as np
import torch

from fateflow.model.fixed import of_genes
from fateflow.model.layers import TABLE_ROWS
from fateflow.model.saved import SavedFit
from fateflow.model.summaries import Summaries


class TabledSummaries(Summaries):
    """For other cells on the fit that `table` is of. Of its `genes` and signatures, only the names mean anything."""

    def __init__(self, fit: SavedFit, table: Mapping[str, np.ndarray], genes: np.ndarray, threads: int) -> None:
        """`genes` are the positions in the table of those of `fit`."""
        # The draws of the timing do not depend on the genes, so one gene gives the cells the same times as all.
        super().__init__(of_genes(fit, np.arange(1)).posterior, fit.record["settings"]["seed"], threads)
        self.genes, self.posterior = self.genes[:0], fit.posterior
        for name in TABLE_ROWS:
            setattr(self.rows, name, torch.tensor(table[name]))
        self.moments = torch.from_numpy(table["moments"][:, :, genes])
