"""The posterior that format 1 stores: independent normals, on coordinates of its own.

A coordinate is the logarithm of its site, with these exceptions.

- `module_duration` is relative to the module's gap, and `batch_detection` is a logit.
- `signature` is what gets detected of the steady state, and `degradation` is the detected unspliced over spliced there.
"""

from typing import ClassVar

import torch
from torch import Tensor

from fateflow.model.posterior import Draw, Posterior

LOG_FLOOR = -25.0  # Of a signature or an ambient level, which keeps it a normal float32.


class FormatOnePosterior(Posterior):
    format_version: ClassVar[int] = 1

    def _at(self, shared: dict[str, Tensor], cells: Tensor) -> Draw:
        logs = dict(shared)
        unspliced, spliced = logs["layer_detection"] + logs["gene_detection"]
        logs["signature"] = (logs["signature"] - spliced).clamp_min(LOG_FLOOR)
        logs["degradation"] = logs["degradation"] + logs["splicing"] + spliced - unspliced
        logs["ambient"] = logs["ambient"].clamp_min(LOG_FLOOR)
        logs["module_duration"] = logs["module_duration"] + logs["switch_gap"]
        logs["batch_detection"] = torch.nn.functional.logsigmoid(logs["batch_detection"])
        sites = {name: log.exp() for name, log in logs.items()}

        place, gaps = cells[0], sites["switch_gap"]
        module = self.tree.module_at(place, self.lineage)
        sites["cell_time"] = self.tree.switch_on(gaps)[module] + gaps[module] * (place - self.tree.depth[module])
        sites["cell_detection"] = cells[1].exp() * sites["batch_detection"][self.batch]
        sites["capture"] = sites["layer_detection"] * sites["gene_detection"]
        sites["lead"] = gaps.new_zeros(())
        sites.setdefault("batch_effect", torch.ones_like(sites["ambient"]))  # Only a projection has any.
        return Draw(sites, self.tree)
