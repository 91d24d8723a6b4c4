"""How much of a slide's pattern the signatures explain.

cell2location fits any slide, since each gene has a free sensitivity, background and dispersion. So we ask how much of
the covariation of genes between spots lies along the differences between the signatures. The yardstick is as many free
patterns, learned from one half of the spots and scored on the other. Noise is independent between genes, so it counts
in neither.
"""

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

MOST_SPOTS = 4000
LEAST_SPOTS = 20
LEAST_GENE_COUNTS = 10  # A rarer gene's few counts coincide with another's by chance.
NOISE_SDS = 10  # A slide with no pattern must not score as noise over noise.
SIGNIFICANT_SDS = 4  # Nor by luck: less covariation than this counts as none.
POOR_BELOW, PARTIAL_BELOW = 0.15, 0.5  # docs/benchmarks.md has the shares of right and wrong tissues.
CAUTIONS = {
    "poor": "Do not trust its map: the slide is of another tissue or age than the fit, or has too few counts.",
    "partial": "It holds cells that the fit lacks, and the map gives their RNA to the most similar modules.",
}


def verdict_on(share: float) -> str:
    return "poor" if share < POOR_BELOW else "partial" if share < PARTIAL_BELOW else "explained"


def explained_share(
    counts: sparse.csr_matrix, signatures: np.ndarray, abundance: np.ndarray, rng: np.random.Generator
) -> float:
    """From 0 to 1, for `counts` (spots, genes) with no empty spot, `signatures` (M, genes) and their mean abundance."""
    sample = counts[rng.permutation(counts.shape[0])[:MOST_SPOTS]].toarray().astype(np.float32)
    seen = sample.sum(0) >= LEAST_GENE_COUNTS
    sample, signatures = sample[sample[:, seen].any(1)][:, seen], signatures[:, seen]
    patterns = min(len(signatures) - 1, seen.sum() // 4, len(sample) // 8)
    if len(sample) < LEAST_SPOTS or patterns < 1:
        return 0.0
    root_share = np.sqrt(sample.sum(0) / sample.sum())
    root_expected = np.sqrt(sample.sum(1, keepdims=True)) * root_share
    residuals = sample / root_expected - root_expected
    spread = residuals.std(0).clip(0.5)  # Poisson noise alone gives 1.
    residuals /= spread

    # What more of one module, at the same depth, would do to the residuals.
    effects = signatures / (abundance @ signatures) * root_share
    effects -= np.outer(effects @ root_share, root_share)
    effects /= spread
    along_signatures = _covariation(residuals, linalg.svd(effects, full_matrices=False)[2][: len(signatures) - 1])
    noise = np.sqrt(2 * patterns * len(sample))
    if along_signatures < SIGNIFICANT_SDS * noise:
        return 0.0
    halves = residuals[::2], residuals[1::2]
    free = [randomized_svd(half, patterns, random_state=0)[2] for half in halves]
    at_best = sum(_covariation(half, other) for half, other in zip(halves, reversed(free), strict=True))
    return float(np.clip(along_signatures / max(at_best, NOISE_SDS * noise), 0, 1))


def _covariation(residuals: np.ndarray, directions: np.ndarray) -> float:
    """The sum of squares along orthonormal (patterns, genes) directions, less what each gene gives by itself."""
    return float(np.square(residuals @ directions.T).sum() - np.square(residuals).sum(0) @ np.square(directions).sum(0))
