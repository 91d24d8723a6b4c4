"""Evenly spaced streamlines of a field on a grid. Matplotlib's follow one point at a time, which is far slower."""

import numpy as np
from scipy import ndimage

STEPS_PER_SQUARE = 2
LONGEST = 1.5  # Each way from a line's seed, in widths of the grid.
LEAST_SQUARES = 3


def at_points(grid: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A (rows, columns) grid over the unit square, at complex points. It is 0 outside."""
    places = points.imag * (len(grid) - 1), points.real * (grid.shape[1] - 1)
    return ndimage.map_coordinates(grid, places, order=1)


def streamlines(field: np.ndarray, squares: int) -> list[np.ndarray]:
    """Lines of complex points along a complex `field`. No two pass through one of `squares` x `squares` parts.

    A line ends where the field is 0. The longest get their room first.
    """
    middles = (np.arange(squares) + 0.5) / squares
    seeds = (middles + 1j * middles[:, None]).ravel()
    seeds = seeds[at_points(field, seeds) != 0]
    ways = [_followed(field, seeds, sign / (STEPS_PER_SQUARE * squares)) for sign in (1, -1)]
    lengths = np.array([np.isfinite(way).sum(axis=1) for way in ways])
    corners = [(np.nan_to_num([way.imag, way.real]) * squares).astype(int).clip(0, squares - 1) for way in ways]
    passed = [rows * squares + columns for rows, columns in corners]
    taken: set[int] = set()
    lines = []
    for seed in np.argsort(-lengths.sum(axis=0), kind="stable"):
        if (start := int(passed[0][seed, 0])) not in taken:
            own = {start}
            ahead, behind = (
                _free_steps(passed[way][seed, : lengths[way, seed]].tolist(), taken, own) for way in (0, 1)
            )
            if len(own) >= LEAST_SQUARES:
                taken |= own
                lines.append(np.r_[ways[1][seed, behind - 1 : 0 : -1], ways[0][seed, :ahead]])
    return lines


def _followed(field: np.ndarray, seeds: np.ndarray, step: float) -> np.ndarray:
    """(seeds, steps) by the midpoint rule, and NaN once a line has ended."""

    def heading(points: np.ndarray) -> np.ndarray:
        return np.divide(flow := at_points(field, points), np.abs(flow), out=flow, where=flow != 0)

    path, going = np.full((len(seeds), int(LONGEST / abs(step))), np.nan, complex), np.arange(len(seeds))
    path[:, 0] = here = seeds
    for done in range(1, path.shape[1]):
        first = heading(here)
        second = heading(here + step / 2 * first)
        moves = (first * second.conj()).real > 0  # Not at rest, nor turning back at a sink.
        going, here = going[moves], (here + step * second)[moves]
        if not len(going):
            return path[:, :done]
        path[going, done] = here
    return path


def _free_steps(passed: list[int], taken: set[int], own: set[int]) -> int:
    """How many points come before a square of another line, or an earlier one of its `own`, to which they are added."""
    for count in range(1, len(passed)):
        if (square := passed[count]) != passed[count - 1]:
            if square in taken or square in own:
                return count
            own.add(square)
    return len(passed)
