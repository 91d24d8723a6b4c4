"""Adding a sample's samplesheet columns to its cells. It is a step of its own, so that an edit repeats no slow one."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem, write_elem

from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.io.outputs import staged_output


def label_cells(path: Path, metadata: str, target: Path) -> None:
    """Copy an h5ad to `target`, with an `obs` column for each entry of the JSON object `metadata`."""
    try:
        columns = dict(json.loads(metadata))
    except (ValueError, TypeError):
        raise InputError(f'--metadata {metadata!r} is not a JSON object, such as {{"day": 3}}.') from None
    with open_hdf5(path, "h5ad") as file:
        obs = read_elem(file["obs"])
    for name, value in columns.items():
        if isinstance(value, str):
            obs[name] = pd.Categorical([value or None] * len(obs), categories=[value])
        else:
            obs[name] = np.nan if value is None else float(value)
    with staged_output(target.parent, protect=[path]) as folder:
        shutil.copyfile(path, folder / target.name)
        with h5py.File(folder / target.name, "r+") as file:
            write_elem(file, "obs", obs)
