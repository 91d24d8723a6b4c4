"""The velocity graph of Bergen et al. 2020, averaged over posterior draws, and arrows on an embedding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fateflow.flow.subspace import Headings

SHARPNESS = 10  # scVelo's scale of the softmax.
MOST_LINKS = 20_000_000  # 12 bytes each.
BYTES_PER_PASS = 400_000_000  # Of draws held at once. More on large data, or the passes would grow with the cells.
CELLS_PER_CHUNK = 256


class VelocityGraph(NamedTuple):
    """Means over the draws. Both are (cells, cells), with the same entries."""

    cosines: sparse.csr_matrix
    transitions: sparse.csr_matrix  # Each row sums to 1.


def within_groups(neighbours: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The (cells, k) neighbours, with the cell itself in place of those in another lineage, unless all of them are."""
    is_stray = group[neighbours] != group[:, None]
    is_stray[is_stray.all(1)] = False
    return np.where(is_stray, np.arange(len(group), dtype=neighbours.dtype)[:, None], neighbours)


def reachable_cells(neighbours: np.ndarray) -> sparse.csr_matrix:
    """Links to each cell's neighbours and to theirs. On large data only their nearest count, to bound the links."""
    cells, k = neighbours.shape
    onward = int(np.clip(MOST_LINKS // (cells * k) - 1, 0, k))
    indices, counts = [], []
    for start in range(0, cells, 4096):
        near = neighbours[start : start + 4096]
        found = np.sort(np.hstack([near, neighbours[near, :onward].reshape(len(near), -1)]), axis=1)
        kept = (np.diff(found, axis=1, prepend=-1) > 0) & (found != start + np.arange(len(near))[:, None])
        indices.append(found[kept].astype(np.int32))
        counts.append(kept.sum(1))
    starts = np.r_[0, np.cumsum(np.concatenate(counts))]
    return sparse.csr_matrix((np.ones(starts[-1], bool), np.concatenate(indices), starts), (cells, cells))


def velocity_graph(
    links: sparse.csr_matrix, places: np.ndarray, draws: Iterable[Headings], advance: Callable[[float], None]
) -> VelocityGraph:
    """`places` is the (cells, directions) expected counts. `advance` hears how many draws are done."""
    cosines, transitions, done = np.zeros(links.nnz, np.float32), np.zeros(links.nnz, np.float32), 0
    for batch in _batches(draws, max(BYTES_PER_PASS, places.nbytes)):
        for seen, (_, own, cosine) in enumerate(_cell_steps(links, places, batch)):
            chance = np.exp(SHARPNESS * cosine)
            cosines[own] += cosine.sum(0)
            transitions[own] += 1 / chance.sum(1) @ chance
            if seen % CELLS_PER_CHUNK == 0:
                advance(done + len(batch) * seen / len(places))
        done += len(batch)
    advance(done)
    parts = (np.divide(part, done, out=part).clip(-1, 1, out=part) for part in (cosines, transitions))
    return VelocityGraph(*(sparse.csr_matrix((part, links.indices, links.indptr), links.shape) for part in parts))


def by_sign(cosines: sparse.csr_matrix) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """The positive entries and the negative ones, which scVelo keeps apart."""

    def entries(kept: np.ndarray) -> sparse.csr_matrix:
        starts = np.r_[0, np.add.reduceat(kept, cosines.indptr[:-1], dtype=np.int32).cumsum()]
        return sparse.csr_matrix((cosines.data[kept], cosines.indices[kept], starts), cosines.shape)

    return entries(cosines.data > 0), entries(cosines.data < 0)


def graph_arrows(
    links: sparse.csr_matrix, places: np.ndarray, fields: Sequence[Headings], embedding: np.ndarray
) -> np.ndarray:
    """(cells, fields, 2) the arrows of each velocity field's own graph, which is never held whole.

    A cell heads for the neighbours ahead and away from those behind, which at an end are all that it has.
    """
    arrows = np.empty((len(places), len(fields), 2), np.float32)
    for cell, own, cosine in _cell_steps(links, places, fields):
        pulls = np.copysign(np.expm1(SHARPNESS * np.abs(cosine)), cosine)
        pulls = (pulls - pulls.mean(1, keepdims=True)) / np.abs(pulls).sum(1, keepdims=True).clip(1e-30)
        arrows[cell] = pulls @ _unit(embedding[links.indices[own]] - embedding[cell])
    return arrows


def _batches(draws: Iterable[Headings], most_bytes: int) -> Iterator[list[Headings]]:
    batch: list[Headings] = []
    for draw in draws:
        batch.append(draw)
        if len(batch) * sum(part.nbytes for part in draw) > most_bytes:
            yield batch
            batch.clear()  # The caller still has its name for it.
    if batch:
        yield batch


def _cell_steps(
    links: sparse.csr_matrix, places: np.ndarray, fields: Sequence[Headings]
) -> Iterator[tuple[int, slice, np.ndarray]]:
    """Each cell, its span of the links, and the (fields, links) cosines."""
    order = np.argsort(fields[0].row, kind="stable")  # Cells of a like time share neighbours, which stay in the cache.
    for start in range(0, len(order), CELLS_PER_CHUNK):
        cells = order[start : start + CELLS_PER_CHUNK]
        chunk = np.stack([field.of_cells(cells) for field in fields], axis=1)
        for cell, headings in zip(cells.tolist(), chunk, strict=True):
            own = slice(links.indptr[cell], links.indptr[cell + 1])
            yield cell, own, headings @ _unit(places[links.indices[own]] - places[cell]).T


def _unit(steps: np.ndarray) -> np.ndarray:
    steps = steps.astype(np.float32, copy=False)
    return np.divide(steps, np.sqrt(np.vecdot(steps, steps)).clip(1e-18)[:, None], out=steps)
