"""Holding the values against the data type that the user stated, and bringing them to one form."""

import logging
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.core.packed import CountMatrix, PackedCounts, in_memory
from fateflow.errors import InputError
from fateflow.landscape.ct import LARGEST_CYCLE, ct_as_expression, low_code
from fateflow.landscape.source import Source
from fateflow.settings.spelling import option
from fateflow.settings.uncertainty import DataType, UncertaintySettings

logger = logging.getLogger(__name__)

LARGEST_LOG = 25  # 2 ** 25 is 34 million molecules.
MARKS = 3
ZEROS_OF_EXPRESSION = 0.1
NOT_DETECTED_SHARE = 0.02
SAMPLED_CELLS = 500
LOG_BASES = {"2": 2.0, "e": np.e, "10": 10.0}


def expression_values(source: Source, settings: UncertaintySettings, warn: Callable[[str], None]) -> CountMatrix:
    """(cells, genes) values that rise with expression and are 0 where a gene is silent."""
    values, data_type, stated = source.values, settings.data_type, f"{option('data_type')} {settings.data_type}"
    if data_type != "ct" and not isinstance(values, PackedCounts) and values.data.min(initial=0) < 0:
        raise InputError(
            f"{source.name} has negative values (down to {values.data.min():.3g}), which {stated} cannot have. For "
            f"normalised Ct values give {option('data_type')} ct. Of scaled data, give the values before scaling."
        )
    sample = values[:: max(1, values.shape[0] // SAMPLED_CELLS)]
    base = _log_base(sample) if data_type == "droplet" else None
    checked = not (settings.skip_type_check or base) and sample.nnz
    if checked and (mismatch := _mismatch(sample, source.genes, data_type)):
        raise InputError(f"{source.name} does not look like {stated}: {mismatch}, or add {option('skip_type_check')}.")
    if base:
        logger.info("The counts are on a log scale (base %s), which is undone.", base)
        values = in_memory(values).copy() if source.borrowed else in_memory(values)
        values.data *= np.log(LOG_BASES[base])
        np.expm1(values.data, out=values.data)
    if data_type == "ct":
        return sparse.csr_matrix(ct_as_expression(in_memory(values).toarray(), settings.ct_limit, warn))
    return values


def _mismatch(sample: sparse.csr_matrix, genes: pd.Index, data_type: DataType) -> str | None:
    """What speaks against the data type, and which to use."""
    values, largest = sample.data, sample.data.max()
    zeros, whole = 1 - sample.nnz / np.prod(sample.shape), _is_whole(values)
    if data_type == "ct":
        if zeros > ZEROS_OF_EXPRESSION and values.min() > 0 and low_code(sample.toarray()) is None:
            return (
                f"{zeros:.0%} of the values are 0, which as a Ct would be the highest expression. Write 999 for "
                f"'not detected', or use {'plate or droplet' if whole else 'logged, plate or molecules'}"
            )
        distinct, first, repeats = np.unique(values, return_index=True, return_counts=True)
        if np.count_nonzero(beyond := distinct > LARGEST_CYCLE) > MARKS:
            rarest = first[beyond][repeats[beyond].argmin()]
            return (
                f"'{genes[sample.indices[rarest]]}' has the value {values[rarest]:.4g}, and no qPCR has that many "
                f"cycles. Name what is not a gene in {option('ignore')}, or use molecules or plate"
            )
        return None
    capped = np.mean(values == largest)
    if capped > max(NOT_DETECTED_SHARE, zeros):
        return f"{capped:.0%} of the values are the largest, {largest:.4g}, as 'not detected' is in qPCR. Use ct"
    if data_type == "logged" and (whole or largest > LARGEST_LOG):
        found = "all values are whole numbers" if whole else f"its values run to {largest:.4g}"
        return f"{found}, so they are not on a log scale. Use plate, droplet or molecules"
    if data_type != "logged" and not whole and largest <= LARGEST_LOG and not _holds_counts(sample):
        return f"its values have fractions and end at {largest:.3g}, so they are on a log scale. Use logged"
    return None


def _log_base(sample: sparse.csr_matrix) -> str | None:
    """The base b of log_b(x + 1), if the values are such logs of counts."""
    if not sample.nnz or _is_whole(sample.data) or sample.data.max() > LARGEST_LOG or _holds_counts(sample):
        return None
    return next((name for name, base in LOG_BASES.items() if _holds_counts(sample, base)), None)


def _holds_counts(sample: sparse.csr_matrix, log_base: float | None = None) -> bool:
    """Whether most cells' two lowest values stand for one and two molecules, as they do at any scaling for depth."""
    lowest = (np.unique(values)[:2] for values in np.split(sample.data.astype(float), sample.indptr[1:-1]))
    pairs = np.array([pair for pair in lowest if len(pair) == 2]).reshape(-1, 2)
    pairs = np.expm1(pairs * np.log(log_base)) if log_base else pairs
    return bool(len(pairs)) and np.mean(np.abs(pairs[:, 1] / pairs[:, 0] - 2) < 0.02) > 0.5


def _is_whole(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all())
