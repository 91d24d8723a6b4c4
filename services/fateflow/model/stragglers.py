"""Further steps for the few genes that are far from their best.

A hormone's rates can be a thousandfold from where they start. What it gains is lost in the loss of all genes, so the
training would end with it half way.
"""

from dataclasses import replace

from torch import Tensor

from fateflow.model.census import Census
from fateflow.model.estimate import Estimate
from fateflow.model.newton import Newton

MOST_GENES, STEPS = 32, 2
LEAST_GAIN = 2.0  # nats, of the gene that has most to gain


def caught_up(estimate: Estimate, census: Census, newton: Newton, gain: Tensor) -> Estimate:
    """`gain` (genes,) is what each stood to gain in its last step."""
    gain, genes = gain.topk(min(MOST_GENES, len(gain)))
    if gain[0] < LEAST_GAIN:
        return estimate
    by_gene = "genes", "by_batch", "count_cv", "own_ratios"
    few = replace(estimate, **{name: getattr(estimate, name)[genes] for name in by_gene})
    census = census._replace(counts=census.counts[genes], swing=None if census.swing is None else census.swing[genes])
    newton = replace(newton, hierarchy=newton.hierarchy.of_genes(genes))
    for _ in range(STEPS):
        few = newton.step_of_genes(few, census)[0]
    return replace(
        estimate,
        genes=estimate.genes.index_copy(0, genes, few.genes),
        by_batch=estimate.by_batch.index_copy(0, genes, few.by_batch),
    )
