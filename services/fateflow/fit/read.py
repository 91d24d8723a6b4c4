"""Reading the h5ad of a fit."""

from dataclasses import replace
from pathlib import Path

from fateflow.core.dataset import Dataset, checked_dataset
from fateflow.core.messages import listing
from fateflow.core.metadata import writable_entries, writable_table
from fateflow.core.progress import Listener
from fateflow.io.h5ad import open_anndata


def read_dataset(path: Path, name: str, batch_key: str | None, listener: Listener, keep_empty: bool = False) -> Dataset:
    """With its tables mended, so that they can be written back."""
    with open_anndata(path, name) as stored:
        dataset = checked_dataset(stored, name, batch_key, listener)
    obs, var = (writable_table(table, listener.warn) for table in (dataset.obs, dataset.var))
    dataset = replace(dataset, obs=obs, var=var, obsm=writable_entries(dataset.obsm, obs.index, listener.warn))
    if keep_empty or not (empty := dataset.is_empty).any():
        return dataset
    listener.warn(f"{empty.sum():,} cells have no counts, and are left out: {listing(obs.index[empty], 3)}.")
    return dataset.of_cells(~empty)
