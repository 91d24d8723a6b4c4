"""Reading the inputs of the fit service: the counts, and the folder of an earlier fit."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from anndata import AnnData

from fateflow.core.dataset import Dataset, lazy_dataset
from fateflow.core.fit_view import TABLE, FitView
from fateflow.core.metadata import writable_entries, writable_table
from fateflow.core.progress import Listener
from fateflow.errors import InputError
from fateflow.io.h5ad import open_anndata
from fateflow.rpc.job import Input

OF_A_REFERENCE = ("uns/fit/time_origin", "uns/direction/verdict", "uns/modules", "obs/time", "var/splicing_rate")
AS_WRITTEN = "Give the folder as 'fateflow fit' wrote it."


@contextmanager
def open_dataset(path: Path, name: str, batch_key: str | None, listener: Listener) -> Iterator[Dataset]:
    """Its counts stay in the file. Its tables are mended, so that they can be written back."""
    with open_anndata(path, name) as stored:
        dataset = lazy_dataset(stored, name, batch_key, listener)
        obs, var = (writable_table(table, listener.warn) for table in (dataset.obs, dataset.var))
        yield replace(dataset, obs=obs, var=var, obsm=writable_entries(dataset.obsm, obs.index, listener.warn))


def read_reference(file: Input) -> FitView:
    """The tables of a `velocity.h5ad`."""
    with open_anndata(file.path, file.name) as stored:
        if missing := [key for key in OF_A_REFERENCE if key not in stored]:
            raise InputError(f"{file.name} has no {missing[0]}. {AS_WRITTEN}")
        uns = {key: stored.uns[key] for key in ("fit", "direction", "modules", TABLE) if key in stored.uns}
        varm = {key: stored.varm[key] for key in ("signature",) if key in stored.varm}
        with warnings.catch_warnings(action="ignore"):  # Of repeated names, which are the user's to keep.
            return FitView(AnnData(obs=stored.obs, var=stored.var, varm=varm, uns=uns), name=file.name)


def read_direction(file: Input) -> dict[str, Any]:
    """From a `summary.json`."""
    try:
        return dict(json.loads(file.path.read_bytes())["direction"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file.name} is not the summary of a finished fit. {AS_WRITTEN}") from None
