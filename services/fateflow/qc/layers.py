"""Finding the layers of a file, and making whole counts of them."""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from fateflow.core.matrices import as_raw_counts
from fateflow.core.messages import listing
from fateflow.errors import InputError
from fateflow.settings.prepare import PrepareSettings

USUAL_NAMES = {"spliced": ("spliced", "mature"), "unspliced": ("unspliced", "nascent"), "ambiguous": ("ambiguous",)}
# A quantifier splits only the molecules that fit several genes, so many values stay whole. Scaling leaves almost none.
MIN_WHOLE_SHARE = 0.2


def choose_layers(found: Collection[str], settings: PrepareSettings, name: str) -> dict[str, str]:
    """Map `spliced`, `unspliced` and, if present, `ambiguous` to the layers `found` in a file. X is its main matrix."""
    named = {"spliced": settings.spliced_layer, "unspliced": settings.unspliced_layer}
    chosen = {}
    for layer, usual in USUAL_NAMES.items():
        wanted = [str(named[layer])] if named.get(layer) else usual
        matches = [key for want in wanted for key in found if key.casefold() == want.casefold()]
        if matches:
            chosen[layer] = matches[0]
        elif layer in named:
            raise InputError(
                f"{name} has no '{wanted[0]}' layer (found: {listing(found)}). If it has another name, give "
                f"--{layer}-layer. Velocity needs intronic counts: to make them, start from FASTQ, or recount with "
                "STARsolo's --soloFeatures Gene Velocyto."
            )
    if chosen["spliced"] == chosen["unspliced"]:
        raise InputError(f"{name}: '{chosen['spliced']}' cannot be both the spliced and the unspliced layer.")
    return chosen


def whole_counts(matrix: Any, layer: str, name: str, settings: PrepareSettings) -> sparse.csr_matrix:
    """A layer of an h5ad or loom as raw counts. Fractions pass only if they are a quantifier's."""
    matrix = sparse.csr_matrix(matrix)
    values = matrix.data[matrix.data != 0]
    whole = np.count_nonzero(values == np.rint(values)) if values.dtype.kind == "f" else len(values)
    if MIN_WHOLE_SHARE * len(values) <= whole < len(values) and _could_be_counts(values):
        if settings.round_fractions or layer in ("mature", "nascent"):  # Only kb-python writes these two.
            return round_counts(matrix, layer, name, settings.seed)
        raise InputError(
            f"{name}: layer '{layer}' does not hold raw counts ({len(values) - whole:,} of its {len(values):,} values "
            "are fractions). If it was normalised, use the file as it was before preprocessing. If the fractions "
            "come from a quantifier such as alevin-fry, add --round-fractions."
        )
    return as_raw_counts(matrix, layer, name)


def round_counts(matrix: Any, layer: str, name: str, seed: int) -> sparse.csr_matrix:
    """Round without bias: 2.3 becomes 3 with probability 0.3, and otherwise 2.

    The draw is systematic (Madow 1949): the fractions are laid end to end, gene by gene, and a value rounds up if its
    fraction spans a whole number. So each gene's total, and the layer's, stays within one count of the file's.
    """
    by_gene = sparse.csc_matrix(matrix, dtype=np.float64, copy=True)
    by_gene.sum_duplicates()
    if _could_be_counts(by_gene.data):
        fractions, wholes = np.modf(by_gene.data)
        passed = np.floor(np.cumsum(fractions) + np.random.default_rng(seed).random())
        by_gene.data = wholes + np.diff(passed, prepend=0)
    return as_raw_counts(by_gene, layer, name)


def _could_be_counts(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values >= 0).all())
