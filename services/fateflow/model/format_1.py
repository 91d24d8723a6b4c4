"""The posterior that format 1 stores: independent normals, on coordinates of its own.

A coordinate is the logarithm of its site, with these exceptions.

- `module_duration` is relative to the module's gap, and `batch_detection` is a logit.
- `signature` is what gets detected of the steady state, and `degradation` is the detected unspliced over spliced there.
"""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from fateflow.model.posterior import DRAWS, Draw, Posterior

LOG_FLOOR = -25.0  # Of a signature or an ambient level, which keeps it a normal float32.


class FormatOnePosterior(Posterior):
    format_version: ClassVar[int] = 1

    @property
    def switch_sd(self) -> Tensor:
        return torch.zeros(self.tree.modules)

    def draws(self, count: int = DRAWS, seed: int = 0) -> Iterator[Draw]:
        generator = torch.Generator().manual_seed(seed)

        def normal(loc: Tensor, scale: Tensor) -> Tensor:
            return loc + scale * torch.randn(loc.shape, generator=generator).to(loc.device)

        for _ in range(count):
            shared = self.loc | {name: normal(self.loc[name], self.scale[name]) for name in sorted(self.scale)}
            yield self._at(shared, normal(self.cell_loc, self.cell_scale), self.lineage)

    def _at(self, shared: dict[str, Tensor], cells: Tensor, lineage: Tensor) -> Draw:
        logs = dict(shared)
        unspliced, spliced = logs["layer_detection"] + logs["gene_detection"]
        logs["signature"] = (logs["signature"] - spliced).clamp_min(LOG_FLOOR)
        logs["degradation"] = logs["degradation"] + logs["splicing"] + spliced - unspliced
        logs["ambient"] = logs["ambient"].clamp_min(LOG_FLOOR)
        logs["module_duration"] = logs["module_duration"] + logs["switch_gap"]
        logs["batch_detection"] = torch.nn.functional.logsigmoid(logs["batch_detection"])
        sites = {name: log.exp() for name, log in logs.items()}

        place, gaps = cells[0], sites["switch_gap"]
        module = self.tree.module_at(place, lineage)
        sites["cell_time"] = self.tree.switch_on(gaps)[module] + gaps[module] * (place - self.tree.depth[module])
        sites["cell_detection"] = cells[1].exp() * sites["batch_detection"][self.batch]
        sites["capture"] = sites["layer_detection"] * sites["gene_detection"]
        sites["lead"] = gaps.new_zeros(())
        sites.setdefault("batch_effect", torch.ones_like(sites["ambient"]))  # Only a projection has any.
        return Draw(sites, self.tree, lineage)


def implied_cell_arrays(arrays: Mapping[str, Any], lineages: int) -> dict[str, np.ndarray]:
    """Those that format 1 lacks: each cell is certain of its lineage and has the usual introns, and none cycles."""
    chance = np.arange(lineages)[:, None] == arrays["lineage"]
    branches = np.stack(np.broadcast_arrays(chance, arrays["cell_loc"][0], arrays["cell_scale"][0]))
    phase, introns = np.full_like(arrays["cell_loc"], np.nan), np.ones_like(arrays["cell_loc"][0])
    return {"branches": branches.astype(np.float32), "phase": phase, "introns": introns}
