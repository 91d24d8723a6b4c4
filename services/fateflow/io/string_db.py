"""Protein interactions from the download files of STRING (Szklarczyk et al. 2023, Nucleic Acids Research 51:D638)."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.io.tables import open_text
from fateflow.landscape.network import Interactions
from fateflow.rpc.job import Input

LEAST_SCORE, FULL_SCORE = 400, 1000  # STRING's "medium confidence".
COLUMNS = ["protein1", "protein2", "combined_score"]
LINKS_PER_BLOCK = 500_000


def read_interactions(links: Input, info: Input, genes: pd.Index) -> Interactions:
    """Symbols match in any case. Where a gene has several proteins, its best score counts."""
    symbols = _read_symbols(info)
    genes_named = defaultdict(list)
    for position, gene in enumerate(genes):
        genes_named[gene.casefold()].append(position)
    genes_of = {protein: genes_named[symbol] for protein, symbol in symbols.items() if symbol in genes_named}
    if not genes_of:
        raise InputError(
            f"{info.name} names no analysed gene ({listing(genes, 3)}; it has {listing(symbols.values(), 3)})."
            " Give --string-info the protein.info file of the species, and name the genes by symbol."
        )
    scores, known_proteins, highest = np.zeros((len(genes), len(genes))), False, 0.0
    for block in _read_links(links):
        known_proteins = known_proteins or block["protein1"].isin(symbols).any()
        highest = max(highest, block["combined_score"].max())
        block = block[block["combined_score"] >= LEAST_SCORE]
        wanted = block["protein1"].isin(genes_of) & block["protein2"].isin(genes_of)
        for first, second, score in block.loc[wanted, COLUMNS].itertuples(index=False):
            pairs = np.ix_(genes_of[first], genes_of[second])
            scores[pairs] = np.maximum(scores[pairs], score / FULL_SCORE)
    if not known_proteins:
        raise InputError(f"{links.name} and {info.name} have no protein in common. Use one species and version.")
    if highest <= 1:
        raise InputError(f"{links.name}: no score is above 1, where STRING's run to {FULL_SCORE}. Use its own file.")
    np.fill_diagonal(scores, 0)
    matched = np.isin(np.arange(len(genes)), np.concatenate(list(genes_of.values())))
    return Interactions(np.maximum(scores, scores.T), matched)


def _read_symbols(info: Input) -> dict[str, str]:
    with open_text(info.path, info.name) as file:
        rows = [line.split("\t", 2) for line in file]
    symbols = {row[0].strip(' "'): row[1].strip(' "\n').casefold() for row in rows if len(row) > 1}
    if not symbols:
        raise InputError(f"{info.name} has no tab-separated ids and symbols. Give --string-info STRING's protein.info.")
    return symbols


def _read_links(links: Input) -> Iterator[pd.DataFrame]:
    kinds = dict(zip(COLUMNS, (str, str, float), strict=True))
    with open_text(links.path, links.name) as file:
        try:
            yield from pd.read_csv(file, sep=r"\s+", usecols=COLUMNS, dtype=kinds, chunksize=LINKS_PER_BLOCK)
        except ValueError as error:
            raise InputError(
                f"{links.name} is not STRING's protein.links file, which has the columns {', '.join(COLUMNS)} with "
                f"spaces between them ({str(error).strip()}). Give it as it was downloaded."
            ) from None
