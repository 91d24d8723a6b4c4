"""`posterior.h5`: a fit as plain arrays. docs/fit.md describes the layout."""

from pathlib import Path
from typing import Any

import h5py
import torch

from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.io.safe_hdf5 import writing_hdf5
from fateflow.model.saved import FORMAT_VERSION, GROUPS, NAMES, SavedFit, as_arrays, from_arrays

POSTERIOR_FILE = "posterior.h5"
FORMAT = "fateflow-posterior"
ATTRIBUTES = ("format_version", "record")


def save_fit(fit: SavedFit, path: Path) -> None:
    arrays = as_arrays(fit)
    with writing_hdf5(path, "w") as file:
        file.attrs.update({"format": FORMAT} | {name: arrays.pop(name) for name in ATTRIBUTES})
        for name in NAMES:
            file[name] = arrays.pop(name).astype(h5py.string_dtype())
        for group in GROUPS:
            file.update({f"{group}/{name}": values for name, values in arrays.pop(group).items()})
        file.update(arrays)


def load_fit(path: Path | str, device: torch.device | str = "cpu", name: str | None = None) -> SavedFit:
    """Read a `posterior.h5`, or the one in a fit's folder, onto `device`. `name` is what messages call it."""
    path = Path(path) / POSTERIOR_FILE if Path(path).is_dir() else Path(path)
    with open_hdf5(path, "a fateflow posterior", name) as file:
        if file.attrs.get("format") != FORMAT:
            raise InputError(f"{name or path} is not a fateflow posterior. Give the {POSTERIOR_FILE} of a fit.")
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{name or path} has format {version}, from a newer fateflow. Upgrade to read it.")
        return from_arrays(_read(file) | {name: file.attrs[name] for name in ATTRIBUTES}, device)


def _read(item: h5py.Group | h5py.Dataset) -> Any:
    if isinstance(item, h5py.Group):
        return {name: _read(member) for name, member in item.items()}
    return item.asstr()[()] if h5py.check_string_dtype(item.dtype) else item[()]
