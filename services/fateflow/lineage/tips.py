"""Which landmarks deserve a branch of their own.

A tip stands clear of the skeleton, beyond the cells' own scatter. It also has genes of its own, which are higher than
anywhere on the skeleton. Doublets and dividing cells of a later stage have none. A tip needs none if it is very far
away. If it is far, or explains much of what the skeleton leaves, it need only be unlike any mix of two states.
"""

from collections.abc import Iterator

import numpy as np

from fateflow.lineage.curves import Curves, squared_distances
from fateflow.lineage.landmarks import Landmarks

MOST_CANDIDATES = 8
# What a tip needs. Lengths are shares of the longest way.
LEAST_DISTANCE, LEAST_SCATTERS = 0.06, 3.0
# Times the lower quartile of the cells' distances. In a ball of noise, every landmark is far from a curve.
LEAST_ALOOF = 1.0
LEAST_CELLS, LEAST_SHARE = 8, 0.0005
LEAST_OWN_EXPRESSION, LONG_BRANCH = 0.04, 0.27
LEAST_NOVELTY, MANY_SCATTERS = 0.045, 4.5  # In place of either of those, together with one of the next two.
MUCH_OF_THE_REST, FAR_ALOOF = 0.15, 5.0
MOST_LEEWAY = 1.25  # A tip with more than enough genes of its own may be so much nearer to the scatter.
TO_STAY = 0.9  # Of those, once the other branches have grown.
SOME_OWN_EXPRESSION = 0.02  # A landmark with less is a candidate only if it is far.
GENE_NOISE_ALLOWED = 1.5  # In standard errors of a landmark's mean.
OFF_TREND = 3.0  # In the same.
TREND_COMPONENTS = 10  # In shallow cells, a trend along later ones would follow the noise that set the landmarks.
LEAST_SCATTER, CELLS_FOR_SCATTER = 0.8, 60
PAIRING_ROUNDS = 3


class Tips:
    def __init__(self, landmarks: Landmarks, expression: np.ndarray, noise: np.ndarray, length: float) -> None:
        """`expression` is the landmarks' mean of each gene, and `noise` its sd in one of their cells."""
        self.landmarks, self.length = landmarks, length
        (means, errors), weight = _pooled_means(landmarks, expression, noise), noise.min(0) / length
        self.expression, self.sure_expression = means * weight, (means - GENE_NOISE_ALLOWED * errors) * weight

    def beside(self, curves: Curves, used: np.ndarray, among: list[int] | None = None) -> Iterator[tuple[int, float]]:
        """The landmarks that stand out most, of all or of those `among`, from the `curves` through those `used`.

        Each comes with its merit: the least of its marks, as shares of what a tip needs.
        """
        points, centres, solid = self.landmarks.points, self.landmarks.centres, self.landmarks.is_solid
        feet, cell_feet = curves.feet(centres), curves.feet(points)
        distance = feet.distance + 1e-6
        covered = self.expression[np.union1d(used, np.flatnonzero((distance < np.median(distance)) & solid))]
        own_expression = np.linalg.norm((self.sure_expression - covered.max(0)).clip(0), axis=1)
        reach = distance / self.length
        # Most cells may lie on branches that are yet to grow.
        aloof = distance / (np.quantile(cell_feet.distance, 0.25) + 1e-6)

        may_do = np.max([own_expression / SOME_OWN_EXPRESSION, reach / LONG_BRANCH, aloof / FAR_ALOOF], 0) > TO_STAY
        tips = np.flatnonzero(solid & may_do & (reach > TO_STAY * LEAST_DISTANCE))
        tips = tips if among is None else np.intersect1d(tips, among)
        bases, cell_bases = (curves.at(each, curves.nodes) for each in (feet, cell_feet))
        offsets, near_count = points - cell_bases, min(max(CELLS_FOR_SCATTER, len(points) // 4), len(points))
        for tip in tips[np.argsort(-np.hypot(reach, own_expression)[tips])][:MOST_CANDIDATES]:
            outwards = offsets @ (centres[tip] - bases[tip]) / distance[tip]
            is_out = outwards > distance[tip] / 2
            gains = cell_feet.distance**2 - squared_distances(points, centres[[tip]])[:, 0]
            cells = (is_out & (gains > -(distance[tip] ** 2) / 4)).sum()
            near = np.argpartition(squared_distances(cell_bases, bases[[tip]])[:, 0], near_count - 1)[:near_count]
            others = outwards[near][~is_out[near]]
            scatter = 1.48 * np.median(np.abs(others - np.median(others))) if others.size else 0
            scatters = distance[tip] / max(scatter, LEAST_SCATTER)
            explained = gains.clip(0).sum() / np.square(cell_feet.distance).sum()
            need = max(explained / MUCH_OF_THE_REST, aloof[tip] / FAR_ALOOF)
            novelty = _above_best_pair(self.sure_expression[tip], covered)
            substance = max(
                own_expression[tip] / LEAST_OWN_EXPRESSION,
                reach[tip] / LONG_BRANCH,
                min(novelty / LEAST_NOVELTY, scatters / MANY_SCATTERS, need),
            )
            clearance = scatters / LEAST_SCATTERS * np.clip(own_expression[tip] / LEAST_OWN_EXPRESSION, 1, MOST_LEEWAY)
            marks = reach[tip] / LEAST_DISTANCE, clearance, aloof[tip] / LEAST_ALOOF, substance
            yield int(tip), min(marks) * (cells >= max(LEAST_CELLS, LEAST_SHARE * len(points)))


def _pooled_means(landmarks: Landmarks, means: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And their standard errors. A gene's linear trend over all landmarks stands for each mean that it fits."""
    roots = np.sqrt(landmarks.sizes, dtype=np.float32)[:, None]
    basis = np.linalg.qr(np.hstack([roots, roots * landmarks.centres[:, :TREND_COMPONENTS]]))[0]
    trend, errors = basis @ (basis.T @ (roots * means)) / roots, noise / roots
    fits = np.abs(means - trend) < OFF_TREND * errors
    return np.where(fits, trend, means), errors * np.where(fits, np.linalg.norm(basis, axis=1, keepdims=True), 1)


def _above_best_pair(genes: np.ndarray, states: np.ndarray) -> float:
    """How far the `genes` rise above both of two `states`. Each of the two is in turn the best partner of the other."""
    excess = np.square((genes - states).clip(0))
    left = excess.sum(1)
    for _ in range(PAIRING_ROUNDS):
        left = np.minimum(excess, excess[left.argmin()]).sum(1)
    return float(np.sqrt(left.min()))
