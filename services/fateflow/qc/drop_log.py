"""What a run has to tell the user: its warnings, and why each cell and gene was dropped."""

import logging
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

logger = logging.getLogger(__name__)

CELL_COLUMNS = ["sample", "barcode", "reason", "value", "limit"]
GENE_COLUMNS = ["gene_id", "gene_symbol", "reason"]


@dataclass
class Ledger:
    warnings: list[str] = field(default_factory=list)
    _cells: list[pd.DataFrame] = field(default_factory=list)
    _genes: list[pd.DataFrame] = field(default_factory=list)

    def warn(self, message: str) -> None:
        logger.warning("Warning: %s", message)
        self.warnings.append(message)

    def drop_cells(
        self, obs: pd.DataFrame, reason: str, value: np.ndarray | float = np.nan, limit: np.ndarray | float = np.nan
    ) -> None:
        """Record the cells of `obs` as dropped, with the measure that was beyond its limit where there is one."""
        if len(obs):
            self._cells.append(obs[["sample", "barcode"]].astype(str).assign(reason=reason, value=value, limit=limit))

    def drop_genes(self, var: pd.DataFrame, reason: str) -> None:
        if len(var):
            self._genes.append(var[["gene_id", "gene_symbol"]].assign(reason=reason))

    def dropped_cells(self) -> pd.DataFrame:
        return pd.concat(self._cells, ignore_index=True) if self._cells else pd.DataFrame(columns=CELL_COLUMNS)

    def dropped_genes(self) -> pd.DataFrame:
        return pd.concat(self._genes, ignore_index=True) if self._genes else pd.DataFrame(columns=GENE_COLUMNS)
