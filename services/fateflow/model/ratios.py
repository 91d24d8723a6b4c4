"""A step of Fisher scoring on the bystanders' own ratios of the layers."""

from dataclasses import replace

import torch
from torch import Tensor

from fateflow.model.bystanders import RATIO_SHAPE
from fateflow.model.census import Census
from fateflow.model.curvature import odds_of, runs_of_genes
from fateflow.model.estimate import Estimate
from fateflow.model.places import Places
from fateflow.model.sites import dispersion_of

MOST_STEP = 1.0  # of a logarithm


def with_better_ratios(
    estimate: Estimate, census: Census, expression: Tensor, places: Places
) -> tuple[Estimate, Tensor]:
    """Also the `expression` with them."""
    if not places.tree.bystanders:
        return estimate, expression
    theta = dispersion_of(estimate.count_cv.exp())[:, 0, None, None]
    members = places.tree.in_bystander[:, places.module].T.float()

    def sums(genes: slice) -> Tensor:
        odds, present = (part[:, 0] for part in odds_of(estimate, expression[genes], census, genes))
        expected, not_ambient = odds * census.cells * theta[genes], expression[genes, 0, None] / present
        terms = torch.stack([census.counts[genes, 0] - expected, expected * not_ambient])
        return (terms * (not_ambient / (1 + odds))).sum(2) @ members

    score, information = torch.cat([sums(genes) for genes in runs_of_genes(census)], dim=1)
    step = (score - RATIO_SHAPE * estimate.own_ratios) / (information + RATIO_SHAPE)
    ratios = estimate.own_ratios + step.clamp(-MOST_STEP, MOST_STEP)
    return replace(estimate, own_ratios=ratios), places.with_own_ratios(expression.clone(), ratios)
