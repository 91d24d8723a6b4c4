"""Do some cells fork, or only bend? A star and a chain, each of three straight pieces, are fitted to them.

Both have four corners, and so as much freedom. Their likelihoods are compared by the test of Vuong 1989.
"""

from typing import NamedTuple

import numpy as np

from fateflow.lineage.curves import squared_distances

BASE, FORK, FIRST_TIP, SECOND_TIP = range(4)
STAR = [(BASE, FORK), (FORK, FIRST_TIP), (FORK, SECOND_TIP)]
CHAIN = [(BASE, FORK), (FORK, FIRST_TIP), (FIRST_TIP, SECOND_TIP)]
BEADS = 6  # On each piece. They share its cells evenly, or the chain could hop over the void between two tips.
STEPS = 15
DEGREES_OF_FREEDOM = 8  # Of Student's t around a bead, so that no piece goes to a stray cell.
ROUNDNESS = 0.5  # The pull of the scatter's shape towards a ball.
SPARE_SHARE = 0.2  # Of all cells. It is dealt evenly to the pieces, so that none dies out.
CORNER_SHARE, CORNER_CELLS = 1 / 12, 5  # Of the cells, and at least, in the first guess of a corner.


class Star(NamedTuple):
    z: float  # Its lead over the best chain.
    corners: np.ndarray  # (4, cells) each as a weighted sum of the cells, which holds in any space
    tips: np.ndarray  # (2, cells) the chance that a cell is on the outer half of each arm
    turn_back: float  # The greater of the arms' cosines with the way back to the base.


def best_star(points: np.ndarray) -> Star:
    """`points` (cells, a few) are in order, with those at the base first."""
    stars, chains = _first_guesses(points)
    way = (np.arange(BEADS)[:, None] + 0.5) / BEADS
    shapes = np.eye(4)[np.array([STAR] * len(stars) + [CHAIN] * len(chains))][:, :, None]
    beads = ((1 - way) * shapes[..., 0, :] + way * shapes[..., 1, :]).reshape(len(shapes), -1, 4)
    scores, members, corners = _fitted(points, beads.astype(np.float32), np.array(stars + chains))
    totals = scores.sum(1)
    star, chain = totals[: len(stars)].argmax(), len(stars) + totals[len(stars) :].argmax()
    lead, arms = scores[star] - scores[chain], members[star].reshape(len(STAR), BEADS, -1)[1:]
    z = lead.sum() / (np.sqrt(len(lead)) * lead.std() + 1e-6)
    ways = (corners[star, [BASE, FIRST_TIP, SECOND_TIP]] - corners[star, FORK]) @ points
    ways /= np.linalg.norm(ways, axis=1, keepdims=True) + 1e-6
    return Star(float(z), corners[star], arms[:, BEADS // 2 :].sum(1), float((ways[1:] @ ways[0]).max()))


def _first_guesses(points: np.ndarray) -> tuple[list[list[np.ndarray]], list[list[np.ndarray]]]:
    """The corners of some stars, and of some chains."""
    few = max(CORNER_CELLS, round(CORNER_SHARE * len(points)))
    calm = points[np.argpartition(squared_distances(points, points), few)[:, :few]].mean(1)
    base = points[:few].mean(0)
    first = calm[np.square(calm - base).sum(1).argmax()]
    way = ((calm - base) @ (first - base) / (np.square(first - base).sum() + 1e-6)).clip(0, 1)
    aside = np.square(calm - base - way[:, None] * (first - base)).sum(1).argmax()
    second, fork = calm[aside], base + min(way[aside], 0.8) * (first - base)
    in_order = [part.mean(0) for part in np.array_split(points, 10)[::3]]
    stars = [[base, fork, first, second], [base, (base + first + second) / 3, first, second]]
    return stars, [stars[0], [base, fork, second, first], [base, (base + second) / 2, second, first], in_order]


def _fitted(points: np.ndarray, beads: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All shapes at once, by expectation and maximisation. `beads` (shapes, beads, 4) are mixtures of the `corners`.

    Returns each cell's log-likelihood, its chance to be at each bead, and the corners as in `Star`.
    """
    (cells, dimensions), identity = points.shape, np.eye(points.shape[1], dtype=np.float32)
    shares, places = np.ones(beads.shape[:2], np.float32), beads @ corners
    spread = np.square(points - places[:, :, None]).mean(3).min(1).mean(1)
    scatter = (spread[:, None, None] + 1e-3) * identity
    for _ in range(STEPS):
        precision = np.linalg.inv(scatter) / DEGREES_OF_FREEDOM
        weighted = places @ precision
        squares = np.vecdot(weighted, places)[:, :, None] - 2 * weighted @ points.T
        closeness = 1 / (squares + (1 + np.vecdot(points @ precision, points))[:, None])
        members = closeness ** ((DEGREES_OF_FREEDOM + dimensions) / 2) * shares[:, :, None] + 1e-30
        likelihoods = members.sum(1)
        scores = np.log(likelihoods) - np.linalg.slogdet(scatter)[1][:, None] / 2
        members /= likelihoods[:, None]

        of_pieces = members.reshape(len(beads), len(STAR), -1).sum(2) / cells
        shares = np.repeat(of_pieces + SPARE_SHARE / len(STAR), BEADS, axis=1)
        pulls = members * closeness * (1 + dimensions / DEGREES_OF_FREEDOM)
        held, sums = pulls.sum(2, keepdims=True), pulls @ points
        to_corners = np.linalg.solve(beads.mT @ (held * beads) + 1e-3 * np.eye(4, dtype=np.float32), beads.mT)
        places = beads @ to_corners @ sums
        cross = places.mT @ sums
        scatter = (points.T * pulls.sum(1)[:, None] @ points - cross - cross.mT + places.mT @ (held * places)) / cells
        size = np.trace(scatter, axis1=1, axis2=2)[:, None, None] / dimensions
        scatter = (1 - ROUNDNESS) * scatter + (ROUNDNESS * size + 1e-3) * identity
    return scores, members, to_corners @ pulls
