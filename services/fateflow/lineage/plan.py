"""What is settled before training: the clusters, the evidence on direction, and the modules' layout."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fateflow.core.counts import Counts
from fateflow.lineage.direction.contacts import Clusters, score_contacts
from fateflow.lineage.direction.lineage import Knowledge, Lineage, find_lineage
from fateflow.lineage.direction.verdict import Evidence
from fateflow.lineage.manifold import Manifold, principal_components
from fateflow.lineage.placing import unbranched_runs

MODULES_PER_CLUSTER = 0.85
MOST_MODULES = 30
# Leiden finds few clusters in a smooth continuum, however well it is sampled. With too few modules for its bends, the
# genes' rates bend instead. So the least number grows with the square root of the cells, within this range.
LEAST_MODULES = (6, 10)


@dataclass(frozen=True)
class Survey:
    manifold: Manifold
    own_clusters: Clusters

    @classmethod
    def of(cls, counts: Counts, threads: int) -> "Survey":
        manifold = Manifold.around(principal_components(counts), threads)
        labels = manifold.clusters()
        return cls(manifold, Clusters([str(label) for label in range(labels.max() + 1)], labels))

    def clusters(self, given: pd.Categorical | None) -> Clusters:
        """The user's clusters, with each unlabelled cell in the nearest one, or else our own."""
        if given is None:
            return self.own_clusters
        label, points = given.codes.astype(np.int64), self.manifold.points
        centres = Clusters(list(given.categories), label[label >= 0]).means(points[label >= 0])
        label[label < 0] = ((centres**2).sum(1) - 2 * points[label < 0] @ centres.T).argmin(1)
        return Clusters(list(given.categories), label)

    def evidence(self, counts: Counts, clusters: Clusters, known: Knowledge) -> Evidence:
        contacts = score_contacts(counts, self.manifold, clusters)
        return Evidence(
            clusters, contacts, find_lineage(counts, self.manifold.points, clusters, contacts, known), known
        )

    def modules_wanted(self, lineage: Lineage) -> int:
        """Follows the number of Leiden clusters, and leaves each branch a module and the trunk a few more."""
        by_clusters = round(MODULES_PER_CLUSTER * len(self.own_clusters.names))
        by_cells = round(float(np.clip(np.sqrt(len(self.manifold.points)) / 6, *LEAST_MODULES)))
        return max(by_clusters, by_cells, len(unbranched_runs(lineage)) + 3)
