"""cell2location (Kleshchevnikov et al. 2022, doi:10.1038/s41587-021-01139-4), with modules in place of cell types.

    counts[i, g] ~ NB(detection[i] (sensitivity[g] sum_m abundance[i, m] signature[m, g] + background[slide, g]), theta)

The priors are the package's own Pyro model, run without its last line. Sites keep the package's names.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.infer.autoguide.initialization import InitMessenger, init_to_mean
from scipy import sparse
from torch import Tensor

from fateflow.tissue.likelihood import SlideCounts
from fateflow.tissue.priors import Cell2location

ABUNDANCE = "w_sf"
LEAST_COUNT_VARIANCE = 1e-6  # Keeps theta below 10^6, where the negative binomial is a Poisson to rounding.


@dataclass(frozen=True)
class Tissue:
    counts: sparse.csr_matrix  # (spots, genes) one slide after another, with no empty spot
    slide: np.ndarray  # (spots,) index of each spot's slide
    signatures: np.ndarray  # (M, genes)
    cells_per_spot: float
    detection_shape: float

    def priors(self, spots: int) -> pyro.nn.PyroModule:
        per_cell = self.counts.sum(dtype=np.int64) / len(self.slide) / self.cells_per_spot
        return Cell2location(
            n_obs=spots,
            n_vars=self.signatures.shape[1],
            n_factors=len(self.signatures),
            n_batch=int(self.slide.max()) + 1,
            cell_state_mat=self.signatures.T.astype(np.float32),
            detection_mean=float(per_cell / self.signatures.sum(1).mean()),
            detection_alpha=float(self.detection_shape),
            N_cells_per_location=float(self.cells_per_spot),
        )


class BlockModel:
    """The model of some of the tissue's `spots`, given as sorted indices."""

    def __init__(self, tissue: Tissue, spots: np.ndarray, device: torch.device) -> None:
        slide = tissue.slide[spots]
        self.priors: Any = tissue.priors(len(spots)).to(device)
        self.priors.training_wo_observed = True
        self.arguments = None, torch.arange(len(spots), device=device), torch.as_tensor(slide[:, None], device=device)
        self.slides = [
            (index, slice(*np.searchsorted(slide, [index, index + 1])), SlideCounts(tissue.counts[own], device))
            for index in np.unique(slide).tolist()
            for own in [spots[slide == index]]
        ]

    def prior_means(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The sites that all spots share, and those that each spot has of its own."""
        trace: Any = poutine.trace(InitMessenger(init_to_mean)(self.priors)).get_trace(*self.arguments)
        plate = self.priors.list_obs_plate_vars()
        sites = {name: site["value"] for name, site in trace.iter_stochastic_nodes() if name != plate["name"]}
        own = {name: sites.pop(name) for name in plate["sites"]}
        return sites, own

    def log_joint(self, sites: Mapping[str, Tensor]) -> Tensor:
        with pyro.validation_enabled(False):
            trace: Any = poutine.trace(poutine.condition(self.priors, dict(sites))).get_trace(*self.arguments)
            total = torch.stack([trace.nodes[name]["fn"].log_prob(sites[name]).sum() for name in sites]).double().sum()
        detection, seen = sites["detection_y_s"], self.priors.cell_state * sites["m_g"]
        loadings = torch.cat([detection * sites[ABUNDANCE], detection], dim=1)
        theta = 1 / (sites["alpha_g_inverse"] ** 2 + LEAST_COUNT_VARIANCE)
        for index, spots, counts in self.slides:
            profiles = torch.cat([seen, sites["s_g_gene_add"][index, None]])
            total = total + counts.log_probability(loadings[spots], profiles, theta[index])
        return total
