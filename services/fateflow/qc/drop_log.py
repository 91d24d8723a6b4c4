"""What a run has to tell the user: why each cell and gene was dropped, and which options found something to act on."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fateflow.core.progress import Listener
from fateflow.settings.prepare import PrepareSettings
from fateflow.settings.spelling import option

CELL_COLUMNS = ["sample", "barcode", "reason", "value", "limit", "cluster"]
GENE_COLUMNS = ["gene_id", "gene_symbol", "reason"]
WHY_IDLE = {
    "spliced_layer": "a tool's folder names its own layers",
    "unspliced_layer": "a tool's folder names its own layers",
    "ambiguous": "no input has a layer 'ambiguous'",
    "round_fractions": "no input has fractions that wait for it",
    "expected_cells": "every barcode was already taken for a cell",
    "max_mito_share": "no gene has a symbol that starts with 'mt-'",
    "resolution": "your own clusters were used",
}


@dataclass
class DropLog:
    listener: Listener
    options_used: set[str] = field(default_factory=set)
    _cells: list[pd.DataFrame] = field(default_factory=list)
    _genes: list[pd.DataFrame] = field(default_factory=list)

    def warn(self, text: str) -> None:
        self.listener.warn(text)

    def warn_of_idle_options(self, settings: PrepareSettings) -> None:
        for name, reason in WHY_IDLE.items():
            if name not in self.options_used and getattr(settings, name) != PrepareSettings.model_fields[name].default:
                self.warn(f"{option(name)} had no effect: {reason}.")

    def drop_cells(
        self, obs: pd.DataFrame, reason: str, value: np.ndarray | float = np.nan, limit: np.ndarray | float = np.nan
    ) -> None:
        """Record the cells of `obs` as dropped, with the measure that was beyond its limit where there is one."""
        if len(obs):
            cluster = obs["clusters"].astype(object).where(obs["clusters"].notna(), "") if "clusters" in obs else ""
            names = obs[["sample", "barcode"]].astype(str)
            self._cells.append(names.assign(reason=reason, value=value, limit=limit, cluster=cluster))

    def drop_genes(self, var: pd.DataFrame, reason: str) -> None:
        if len(var):
            self._genes.append(var[["gene_id", "gene_symbol"]].assign(reason=reason))

    def dropped_cells(self) -> pd.DataFrame:
        if not self._cells:
            return pd.DataFrame(columns=CELL_COLUMNS)
        return pd.concat(self._cells, ignore_index=True).astype({"cluster": str})

    def dropped_genes(self) -> pd.DataFrame:
        return pd.concat(self._genes, ignore_index=True) if self._genes else pd.DataFrame(columns=GENE_COLUMNS)
