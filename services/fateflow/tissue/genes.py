"""Finding the genes that a fit and a slide share, and those of them that tell the modules apart."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy

from fateflow.core.genes import without_version

MITOCHONDRIAL = "mt-"


class Match(NamedTuple):
    key: str  # In words.
    columns: np.ndarray  # (the fit's genes,) each one's column on the slide, or -1
    by_case: bool  # Whether letter case had to be ignored, as between mouse and human.

    @property
    def shared(self) -> int:
        return int((self.columns >= 0).sum())


def match_genes(fit: pd.DataFrame, slide: pd.DataFrame) -> Match:
    """Match by whichever key pairs the most genes. A name that stands for two genes on either side pairs none."""
    matches = []
    # A table with one kind of name has it in both columns, so the crossed pairs are covered.
    has_both = any((table["gene_id"] != table["gene_symbol"]).any() for table in (fit, slide))
    has_ids = has_both or fit["gene_id"].str.startswith("ENS").mean() > 0.5
    for column, key in {"gene_id": "ids" if has_ids else "symbols", "gene_symbol": "symbols"}.items():
        own, other = fit[column], slide[column]
        matches.append(Match(key, _paired(own, other), False))
        matches.append(Match(f"{key} without versions", _paired(without_version(own), without_version(other)), False))
    best = max(matches, key=lambda match: match.shared)
    symbols = fit["gene_symbol"].str.casefold(), slide["gene_symbol"].str.casefold()
    loose = Match("symbols without regard to case", _paired(*symbols), True)
    return loose if loose.shared > 2 * best.shared else best


def is_mitochondrial(genes: pd.DataFrame) -> np.ndarray:
    return genes["gene_symbol"].str.casefold().str.startswith(MITOCHONDRIAL).to_numpy()


def is_named(genes: pd.DataFrame, names: Iterable[str]) -> np.ndarray:
    wanted = without_version(pd.Series(list(names), dtype=str)).str.casefold()
    found = [without_version(genes[column]).str.casefold().isin(wanted) for column in ("gene_id", "gene_symbol")]
    return np.logical_or(*found).to_numpy()


def most_telling(signatures: np.ndarray, slide_totals: np.ndarray, most: int) -> np.ndarray:
    """Sorted indices of at most `most` genes, from (M, genes) signatures. The modules take turns to choose."""
    profiles = signatures / signatures.sum(1, keepdims=True)
    average = profiles.mean(0)
    ratio = profiles / average
    # A gene that is rare in the cells has a noisy signature, and one that is rare on the slide is seldom seen.
    information = np.minimum(average, slide_totals / slide_totals.sum()) * xlogy(ratio, ratio)
    turn = np.argsort(np.argsort(-information, axis=1), axis=1).min(0)
    return np.sort(np.argsort(turn, kind="stable")[:most])


def _paired(own: pd.Series, other: pd.Series) -> np.ndarray:
    single = ~other.duplicated(keep=False).to_numpy()
    columns = pd.Series(np.flatnonzero(single), other[single]).reindex(own, fill_value=-1).to_numpy()
    return np.where(own.duplicated(keep=False), -1, columns)
