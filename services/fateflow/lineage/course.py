"""The course of the cells: their lineage, and the evidence for its direction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fateflow.core.dataset import Dataset
from fateflow.lineage.direction.lineage import Knowledge
from fateflow.lineage.direction.verdict import Evidence, judge
from fateflow.lineage.hints import find_roots
from fateflow.lineage.layout import Layout
from fateflow.lineage.placing import lay_out
from fateflow.lineage.plan import MOST_MODULES, Survey
from fateflow.lineage.steps import Step
from fateflow.settings.fit import FitSettings


@dataclass(frozen=True)
class Course:
    survey: Survey
    evidence: Evidence

    @property
    def clusters(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.evidence.clusters.label, self.evidence.clusters.names)

    @property
    def steps(self) -> list[Step]:
        names, members = self.evidence.clusters.names, self.evidence.clusters.members
        return [Step(names[a], names[b], members[a], members[b]) for a, b in self.evidence.lineage.transitions]

    def layout(self, modules: int | None, branching: bool) -> Layout:
        modules = modules or min(self.survey.modules_wanted(self.evidence.lineage), MOST_MODULES)
        return lay_out(self.survey.manifold, self.evidence.clusters, self.evidence.lineage, modules, branching)

    def direction(self, time: np.ndarray, genes: np.ndarray) -> dict[str, Any]:
        return judge(self.evidence, time, genes)


def find_course(
    dataset: Dataset, given: pd.Categorical | None, times: np.ndarray | None, settings: FitSettings
) -> Course:
    survey = Survey.of(dataset.counts, settings.thread_count)
    clusters = survey.clusters(given)
    known = Knowledge(find_roots(settings.root, clusters.names, dataset.name), times)
    return Course(survey, survey.evidence(dataset.counts, clusters, known))
