"""`posterior.h5`: a fit as plain arrays. docs/fit.md describes the layout."""

import json
from pathlib import Path

import h5py
import numpy as np
import torch

from fateflow.errors import InputError
from fateflow.io.hdf5 import open_hdf5
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.posterior import Posterior
from fateflow.model.saved import SavedFit

POSTERIOR_FILE = "posterior.h5"
FORMAT = "fateflow-posterior"
FORMAT_VERSION = 1
CELL_ARRAYS = ("cell_loc", "cell_scale", "batch", "lineage")
NAMES = ("cells", "genes", "batches")


def save_fit(fit: SavedFit, path: Path) -> None:
    posterior = fit.posterior
    with h5py.File(path, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, record=json.dumps(fit.record, allow_nan=False))
        for site in posterior.loc:
            file[f"loc/{site}"], file[f"scale/{site}"] = posterior.loc[site].cpu(), posterior.scale[site].cpu()
        for name in CELL_ARRAYS:
            file[name] = getattr(posterior, name).cpu()
        for name in NAMES:
            file[name] = np.array(getattr(fit, name), dtype=h5py.string_dtype())
        file["module_parents"], file["loss"] = posterior.tree.parents, fit.loss


def load_fit(path: Path | str, device: torch.device | str = "cpu", name: str | None = None) -> SavedFit:
    """Read a `posterior.h5`, or the one in a fit's folder, onto `device`. `name` is what messages call it."""
    path = Path(path) / POSTERIOR_FILE if Path(path).is_dir() else Path(path)
    with open_hdf5(path, "a fateflow posterior", name) as file:
        if file.attrs.get("format") != FORMAT:
            raise InputError(f"{name or path} is not a fateflow posterior. Give the {POSTERIOR_FILE} of a fit.")
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{name or path} has format {version}, from a newer fateflow. Upgrade to read it.")

        def tensor(key: str) -> torch.Tensor:
            return torch.as_tensor(file[key][()], device=device)

        posterior = Posterior(
            loc={site: tensor(f"loc/{site}") for site in file["loc"]},
            scale={site: tensor(f"scale/{site}") for site in file["loc"]},
            tree=ModuleTree(file["module_parents"][()].tolist(), device),
            **{key: tensor(key) for key in CELL_ARRAYS},
        )
        names = {key: file[key].asstr()[()].tolist() for key in NAMES}
        return SavedFit(posterior, loss=file["loss"][()], record=json.loads(file.attrs["record"]), **names)
