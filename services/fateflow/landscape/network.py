"""Whether a cluster's high-uncertainty genes interact more than other analysed genes do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from fateflow.core.genes import GeneNames
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.settings.spelling import option

RANDOM_SETS = 1000
LEAST_SCORE, FULL_SCORE = 400, 1000  # STRING's "medium confidence".
LINK_COLUMNS = ["protein1", "protein2", "combined_score"]


@dataclass(frozen=True)
class StringTables:
    symbols: Mapping[str, str]  # By protein.
    links: Iterable[pd.DataFrame]  # In blocks.
    info_name: str  # What the user calls the two.
    links_name: str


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


def interactions_among(var: pd.DataFrame, string: StringTables) -> Interactions:
    """Symbols match in any case. Where a gene has several proteins, its best score counts."""
    names = GeneNames(var)
    genes_of = {protein: sorted(found) for protein, symbol in string.symbols.items() if (found := names.find(symbol))}
    if not genes_of:
        raise InputError(
            f"{string.info_name} names no analysed gene ({listing(var.index, 3)}; it has "
            f"{listing(string.symbols.values(), 3)}). Give {option('string_info')} the protein.info file of the "
            "species, and name the genes by symbol."
        )
    scores, known_proteins, highest = np.zeros((len(var), len(var))), False, 0.0
    for block in string.links:
        known_proteins = known_proteins or block["protein1"].isin(string.symbols).any()
        highest = max(highest, block["combined_score"].max())
        block = block[block["combined_score"] >= LEAST_SCORE]
        wanted = block["protein1"].isin(genes_of) & block["protein2"].isin(genes_of)
        for first, second, score in block.loc[wanted, LINK_COLUMNS].itertuples(index=False):
            pairs = np.ix_(genes_of[first], genes_of[second])
            scores[pairs] = np.maximum(scores[pairs], score / FULL_SCORE)
    if not known_proteins:
        raise InputError(
            f"{string.links_name} and {string.info_name} have no protein in common. Use one species and version."
        )
    if highest <= 1:
        raise InputError(f"{string.links_name}: no score is above 1, where STRING's run to {FULL_SCORE}. Use its own.")
    np.fill_diagonal(scores, 0)
    matched = np.isin(np.arange(len(var)), np.concatenate(list(genes_of.values())))
    return Interactions(np.maximum(scores, scores.T), matched)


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
