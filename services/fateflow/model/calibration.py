"""Widening the posterior of time, which variational inference makes too narrow.

Independent normals give each coordinate its spread with all the others held still. In truth a gap between modules can
stretch while the genes' rates make up for it, most of all where expression hardly changes, and so where the cells' own
times are loose. The numbers were set on simulated data; benchmarks/accuracy.py checks them on other seeds.
"""

from dataclasses import replace

import torch

from fateflow.model.posterior import Posterior

GAP_SD_PER_CELL_SD = 2.8
# Of a log gap. The least stands for modules that are not laid as the true ones are, which no depth of counts mends.
LEAST_GAP_SD, MOST_GAP_SD = 0.04, 0.4


def widened(posterior: Posterior) -> Posterior:
    cell_sd = posterior.cell_scale[0]  # in gaps
    module = posterior.tree.module_at(posterior.cell_loc[0], posterior.lineage)
    typical = torch.zeros(posterior.tree.modules).scatter_reduce(0, module, cell_sd, "mean", include_self=False)
    slack = (GAP_SD_PER_CELL_SD * typical).hypot(torch.tensor(LEAST_GAP_SD)).clamp_max(MOST_GAP_SD)
    return replace(posterior, scale=posterior.scale | {"switch_gap": posterior.scale["switch_gap"].hypot(slack)})
