"""The mean detection of the cells at each place and in each batch, as the trainer sees it."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from fateflow.core.threads import map_in_threads
from fateflow.model.census import Census
from fateflow.model.curvature import odds_of, runs_of_genes
from fateflow.model.estimate import EFFECT, Estimate
from fateflow.model.hierarchy import Hierarchy
from fateflow.model.introns import best_introns
from fateflow.model.sites import dispersion_of


def with_best_detection(
    estimate: Estimate, census: Census, expression: Tensor, hierarchy: Hierarchy, threads: int
) -> tuple[Estimate, Census]:
    """Each place's mean detection at its best, and each batch's at the mean of its cells."""
    theta, shape = dispersion_of(estimate.count_cv.exp())[:, :, None, None], hierarchy.priors.cell_detection_shape

    def sums(genes: slice) -> Tensor:
        odds = odds_of(estimate, expression[genes], census, genes)[0]
        total = odds + 1
        return torch.stack([(census.counts[genes] / total).sum(0), (odds * theta[genes] / total).sum(0)])

    seen, expected = torch.stack(map_in_threads(sums, runs_of_genes(census), threads)).sum(0)
    expected /= census.detection  # (2, batches, places) for a cell at its batch's detection
    seen /= census.cells
    # Half of a cell's variance is taken to be its state's, which more cells do not average out.
    own = best_introns(seen, expected, estimate.intron_shape.exp() * 2 / (census.cells + 1))
    detection = (seen.sum(0) + shape) / (own * expected[0] + expected[1] + shape)

    # A batch may also catch more introns of all genes than the others do.
    surplus = (((seen * census.cells).sum(2) + 1) / ((expected * detection * census.cells).sum(2) + 1)).log()
    introns = surplus[0] - surplus[1]
    introns -= (introns + estimate.batch_centre[0, :, EFFECT]).mean()
    by_batch, batch_centre = estimate.by_batch.clone(), estimate.batch_centre.clone()
    by_batch[:, 0, :, EFFECT] += introns
    batch_centre[0, :, EFFECT] += introns

    # More detection of fewer molecules gives the same counts. The deepest batch is given the mean of its prior.
    mean = census.batch_means(detection)
    batch = estimate.batch_detection + mean[:, 0].log()
    excess, genes = batch.max() - math.log(hierarchy.usual_detection), estimate.genes.clone()
    genes[:, : hierarchy.modules] += excess
    estimate = replace(estimate, by_batch=by_batch, batch_centre=batch_centre, genes=genes)
    detection = torch.stack([detection * own / census.batch_means(own), detection]) / mean
    return replace(estimate, batch_detection=batch - excess), census._replace(detection=detection)
