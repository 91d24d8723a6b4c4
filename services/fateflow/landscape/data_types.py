"""Holding the values against the data type that the user stated, and bringing them to one form."""

import logging

import numpy as np
import pandas as pd
from scipy import sparse

from fateflow.errors import InputError
from fateflow.landscape.scaling import ct_as_expression
from fateflow.landscape.source import Source
from fateflow.settings.uncertainty import DataType

logger = logging.getLogger(__name__)

LARGEST_LOG = 25  # 2 ** 25 is 34 million molecules.
LARGEST_CYCLE = 50  # Beyond it lie only the marks for "not detected", such as 999.
MARKS = 3
ZEROS_OF_EXPRESSION = 0.1
NOT_DETECTED_SHARE = 0.02
SAMPLED_CELLS = 500
LOG_BASES = {"2": 2.0, "e": np.e, "10": 10.0}


def expression_values(source: Source, data_type: DataType, *, check: bool) -> sparse.csr_matrix:
    """(cells, genes) values that rise with expression and are 0 where a gene is silent. It may change the source's."""
    values = source.values
    if data_type != "ct" and values.data.min(initial=0) < 0:
        raise InputError(
            f"{source.name} has negative values (down to {values.data.min():.3g}), which --data-type {data_type} "
            "cannot have. For normalised Ct values give --data-type ct. Of scaled data, give the values before scaling."
        )
    sample = values[:: max(1, values.shape[0] // SAMPLED_CELLS)]
    base = _log_base(sample) if data_type == "droplet" else None
    if check and not base and sample.nnz and (mismatch := _mismatch(sample, source.genes, data_type)):
        raise InputError(
            f"{source.name} does not look like --data-type {data_type}: {mismatch}, or add --skip-type-check."
        )
    if base:
        logger.info("The counts are on a log scale (base %s), which is undone.", base)
        values.data *= np.log(LOG_BASES[base])
        np.expm1(values.data, out=values.data)
    return sparse.csr_matrix(ct_as_expression(values.toarray())) if data_type == "ct" else values


def _mismatch(sample: sparse.csr_matrix, genes: pd.Index, data_type: DataType) -> str | None:
    """What speaks against the data type, and which to use."""
    values, largest = sample.data, sample.data.max()
    zeros, whole = 1 - sample.nnz / np.prod(sample.shape), _is_whole(values)
    if data_type == "ct":
        if zeros > ZEROS_OF_EXPRESSION and values.min() > 0:
            return (
                f"{zeros:.0%} of the values are 0, which as a Ct would be the highest expression. Write 999 for "
                f"'not detected', or use {'plate or droplet' if whole else 'logged, plate or molecules'}"
            )
        distinct, first, repeats = np.unique(values, return_index=True, return_counts=True)
        if np.count_nonzero(beyond := distinct > LARGEST_CYCLE) > MARKS:
            rarest = first[beyond][repeats[beyond].argmin()]
            return (
                f"'{genes[sample.indices[rarest]]}' has the value {values[rarest]:.4g}, and no qPCR has that many "
                "cycles. Name what is not a gene in --ignore, or use molecules or plate"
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
