"""The gradient and the Fisher information of the counts, by every gene's vector and by what the genes share.

The cells of one place and batch are taken at their mean detection, so a gene's likelihood needs only their sum.
Each batch's effect and ambient RNA are eliminated here, and so the cost grows only linearly with the batches.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fateflow.core.counts import chunks
from fateflow.core.threads import map_in_threads
from fateflow.model.census import Census
from fateflow.model.coordinates import GENE_RATES
from fateflow.model.estimate import AMBIENT, EFFECT, Estimate
from fateflow.model.hierarchy import Hierarchy
from fateflow.model.kernels import product
from fateflow.model.kinetics.lags import without_dust
from fateflow.model.places import Past, Places, captured_memory
from fateflow.model.sites import Sites, dispersion_of, knot_times, switch_times

VALUES_AT_ONCE = {"cpu": 2**20, "cuda": 2**26}  # Of the Jacobian, which is made a run of genes at a time.
NUDGE = 1e-6  # Of a float64 coordinate, for a finite difference.


class Information(NamedTuple):
    """The columns are the gene's vector, the `timing`, and last the gradient."""

    genes: Tensor  # (genes, M + 3, columns)
    shared: Tensor  # (timing, timing + 1) summed over the genes
    # (genes, 2, batches, 2, M + 4) minus the change in the batch's two values for a unit change in each of the gene's,
    # and last their own Newton step.
    batch_response: Tensor
    batch_variance: Tensor  # (genes, 2, batches, 2) with the gene's vector held still


def timing(sites: Sites, places: Places) -> Tensor:
    """(..., 6 M + 2) all that the counts see of the shared vector."""
    switch_on, switch_off = switch_times(sites, places.tree)
    knots = sites["time_scale"][..., None] * knot_times(sites, places.tree)
    speeds = sites["rise_and_fall"].log().flatten(-2)
    return torch.cat([switch_on, switch_off - switch_on, speeds, knots, sites["detection_warp"]], dim=-1)


def runs_of_genes(census: Census, columns: int = 0) -> list[slice]:
    """So many genes at a time that `columns` of a Jacobian, and some arrays by batch, stay in the cache."""
    (genes, layers, batches, places), device = census.counts.shape, census.counts.device
    at_once = VALUES_AT_ONCE.get(device.type, VALUES_AT_ONCE["cuda"])
    return chunks(genes, max(1, at_once // (layers * places * (columns + 8 * batches))))


def odds_of(estimate: Estimate, expression: Tensor, census: Census, genes: slice) -> tuple[Tensor, Tensor]:
    """(..., genes, 2, batches, places) a cell's mean count over its dispersion, and the captured RNA behind it."""
    by_batch, theta = estimate.by_batch[..., genes, :, :, :].exp(), dispersion_of(estimate.count_cv[genes].exp())
    present = expression[..., None, :] + by_batch[..., AMBIENT, None]
    gain = by_batch[..., EFFECT] * estimate.batch_detection.exp() / theta[:, :, None]
    detection = census.detection if census.swing is None else census.detection * census.swing[genes]
    return (present * detection).mul_(gain[..., None]), present


def information(
    estimate: Estimate, census: Census, past: Past, places: Places, hierarchy: Hierarchy, threads: int
) -> Information:
    """The timing is most of the cost. It has columns only if the `past` has its slopes."""
    (edges, activity), modules, own = past, places.tree.modules, estimate.genes.shape[1]
    signature, with_timing = estimate.genes.T[:modules].exp(), activity.dim() == 4
    kept, offsets = _memory_and_slopes(estimate.genes[:, modules:], edges), hierarchy.batch_offsets(estimate)
    theta, likeness = dispersion_of(estimate.count_cv.exp()), estimate.batch_likeness.exp()[:, None]
    columns = own + with_timing * (6 * modules + 2) + 1

    def of_run(genes: slice) -> tuple[Tensor, ...]:
        jacobian = kept.new_empty((columns, genes.stop - genes.start, 2, len(places)))  # of the expression
        expression = _fill(jacobian, signature[:, genes], kept[:, genes], activity if with_timing else activity[None])
        odds, present = odds_of(estimate, expression, census, genes)
        expected = odds * census.cells * theta[genes, :, None, None]
        damping = odds.add_(1).reciprocal_()
        score, weight = (census.counts[genes] - expected).mul_(damping), expected.mul_(damping)  # by the log mean
        per_molecule = weight / present
        total_weight = (per_molecule / present).sum(2)
        torch.div((score / present).sum(2), total_weight, out=jacobian[-1])  # The residual, which gives the gradient.
        if with_timing:
            knots, (by_time, by_detection) = (
                places.knot_weights[:, None, None],
                jacobian[own + 4 * modules : -1].chunk(2),
            )
            torch.mul(-knots, jacobian[own : own + modules].sum(0), out=by_time)  # as if all modules started earlier
            torch.mul(knots, per_molecule.sum(2) / total_weight, out=by_detection)

        # The log mean changes by 1 with the batch's effect, and by its share with the ambient RNA.
        share = estimate.by_batch[genes, :, :, AMBIENT, None].exp() / present
        cross = torch.stack([per_molecule, per_molecule * share], dim=3).flatten(2, 3).flatten(0, 1)
        cross = (cross @ jacobian.flatten(1, 2).permute(1, 2, 0)).view(len(share), 2, -1, 2, columns)
        cross[..., -1] = torch.stack([score.sum(3), (score * share).sum(3)], dim=3) - likeness * offsets[genes]
        inverse = _batch_covariance(weight, share, likeness)
        response = inverse[..., ::2, None] * cross[..., :1, :] + inverse[..., 1::2, None] * cross[..., 1:, :]

        jacobian *= total_weight.sqrt_()
        by_gene, flat = jacobian.flatten(2).transpose(0, 1), jacobian[own:].flatten(1)
        left, right = cross.flatten(1, 3), response.flatten(1, 3)
        top = (by_gene[:, :own] @ by_gene.mT).baddbmm_(left[..., :own].mT, right, alpha=-1)
        bottom = product(flat[:-1], flat.T) - left[..., own:-1].flatten(0, 1).T @ right[..., own:].flatten(0, 1)
        return top, bottom[None], torch.cat([response[..., :own], response[..., -1:]], dim=-1), inverse[..., ::3]

    found = zip(*map_in_threads(of_run, runs_of_genes(census, columns), threads), strict=True)
    genes, shared, *by_batch = map(torch.cat, found)
    return Information(genes, shared.sum(0, dtype=torch.float64), *by_batch)


def _memory_and_slopes(log_rates: Tensor, edges: Tensor) -> Tensor:
    """(3, genes, 2, bins) the `captured_memory`, and its derivatives by log splicing and by log degradation."""
    nudges = log_rates.new_tensor([[0, 0, 0], [NUDGE, 0, 0], [0, NUDGE, 0]], dtype=torch.float64)
    splicing, degradation, capture = (log_rates + nudges[:, None]).exp().flatten(0, 1).T
    kept = captured_memory(splicing, degradation, capture, edges).unflatten(0, (3, -1))
    return without_dust(torch.cat([kept[:1], (kept[1:] - kept[0]) / NUDGE]))


def _fill(jacobian: Tensor, signature: Tensor, kept: Tensor, activity: Tensor) -> Tensor:
    """Write the columns of the genes' vectors, and of each of the activity's slopes. Returns the expression itself."""
    modules, rates = len(signature), len(GENE_RATES)
    weighted = (signature[:, :, None, None] * kept[0]).flatten(1, 2)
    parts = jacobian[:modules], *jacobian[modules + rates :].split(modules)
    for part, slopes in zip(parts, activity, strict=False):
        torch.bmm(weighted, slopes, out=part.flatten(1, 2))
    weighted = (signature.T[:, None, :, None] * kept[1:, :, :, None]).flatten(3).flatten(0, 2)
    jacobian[modules : modules + 2] = product(weighted, activity[0].flatten(0, 1)).view_as(jacobian[:2])
    expression, by_capture = jacobian[:modules].sum(0), jacobian[modules + 2]
    by_capture[:, 0], by_capture[:, 1] = expression[:, 0], 0
    return expression


def _batch_covariance(weight: Tensor, share: Tensor, likeness: Tensor) -> Tensor:
    """(genes, 2, batches, 4) the inverse of the 2 x 2 precision of a batch's effect and its ambient RNA."""
    mixed = weight * share
    first, both = weight.sum(3) + likeness[..., EFFECT], mixed.sum(3)
    second = (mixed * share).sum(3) + likeness[..., AMBIENT]
    return torch.stack([second, -both, -both, first], dim=3) / (first * second - both**2)[..., None]
