"""Whether a module's top markers hold more of some genes than chance would put there."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy  # It loads `stats`, which is slow, only on use.
from scipy import sparse, special

ENRICHED_BELOW = 0.01  # False discovery rate.
SMALLEST_SET = 3  # Among the fitted genes.
LEAST_MARKERS = 5
RISK_MARKERS = 30


def chance_overlaps(size: int, other_size: int, whole: int, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, from `least` up, that two random parts of a whole can share, and their hypergeometric chances."""

    def log_choices(of: int, chosen: np.ndarray | int) -> np.ndarray:
        return -np.log(of + 1) - special.betaln(chosen + 1, of - chosen + 1)

    shared = np.arange(max(size + other_size - whole, least), min(size, other_size) + 1)
    ways = log_choices(size, shared) + log_choices(whole - size, other_size - shared)
    return shared, np.exp(ways - log_choices(whole, other_size))


def overlap_tests(markers: np.ndarray, sets: list[np.ndarray], genes: np.ndarray) -> pd.DataFrame:
    """A one-sided Fisher test of each set, with the fitted `genes` as the background: only they can be markers."""
    sizes = np.array([len(members) for members in sets])
    holds = sparse.csr_matrix(
        (np.ones(sizes.sum()), np.concatenate(sets), np.r_[0, sizes.cumsum()]), (len(sets), len(genes))
    )
    hits = holds[:, markers].sorted_indices()
    overlap = hits.getnnz(axis=1)
    cases, case = np.unique([overlap, sizes], axis=1, return_inverse=True)  # Few differ, and each test is slow.
    tails = [chance_overlaps(size, len(markers), len(genes), least)[1].sum() for least, size in cases.T]
    return pd.DataFrame(
        {
            "set_size": sizes,
            "markers": len(markers),
            "overlap": overlap,
            "expected": sizes * len(markers) / len(genes),
            "p_value": np.minimum(tails, 1)[case],
            "genes": [", ".join(names) for names in np.split(genes[markers[hits.indices]], hits.indptr[1:-1])],
        }
    )


def enrichment(
    rankings: Mapping[int, np.ndarray], modules: int, sets: Mapping[tuple[str, str], np.ndarray], genes: np.ndarray
) -> pd.DataFrame:
    """The sets that are enriched in each module's top G / 2M markers, with the rate controlled for each module."""
    top = max(len(genes) // (2 * modules), LEAST_MARKERS)
    keys = pd.DataFrame(list(sets), columns=["library", "gene_set"])
    tables = []
    for module, ranking in rankings.items():
        table = keys.join(overlap_tests(ranking[:top], list(sets.values()), genes))
        table = table[table["set_size"] >= SMALLEST_SET].sort_values("p_value", kind="stable")
        table.insert(0, "module", module)
        tables.append(with_q_values(table).loc[lambda rows: rows["q_value"] < ENRICHED_BELOW])
    return pd.concat(tables, ignore_index=True)


def risk_overlap(
    rankings: Mapping[int, np.ndarray], lists: Mapping[str, np.ndarray], genes: np.ndarray
) -> pd.DataFrame:
    """Each list against each module's top 30 markers, or against its top tenth where that is fewer."""
    top = int(np.clip(len(genes) // 10, LEAST_MARKERS, RISK_MARKERS))
    tables = [
        pd.DataFrame({"module": module, "list": list(lists)}).join(overlap_tests(ranks[:top], [*lists.values()], genes))
        for module, ranks in rankings.items()
    ]
    return with_q_values(pd.concat(tables, ignore_index=True))


def with_q_values(table: pd.DataFrame) -> pd.DataFrame:
    """Add Benjamini and Hochberg's false discovery rate, over the rows that have a `p_value`."""
    table, q_values = table.copy(), np.full(len(table), np.nan)
    tested = table["p_value"].notna().to_numpy()
    q_values[tested] = scipy.stats.false_discovery_control(table["p_value"][tested].to_numpy(float).clip(0, 1))
    table.insert(list(table.columns).index("p_value") + 1, "q_value", q_values)
    return table
