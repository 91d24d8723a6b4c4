"""Choosing, of the genes that a fit and a slide share, those that tell the modules apart."""

import numpy as np
import pandas as pd
from scipy.special import xlogy

MITOCHONDRIAL = "mt-"


def is_mitochondrial(genes: pd.DataFrame) -> np.ndarray:
    return genes["gene_symbol"].str.casefold().str.startswith(MITOCHONDRIAL).to_numpy()


def most_telling(signatures: np.ndarray, slide_totals: np.ndarray, most: int) -> np.ndarray:
    """Sorted indices of at most `most` genes, from (M, genes) signatures. The modules take turns to choose."""
    profiles = signatures / signatures.sum(1, keepdims=True)
    average = profiles.mean(0)
    ratio = profiles / average
    # A gene that is rare in the cells has a noisy signature, and one that is rare on the slide is seldom seen.
    information = np.minimum(average, slide_totals / slide_totals.sum()) * xlogy(ratio, ratio)
    turn = np.argsort(np.argsort(-information, axis=1), axis=1).min(0)
    return np.sort(np.argsort(turn, kind="stable")[:most])
