"""`ff.tl.lineage`"""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from fateflow.core.dataset import checked_dataset
from fateflow.core.notebook import notebook_call, prefixed, target
from fateflow.core.progress import Listener
from fateflow.core.refit import fit_written, remove_velocity, replace_fit
from fateflow.core.written import own_copy
from fateflow.lineage.problem import FitProblem
from fateflow.lineage.quality import careful_verdict
from fateflow.lineage.record import cell_columns, direction_record
from fateflow.settings.fit import FitSettings
from fateflow.tl._fitting import HINTS, require_no_empty_cells, with_moved_columns, without_own_clusters


def lineage(
    adata: AnnData,
    *,
    cluster_key: str | None = None,
    batch_key: str | None = None,
    use_rep: str | None = None,
    root: str | Sequence[str] = (),
    time_key: str | None = None,
    lineage: str | Sequence[str] = (),
    genes: int = 3000,
    min_shared_counts: int = 20,
    threads: int | None = None,
    key_added: str = "velocity",
    copy: bool = False,
) -> AnnData | None:
    """Find the skeleton of the cells, and test which way it runs. It needs no labels, and takes about a second.

    `velocity` does this too, so call it alone to see the verdict before you fit. A later `velocity` takes over the
    options given here, unless it gets its own. An earlier fit under the same key is removed if the lineage has changed.

    Reads the raw counts in `layers["spliced"]` and `layers["unspliced"]`.

    Writes `uns["direction"]`, with the `verdict` and the tables `stretches` and `transitions`; `obs["stretch"]` and
    its verdict `obs["direction"]`, both missing for outliers; and `obs["clusters"]`, if there were none.

    Parameters
    ----------
    cluster_key
        Column of `obs` with clusters, which only name things. Unset: "clusters", or else our own.
    batch_key
        Column of `obs` with the samples. Unset: "sample", "batch" or the like. "none" makes one sample.
    use_rep
        Key of `obsm` with your own corrected embedding.
    root, time_key, lineage
        What you know: the clusters where the process starts, a column of capture times, or the whole lineage as
        "A -> B -> C, D". Each directs the result, and is checked against the counts.
    genes, min_shared_counts
        How many genes to use at most, and the counts that each needs in cells that show both its layers.
    threads
        Unset: every available core.
    key_added
        Another word than "velocity" is put before every key.
    copy
        Return a copy, and leave `adata` as it is.

    Examples
    --------
    >>> cells = ff.tl.lineage(adata, copy=True)
    >>> cells.uns["direction"]["verdict"], cells.uns["direction"]["roots"]
    ('supported', ['stage1'])
    """
    options = {name: value for name, value in locals().items() if name in FitSettings.model_fields}
    with notebook_call(threads) as listener:
        adata = target(adata, copy)
        settings = FitSettings.checked(with_moved_columns(adata, key_added, options))
        dataset = checked_dataset(adata, "the AnnData", settings.batch_key, listener)
        require_no_empty_cells(dataset.is_empty)
        problem = FitProblem.checked(without_own_clusters(dataset, adata, key_added, settings), settings, listener)
        course = problem.course()
        direction, _ = careful_verdict(problem, course)
        columns = pd.DataFrame(cell_columns(problem, course, direction))
        names = {name: prefixed(name, key_added) for name in columns if name != problem.cluster_key}
        _write(adata, columns.rename(columns=names), direction_record(direction), settings, key_added, listener)
        adata.uns[prefixed(HINTS, key_added)] = problem.settings.model_dump_json(
            exclude_defaults=True, exclude={"threads"}
        )
        for caveat in direction["caveats"]:
            listener.warn(caveat)
    return adata if copy else None


def _write(
    adata: AnnData, obs: pd.DataFrame, direction: dict[str, Any], settings: FitSettings, key: str, listener: Listener
) -> None:
    """A fit's times mean nothing beside another lineage's verdict. One that follows this lineage stays as it is."""
    own_copy(adata)
    if prefixed("fit", key) in adata.uns:
        earlier = adata.uns.get(prefixed("direction", key), {})
        if earlier.get("verdict") == direction["verdict"] and _ways(earlier) == _ways(direction):
            return
        listener.warn(f"The fit under the key '{key}' followed another lineage, and was removed. Run ff.tl.velocity.")
        remove_velocity(adata, key)
    replace_fit(adata, key, obs, pd.DataFrame(), dict(settings), listener)
    fit_written(adata, key).put("uns", {prefixed("direction", key): direction})


def _ways(direction: dict[str, Any]) -> list[list[Any]]:
    stretches = direction.get("stretches", pd.DataFrame())  # Format 1 has none.
    return stretches.filter(["name", "cells", "from_node", "to_node"]).to_numpy().tolist()
