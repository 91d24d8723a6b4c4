"""The gradient and the Fisher information of the counts, by every gene's vector and by what the genes share.

The cells of one place and batch are taken at their mean detection, so a gene's likelihood needs only their sum.
Each batch's effect and ambient RNA are eliminated here, and so the cost grows only linearly with the batches.
"""

from collections.abc import Iterable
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
from fateflow.model.sites import Sites, dispersion_of, knot_times, speeds_of, switch_times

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
    """(..., 5 T + M + 2) all that the counts see of the shared vector, for T timed modules."""
    tree, (switch_on, switch_off) = places.tree, switch_times(sites, places.tree)
    switches = torch.stack([switch_on, switch_off - switch_on, *speeds_of(sites, tree).log().unbind(-2)], dim=-2)
    knots = sites["time_scale"][..., None] * knot_times(sites, tree)[..., tree.timed_knots]
    return torch.cat([switches[..., tree.timed].flatten(-2), knots, sites["detection_warp"]], dim=-1)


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
    timed, knots = places.tree.timed, places.knot_weights[:, None, None]
    activity, slopes = (activity[0], activity[1:, timed]) if with_timing else (activity, ())
    columns = own + with_timing * (5 * len(timed) + modules + 2) + 1

    def of_run(genes: slice) -> tuple[Tensor, ...]:
        jacobian = kept.new_empty((columns, genes.stop - genes.start, 2, len(places)))  # of the expression
        expression = _fill(jacobian, signature[:, genes], kept[:, genes], activity, slopes, timed)
        for filled in (expression, jacobian[: own + len(slopes) * len(timed)]):
            places.with_own_ratios(filled, estimate.own_ratios[genes])
        odds, present = odds_of(estimate, expression, census, genes)
        expected = odds * census.cells * theta[genes, :, None, None]
        damping = odds.add_(1).reciprocal_()
        score, weight = (census.counts[genes] - expected).mul_(damping), expected.mul_(damping)  # by the log mean
        per_molecule = weight / present
        total_weight = (per_molecule / present).sum(2)
        torch.div((score / present).sum(2), total_weight, out=jacobian[-1])  # The residual, which gives the gradient.
        if with_timing:
            by_time, by_detection = jacobian[own + 4 * len(timed) : -1].split([len(timed) + 1, modules + 1])
            earlier = jacobian[own : own + len(timed)].sum(0)  # as if all modules started earlier
            torch.mul(-knots[places.tree.timed_knots], earlier, out=by_time)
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


def _fill(
    jacobian: Tensor, signature: Tensor, kept: Tensor, activity: Tensor, slopes: Iterable[Tensor], timed: Tensor
) -> Tensor:
    """Write the columns of the genes' vectors, and of the `timed` modules' slopes. Returns the expression itself."""
    modules, rates = len(signature), len(GENE_RATES)
    weighted = (signature[:, :, None, None] * kept[0]).flatten(1, 2)
    torch.bmm(weighted, activity, out=jacobian[:modules].flatten(1, 2))
    for at, slope in enumerate(slopes):
        part = jacobian.narrow(0, modules + rates + at * len(timed), len(timed))
        torch.bmm(weighted if len(timed) == modules else weighted[timed], slope, out=part.flatten(1, 2))
    weighted = (signature.T[:, None, :, None] * kept[1:, :, :, None]).flatten(3).flatten(0, 2)
    jacobian[modules : modules + 2] = product(weighted, activity.flatten(0, 1)).view_as(jacobian[:2])
    expression, by_capture = jacobian[:modules].sum(0), jacobian[modules + 2]
    by_capture[:, 0], by_capture[:, 1] = expression[:, 0], 0
    return expression


def _batch_covariance(weight: Tensor, share: Tensor, likeness: Tensor) -> Tensor:
    """(genes, 2, batches, 4) the inverse of the 2 x 2 precision of a batch's effect and its ambient RNA."""
    mixed = weight * share
    first, both = weight.sum(3) + likeness[..., EFFECT], mixed.sum(3)
    second = (mixed * share).sum(3) + likeness[..., AMBIENT]
    return torch.stack([second, -both, -both, first], dim=3) / (first * second - both**2)[..., None]
