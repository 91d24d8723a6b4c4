"""The two vectors in which the trainer and the posterior's covariance see the sites.

A coordinate is the logarithm of its site. A gene's vector holds its signature and then its `GENE_RATES`. The shared
vector holds the modules' timing, the centres of the genes' priors, and two warps. These are no sites of the model: they
shift the times and the log detection of all cells around a knot of the tree together.
"""

import math

import torch
from torch import Tensor

from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.sites import module_duration

GENE_RATES = ("splicing", "degradation", "intron_capture")
WARPS = ("time_warp", "detection_warp")
AS_THEY_ARE = (*WARPS, "cycle_harmonics", "cycling_shares")  # These have no logarithm taken.


class SharedVector:
    def __init__(self, tree: ModuleTree) -> None:
        main = len(tree.main)
        self.shapes: dict[str, tuple[int, ...]] = {
            "time_scale": (),
            "lead": (),
            "switch_gap": (main,),
            "gaps_on": (main,),
            "rise_and_fall": (2, main),
            "module_speed": (main,),
            "switch_speed": (),
            "typical_rates": (len(GENE_RATES),),
            "time_warp": (main,),
            "detection_warp": (tree.modules + 1,),
        }
        self.size = sum(map(math.prod, self.shapes.values()))

    def unpack(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of the last axis."""
        parts = vector.split([math.prod(shape) for shape in self.shapes.values()], dim=-1)
        return {
            name: part.view((*vector.shape[:-1], *shape))
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def sites(self, vector: Tensor, tree: ModuleTree) -> dict[str, Tensor]:
        sites = as_sites(self.unpack(vector))
        return sites | {"module_duration": module_duration(sites, tree)}


def unpack_genes(vectors: Tensor) -> dict[str, Tensor]:
    """From (genes, M + 3)."""
    modules = vectors.shape[1] - len(GENE_RATES)
    return {"signature": vectors.T[:modules]} | dict(zip(GENE_RATES, vectors.T[modules:], strict=True))


def as_sites(coordinates: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: values if name in AS_THEY_ARE else torch.exp(values) for name, values in coordinates.items()}
