"""Whether a cluster's high-uncertainty genes interact more than other analysed genes do."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph

RANDOM_SETS = 1000


@dataclass(frozen=True)
class Interactions:
    scores: np.ndarray  # (genes, genes) symmetric: STRING's combined score from 0 to 1, or 0 below the cut.
    matched: np.ndarray  # (genes,) whether STRING knows the gene


@dataclass(frozen=True)
class Network:
    genes: np.ndarray  # Positions among the analysed genes.
    edges: np.ndarray  # (edges, 2) likewise
    degrees: np.ndarray
    components: np.ndarray  # From 1, the largest first.
    expected_edges: float
    p_value: float  # Of at least this many edges in a random set.


def gene_network(interactions: Interactions, flagged: np.ndarray, rng: np.random.Generator) -> Network:
    """`flagged` is (genes,) bool. Genes that STRING lacks can have no edge, so they enter no set, real or random."""
    linked, genes = interactions.scores > 0, np.flatnonzero(flagged & interactions.matched)
    own = linked[np.ix_(genes, genes)]
    edges = genes[np.argwhere(np.triu(own))]
    draws = (rng.choice(np.flatnonzero(interactions.matched), len(genes), replace=False) for _ in range(RANDOM_SETS))
    random_edges = np.array([linked[np.ix_(drawn, drawn)].sum() // 2 for drawn in draws])
    component = csgraph.connected_components(own, directed=False)[1]
    ranks = np.argsort(np.argsort(-np.bincount(component), kind="stable"))
    p_value = (1 + np.count_nonzero(random_edges >= len(edges))) / (1 + RANDOM_SETS)
    return Network(genes, edges, own.sum(axis=1), ranks[component] + 1, float(random_edges.mean()), float(p_value))
