"""A whole fit, and its form as plain arrays."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fateflow.model.format_1 import FormatOnePosterior, implied_cell_arrays
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.posterior import Posterior

POSTERIORS = {kind.format_version: kind for kind in (FormatOnePosterior, Posterior)}
FORMAT_VERSION = max(POSTERIORS)
GROUPS = ("loc", "scale", "factors")
CELL_ARRAYS = ("cell_loc", "cell_scale", "batch", "lineage", "branches", "phase", "introns")  # The cells are last.
NAMES = ("cells", "genes", "batches")


@dataclass(frozen=True)
class SavedFit:
    posterior: Posterior
    cells: list[str]
    genes: list[str]
    batches: list[str]
    loss: np.ndarray  # (steps,) minus the log-likelihood at each step; in format 1, minus the ELBO
    record: dict[str, Any]  # How it was made: `settings`, `counts_sha256`, `rerooted_at` and `training`.


def as_arrays(fit: SavedFit) -> dict[str, Any]:
    """Arrays and dicts of arrays, and the `format_version` and `record`."""
    posterior = fit.posterior
    return {
        "format_version": posterior.format_version,
        "record": json.dumps(fit.record, allow_nan=False),
        **{
            group: {name: values.cpu().numpy() for name, values in getattr(posterior, group).items()}
            for group in GROUPS
        },
        **{name: getattr(posterior, name).cpu().numpy() for name in CELL_ARRAYS},
        **{name: np.array(getattr(fit, name), dtype=object) for name in NAMES},
        "module_parents": np.array(posterior.tree.parents),
        "bystanders": np.array(posterior.tree.bystanders, int),
        "loss": fit.loss,
    }


def from_arrays(arrays: Mapping[str, Any], device: torch.device | str = "cpu") -> SavedFit:
    def tensors(named: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        return {name: torch.as_tensor(values, device=device) for name, values in named.items()}

    tree = ModuleTree(arrays["module_parents"].tolist(), device, list(map(int, arrays.get("bystanders", ()))))
    if arrays["format_version"] == 1:
        arrays = implied_cell_arrays(arrays, tree.lineages) | dict(arrays)
    parts: dict[str, Any] = {group: tensors(arrays.get(group, {})) for group in GROUPS}
    parts |= tensors({name: arrays[name] for name in CELL_ARRAYS})
    posterior = POSTERIORS[int(arrays["format_version"])](tree=tree, **parts)
    names = {name: list(map(str, arrays[name])) for name in NAMES}
    return SavedFit(posterior, loss=arrays["loss"], record=json.loads(arrays["record"]), **names)
