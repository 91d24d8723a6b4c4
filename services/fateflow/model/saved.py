"""A whole fit, and its form as plain arrays."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.posterior import Posterior

FORMAT_VERSION = 1
CELL_ARRAYS = ("cell_loc", "cell_scale", "batch", "lineage")  # Their last axis is the cells.
NAMES = ("cells", "genes", "batches")


@dataclass(frozen=True)
class SavedFit:
    posterior: Posterior
    cells: list[str]
    genes: list[str]
    batches: list[str]
    loss: np.ndarray  # (steps,) minus the ELBO, as estimated at each step
    record: dict[str, Any]  # How it was made: `settings`, `counts_sha256`, `rerooted_at` and `training`.


def as_arrays(fit: SavedFit) -> dict[str, Any]:
    """Arrays and dicts of arrays, and the `format_version` and `record`."""
    posterior = fit.posterior
    return {
        "format_version": FORMAT_VERSION,
        "record": json.dumps(fit.record, allow_nan=False),
        "loc": {site: values.cpu().numpy() for site, values in posterior.loc.items()},
        "scale": {site: values.cpu().numpy() for site, values in posterior.scale.items()},
        **{name: getattr(posterior, name).cpu().numpy() for name in CELL_ARRAYS},
        **{name: np.array(getattr(fit, name), dtype=object) for name in NAMES},
        "module_parents": np.array(posterior.tree.parents),
        "loss": fit.loss,
    }


def from_arrays(arrays: Mapping[str, Any], device: torch.device | str = "cpu") -> SavedFit:
    posterior = Posterior(
        loc={site: torch.as_tensor(values, device=device) for site, values in arrays["loc"].items()},
        scale={site: torch.as_tensor(values, device=device) for site, values in arrays["scale"].items()},
        tree=ModuleTree(arrays["module_parents"].tolist(), device),
        **{name: torch.as_tensor(arrays[name], device=device) for name in CELL_ARRAYS},
    )
    names = {name: list(map(str, arrays[name])) for name in NAMES}
    return SavedFit(posterior, loss=arrays["loss"], record=json.loads(arrays["record"]), **names)
