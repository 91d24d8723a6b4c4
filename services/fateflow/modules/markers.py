"""The genes and the transcription factors of each distinct module, best first."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fateflow.core.fit_view import FitView

Rankings = dict[int, np.ndarray]  # Indices into the fitted genes, by module.


@dataclass(frozen=True)
class Markers:
    scores: np.ndarray  # (M, G)
    distinct: list[int]
    factors: np.ndarray  # The genes that are transcription factors.

    @classmethod
    def of(cls, view: FitView) -> "Markers":
        table, listed = view.table("modules", "modules"), view.analyses.get("factors", {"gene": []})
        scores = np.asarray(view.result("varm", "marker_score", "modules"))[view.gene_columns].T
        factors = np.flatnonzero(pd.Index(view.genes).isin(listed["gene"]))
        return cls(scores, table["module"][table["status"] == "distinct"].tolist(), factors)

    @cached_property
    def genes(self) -> Rankings:
        return {module: np.argsort(-self.scores[module], kind="stable") for module in self.distinct}

    @cached_property
    def listed_factors(self) -> Rankings:
        return {module: ranking[np.isin(ranking, self.factors)] for module, ranking in self.genes.items()}

    @cached_property
    def made_factors(self) -> Rankings:
        """The top of a short list would include factors that the module hardly makes."""
        return {m: own[self.scores[m, own] > self.scores[m].mean()] for m, own in self.listed_factors.items()}

    def table(self, rankings: Rankings, names: np.ndarray) -> pd.DataFrame:
        return pd.concat(
            pd.DataFrame(
                {"module": m, "rank": 1 + np.arange(len(own)), "gene": names[own], "score": self.scores[m, own]}
            )
            for m, own in rankings.items()
        )
