"""The posterior, from the estimate that training ends at and the curvature there."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fateflow.model.cycle import cycle_speed
from fateflow.model.estimate import AMBIENT, EFFECT, Estimate
from fateflow.model.kernels import product
from fateflow.model.kinetics.tree import ModuleTree
from fateflow.model.placing import CellPosterior
from fateflow.model.posterior import Posterior
from fateflow.model.quadratic import GeneSystems, SharedSystem
from fateflow.settings.priors import Priors

# The sd of a log gap that curvature cannot see, for each unit of sd in its cells' places, and its limits.
# They were set on simulations, and benchmarks/accuracy.py checks them on other seeds.
SLACK_PER_CELL_SD, LEAST_SLACK, MOST_SLACK = 2.0, 0.04, 0.3
RATE_SLACK = 0.6  # A gene changes in several gaps, whose errors partly cancel.


def laplace_posterior(
    estimate: Estimate,
    genes: GeneSystems,
    shared: SharedSystem,
    sds: dict[str, Tensor],
    cells: CellPosterior,
    batch: np.ndarray,
    tree: ModuleTree,
) -> Posterior:
    """On the CPU. `sds` are those of the sites that are in neither system."""
    loc, by_batch = estimate.coordinates(tree), genes.batch_variance.sqrt().permute(3, 2, 1, 0)
    scale = {"batch_effect": by_batch[EFFECT], "detected_ambient": by_batch[AMBIENT]} | sds
    if "cycle_harmonics" in loc:
        loc["cycle_speed"] = cycle_speed(loc["cycle_harmonics"], sds["cycle_harmonics"], loc["degradation"].exp()).log()
    if len(estimate.batch_detection) == 1:
        loc["batch_effect"] = 0 * scale.pop("batch_effect")
    response = product(shared.gene_response, (shared.to_felt.T @ shared.factor).float())
    factors = {"shared": shared.factor, "gene": genes.factor, "response": response}
    # The posterior of a signature is close to a gamma, whose log has its mode at the log of its mean.
    variance = genes.variance + factors["response"].square().sum(2)
    loc["signature"] = loc["signature"] - variance.T[: tree.modules] / 2
    loc, scale, factors = (
        {name: values.float().contiguous().cpu() for name, values in part.items()} for part in (loc, scale, factors)
    )
    batches = torch.from_numpy(batch).long()
    return Posterior(
        loc,
        scale,
        cells.loc,
        cells.scale,
        batches,
        cells.lineage,
        cells.branches,
        cells.phase,
        cells.introns,
        ModuleTree(tree.parents, bystanders=tree.bystanders),
        factors,
    )


def with_slack(posterior: Posterior, priors: Priors) -> Posterior:
    """Allow for modules that are not laid as the true ones are, which stretches some parts of the time axis.

    That happens most where expression hardly changes, and so where the cells' own times are loose. A gene that changes
    in such a part has both its rates wrong by the same factor. Slower switches then also pass for slower splicing
    with fewer introns captured, in all genes at once, so the typical capture is no surer than its prior.
    """
    modules, (shared, gene, response) = (
        posterior.tree.modules,
        (posterior.factors[name] for name in ("shared", "gene", "response")),
    )
    module = posterior.tree.module_at(posterior.cell_loc[0], posterior.lineage)
    loose = torch.zeros(modules).scatter_reduce(0, module, posterior.cell_scale[0], "mean", include_self=False)
    slack = (SLACK_PER_CELL_SD * loose).hypot(torch.tensor(LEAST_SLACK)).clamp_max(MOST_SLACK)
    of_rates = torch.zeros(*gene.shape[:2], 1)
    of_rates[:, modules : modules + 2] = RATE_SLACK * slack[module[~posterior.tree.is_bystander[module]]].mean()
    of_introns = torch.zeros_like(of_rates)
    of_introns[:, [modules, modules + 2]] = priors.layer_detection_shape**-0.5
    factors = {
        "shared": torch.nn.functional.pad(shared, (0, 1)),
        "gene": torch.cat([gene, of_rates], dim=2),
        "response": torch.cat([response, of_introns], dim=2),
    }
    return replace(posterior, scale=posterior.scale | {"switch_gap": slack[posterior.tree.main]}, factors=factors)
