"""Whether a module's transcription factors bind the promoters of its markers more than those of other genes."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # It loads `stats`, which is slow, only on use.

from fateflow.modules.motifs import Motif, log_affinities
from fateflow.modules.overlap import with_q_values

# The paper takes 300 markers of 3,000 genes, and each factor's 10 strongest and 10 weakest promoters.
MOST_MARKERS, MARKER_SHARE, EXTREMES = 300, 0.1, 10
LEAST_PROMOTERS = 30
TEST_COLUMNS = ["auc", "strongest_in_markers", "weakest_in_markers", "p_value"]


class Binding(NamedTuple):
    factors: pd.DataFrame  # A row for each module and factor.
    modules: pd.DataFrame  # A row for each module, with its factors taken together.


def promoter_binding(
    rankings: Mapping[int, np.ndarray],
    factors: Mapping[int, np.ndarray],
    motifs: Mapping[int, list[Motif]],
    promoters: Mapping[int, str],
    genes: np.ndarray,
) -> Binding:
    """`rankings` and `factors` are by module, `motifs` by factor, and `promoters` by gene."""
    scored, sequences = np.array(list(promoters)), list(promoters.values())
    gc = np.array([(bases.count("G") + bases.count("C")) / (len(bases) - bases.count("N")) for bases in sequences])
    top = int(np.clip(MARKER_SHARE * len(scored), 3, MOST_MARKERS))

    @functools.cache
    def affinity(factor: int) -> np.ndarray:
        return np.mean([beyond_gc(log_affinities(motif, sequences), gc) for motif in motifs[factor]], axis=0)

    by_factor, by_module = [], []
    for module, ranking in rankings.items():
        is_marker = np.isin(scored, ranking[np.isin(ranking, scored)][:top])
        tests = {factor: _test(affinity(factor), is_marker) for factor in factors[module] if factor in motifs}
        for factor in factors[module]:
            models = ", ".join(motif.name for motif in motifs.get(factor, ()))
            by_factor.append({"module": module, "factor": genes[factor], "models": models} | tests.get(factor, {}))
        row = {"module": module, "factors": len(tests), "without_model": len(factors[module]) - len(tests)}
        if tests:
            together = _test(np.mean([affinity(factor) for factor in tests], axis=0), is_marker)
            row |= together | pd.DataFrame(tests.values())[TEST_COLUMNS[1:3]].mean().to_dict()
        by_module.append(row)
    return Binding(
        with_q_values(pd.DataFrame(by_factor, columns=["module", "factor", "models", *TEST_COLUMNS])),
        with_q_values(pd.DataFrame(by_module, columns=["module", "factors", "without_model", *TEST_COLUMNS])),
    )


def beyond_gc(log_affinity: np.ndarray, gc: np.ndarray) -> np.ndarray:
    """In standard deviations, what GC content does not explain. Markers and motifs both lean on it."""
    design = np.vander(gc - gc.mean(), 3)
    residual = log_affinity - design @ np.linalg.lstsq(design, log_affinity)[0]
    return residual / max(residual.std(), 1e-9)


def _test(affinity: np.ndarray, is_marker: np.ndarray) -> dict[str, float]:
    test = scipy.stats.mannwhitneyu(
        affinity[is_marker], affinity[~is_marker], alternative="greater", method="asymptotic"
    )
    weakest_first = is_marker[np.argsort(affinity, kind="stable")]
    auc = test.statistic / (is_marker.sum() * (~is_marker).sum())
    values = auc, weakest_first[-EXTREMES:].mean(), weakest_first[:EXTREMES].mean(), test.pvalue
    return dict(zip(TEST_COLUMNS, map(float, values), strict=True))
