"""A fit's cells x genes layers, a part at a time or whole."""

from collections.abc import Iterator

import numpy as np
import torch

from fateflow.core.progress import Listener
from fateflow.errors import DivergedError
from fateflow.model.one_thread import one_torch_thread
from fateflow.model.summaries import Summaries, Tile

TABLE_ROWS = ("steps", "index", "module")


def table_of(summaries: Summaries, genes: list[str]) -> dict[str, np.ndarray]:
    """The layers at rows along the tree, from which those of any cell follow."""
    rows = {name: getattr(summaries.rows, name).numpy() for name in TABLE_ROWS}
    return rows | {"moments": summaries.moments.contiguous().numpy(), "genes": np.array(genes, object)}


def checked_tiles(summaries: Summaries, listener: Listener, threads: int) -> Iterator[Tile]:
    """No cells x genes array need be in memory."""
    for tile in summaries.layers(threads):
        for name, values in tile.layers.items():
            if not np.isfinite(values).all():
                raise DivergedError(f"The posterior gives a '{name}' that is not finite, so nothing was written.")
        yield tile
        listener.progress("Summarising", 100 * tile.cells.stop // len(summaries.posterior.batch), 100)


def whole_layers(
    summaries: Summaries, columns: np.ndarray, width: int, listener: Listener, threads: int
) -> dict[str, np.ndarray]:
    """Each (cells, width), with the fitted genes in the `columns`, and NaN in the others."""
    layers: dict[str, np.ndarray] = {}
    index = torch.tensor(columns).long()
    for tile in checked_tiles(summaries, listener, threads):
        for name, values in tile.layers.items():
            if name not in layers:
                layers[name] = np.empty((len(summaries.posterior.batch), width), np.float32)
            with one_torch_thread():
                rows = torch.from_numpy(layers[name][tile.cells]).fill_(torch.nan)
                rows.scatter_(1, index.expand(values.shape), torch.from_numpy(values))
    return layers
