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
from fateflow.model.kinetics.lags import lag_edges, past_activity, without_dust
from fateflow.model.places import Places, captured_memory
from fateflow.model.sites import Sites, dispersion_of, kinetics_of, knot_times, switch_times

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


def runs_of_genes(estimate: Estimate, values_per_gene: int) -> list[slice]:
    at_once = VALUES_AT_ONCE.get(estimate.genes.device.type, VALUES_AT_ONCE["cuda"])
    return chunks(len(estimate.genes), max(1, at_once // values_per_gene))


def odds_of(estimate: Estimate, expression: Tensor, detection: Tensor, genes: slice) -> tuple[Tensor, Tensor]:
    """(genes, 2, batches, places) a cell's mean count over its dispersion, and the captured RNA that is behind it."""
    by_batch, theta = estimate.by_batch[genes].exp(), dispersion_of(estimate.count_cv[genes].exp())
    present = expression[:, :, None] + by_batch[..., AMBIENT, None]
    gain = by_batch[..., EFFECT] * estimate.batch_detection.exp() / theta[:, :, None]
    return (present * detection).mul_(gain[..., None]), present


def information(estimate: Estimate, census: Census, places: Places, hierarchy: Hierarchy, threads: int) -> Information:
    sites, modules = estimate.sites(places.tree), places.tree.modules
    hours, own = places.hours(sites), modules + len(GENE_RATES)
    edges = lag_edges(hours)
    activity = past_activity(kinetics_of(sites, places.tree), hours, places.paths, edges, slopes=True)
    rates = estimate.genes[:, modules:].double()
    nudged = (rates + NUDGE * torch.eye(3, device=rates.device)[[2, 0, 1], None] * rates.new_tensor([1, 1, 0])).exp()
    kept = captured_memory(*nudged.flatten(0, 1).T, edges).unflatten(0, (3, -1))
    kept = without_dust(torch.cat([kept[:1], (kept[1:] - kept[0]) / NUDGE]))  # and by splicing and by degradation
    likeness, offsets = estimate.batch_likeness.exp()[:, None], hierarchy.batch_offsets(estimate)
    columns = own + 6 * modules + 3

    def of_run(genes: slice) -> tuple[Tensor, ...]:
        signature, count = sites["signature"][:, genes], genes.stop - genes.start
        jacobian = kept.new_empty((columns, count, 2, len(places)))  # of the expression
        by_signature, by_rates, by_timing, by_knots, by_detection, residual = jacobian.split(
            [modules, len(GENE_RATES), 4 * modules, modules + 1, modules + 1, 1]
        )
        weighted = (signature[:, :, None, None] * kept[0, genes]).flatten(1, 2)
        for part, slopes in zip((by_signature, *by_timing.split(modules)), activity, strict=True):
            torch.bmm(weighted, slopes, out=part.flatten(1, 2))
        weighted = signature.T[:, None, :, None] * kept[1:, genes, :, None]
        torch.mm(weighted.flatten(3).flatten(0, 2), activity[0].flatten(0, 1), out=by_rates[:2].flatten(0, 2))
        expression = by_signature.sum(0)
        by_rates[2, :, 0], by_rates[2, :, 1] = expression[:, 0], 0

        odds, present = odds_of(estimate, expression, census.detection, genes)
        expected = odds * census.cells * dispersion_of(estimate.count_cv[genes].exp())[:, :, None, None]
        damping = odds.add_(1).reciprocal_()
        score, weight = (census.counts[genes] - expected).mul_(damping), expected.mul_(damping)  # by the log mean
        per_molecule = weight / present
        total_weight = (per_molecule / present).sum(2)
        torch.mul(-places.knot_weights[:, None, None], by_timing[:modules].sum(0), out=by_knots)
        torch.mul(places.knot_weights[:, None, None], per_molecule.sum(2) / total_weight, out=by_detection)
        torch.div((score / present).sum(2), total_weight, out=residual[0])

        # The log mean changes by 1 with the batch's effect, and by its share with the ambient RNA.
        share = estimate.by_batch[genes, :, :, AMBIENT, None].exp() / present
        cross = torch.stack([per_molecule, per_molecule * share], dim=3).flatten(2, 3).flatten(0, 1)
        cross = (cross @ jacobian.flatten(1, 2).permute(1, 2, 0)).view(count, 2, -1, 2, columns)
        cross[..., -1] = torch.stack([score.sum(3), (score * share).sum(3)], dim=3) - likeness * offsets[genes]
        mixed = weight * share
        first, both = weight.sum(3) + likeness[..., EFFECT], mixed.sum(3)
        second = (mixed * share).sum(3) + likeness[..., AMBIENT]
        inverse = torch.stack([second, -both, -both, first], dim=3) / (first * second - both**2)[..., None]
        response = inverse[..., ::2, None] * cross[..., :1, :] + inverse[..., 1::2, None] * cross[..., 1:, :]

        jacobian *= total_weight.sqrt_()
        by_gene, flat = jacobian.flatten(2).transpose(0, 1), jacobian[own:].flatten(1)
        left, right = cross.flatten(1, 3), response.flatten(1, 3)
        top = (by_gene[:, :own] @ by_gene.mT).baddbmm_(left[..., :own].mT, right, alpha=-1)
        bottom = (flat[:-1] @ flat.T).addmm_(
            left[..., own:-1].flatten(0, 1).T, right[..., own:].flatten(0, 1), alpha=-1
        )
        return top, bottom[None], torch.cat([response[..., :own], response[..., -1:]], dim=-1), inverse[..., ::3]

    runs = runs_of_genes(estimate, 2 * len(places) * (columns + 8 * hierarchy.batches))
    genes, shared, *by_batch = map(torch.cat, zip(*map_in_threads(of_run, runs, threads), strict=True))
    return Information(genes, shared.sum(0, dtype=torch.float64), *by_batch)
