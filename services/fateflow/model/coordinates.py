"""The map from the posterior's coordinates, which are independent normals, to the model's sites.

A coordinate is the logarithm of its site, with these exceptions. Each lets the posterior move along a ridge of the
likelihood, which independent normals on the sites themselves would see as far narrower than it is.

- `cell_time` counts modules along the cell's lineage, and `module_duration` is relative to the module's gap. A longer
  gap then carries all later cells and switches with it.
- `signature` is what gets detected of the steady state, and `degradation` is the detected unspliced over spliced
  there. The counts fix those two, while `splicing` is free to speed up or slow down the whole gene.
- `cell_detection` is relative to its batch, and `batch_detection` is a logit.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from fateflow.model.kinetics.tree import ModuleTree

# A signature or an ambient level that the data do not need sinks without end. This keeps it a normal float32.
LOG_FLOOR = -25.0


def shared_sites(coordinates: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
    """The sites that all cells share, and the log Jacobian determinant of the map."""
    logs = dict(coordinates)
    unspliced, spliced = logs["layer_detection"] + logs["gene_detection"]
    logs["signature"] = (logs["signature"] - spliced).clamp_min(LOG_FLOOR)
    logs["degradation"] = logs["degradation"] + logs["splicing"] + spliced - unspliced
    logs["ambient"] = logs["ambient"].clamp_min(LOG_FLOOR)
    logs["module_duration"] = logs["module_duration"] + logs["switch_gap"]
    logit = logs["batch_detection"]
    logs["batch_detection"] = torch.nn.functional.logsigmoid(logit)
    log_jacobian = torch.cat([log.flatten() for log in (*logs.values(), logs["batch_detection"] - logit)]).sum()
    return {name: log.exp() for name, log in logs.items()}, log_jacobian


def cell_sites(
    coordinates: Tensor, batch: Tensor, lineage: Tensor, shared: Mapping[str, Tensor], tree: ModuleTree
) -> tuple[dict[str, Tensor], Tensor]:
    """The sites of some cells from their (2, cells) coordinates, and the log Jacobian determinant."""
    place, gaps = coordinates[0], shared["switch_gap"]
    module = tree.module_at(place.detach(), lineage)
    gap = gaps.index_select(0, module)
    time = tree.switch_on(gaps).index_select(0, module) + gap * (place - tree.depth[module])
    detection = coordinates[1].exp() * shared["batch_detection"].index_select(0, batch)
    return {"cell_time": time, "cell_detection": detection}, (gap * detection).log().sum()


def time_coordinate(time: Tensor, lineage: Tensor, gaps: Tensor, tree: ModuleTree) -> Tensor:
    """The inverse, for times that are given as shares of the time scale."""
    starts = tree.switch_on(gaps)
    begun = (tree.paths[lineage] & (starts <= time[:, None])).sum(1)
    module = tree.module_at(begun - 1, lineage)
    return tree.depth[module] + (time - starts[module]) / gaps[module]
