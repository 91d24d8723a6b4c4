"""Adding a sample's samplesheet columns to its cells. It is a step of its own, so that an edit repeats no slow one."""

import glob
import json
import logging
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem

from fateflow.core.metadata import writable_table
from fateflow.errors import InputError
from fateflow.io.h5ad import open_anndata
from fateflow.io.outputs import file_output
from fateflow.io.safe_hdf5 import writing_hdf5

MARK = "labelled-by-fateflow"  # An attribute of the copy, by which a later run knows that it may replace it.

logger = logging.getLogger(__name__)


def label_cells(path: Path, metadata: str, target: Path) -> None:
    """Copy an h5ad to `target`, with an `obs` column for each entry of the JSON object `metadata`."""
    try:
        columns = dict(json.loads(metadata))
    except (ValueError, TypeError):
        raise InputError(f'--metadata {metadata!r} is not a JSON object, such as {{"day": 3}}.') from None
    with open_anndata(path) as file:
        obs = writable_table(file.obs, logger.warning)
    for name, value in columns.items():
        if isinstance(value, str):
            obs[name] = pd.Categorical([value or None] * len(obs), categories=[value])
        else:
            obs[name] = np.nan if value is None else float(value)
    with file_output(target.parent, "label", glob.escape(target.name), _is_labelled, [path]) as folder:
        shutil.copyfile(path, folder / target.name)
        with writing_hdf5(folder / target.name, "r+") as file:
            write_elem(file, "obs", obs)
            file.attrs[MARK] = True


def _is_labelled(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return MARK in file.attrs
