"""Groups of cells that show no lag, beside a lineage.

With the lineage's kinetics, they would bend the genes' rates to fit their own ratio of the layers and their own shape.
So each has a ratio for each gene, and its RNA follows transcription almost at once, whatever the rates are.
"""

from torch import Tensor

from fateflow.model.kinetics.tree import ModuleTree

PACE = 100.0
GAP_TIMES_SPEED = 2.0  # Of their switches, which are gentle, and are not fitted: with no lag, counts hold no time.
RATIO_SHAPE = 0.16  # The precision of the prior on a log ratio. Those of real genes have an sd of up to 2.5.


def with_own_ratios(captured: Tensor, ratios: Tensor | None, tree: ModuleTree, module: Tensor) -> Tensor:
    """Overwrites the unspliced layer of the (..., genes, 2, n) values, where their `module` (n,) is a bystander's.

    `ratios` is (bystanders, genes).
    """
    if ratios is not None and len(ratios):
        own = ratios.T @ tree.in_bystander[:, module].to(ratios.dtype)
        captured[..., 0, :].mul_(~tree.is_bystander[module]).addcmul_(captured[..., 1, :], own)
    return captured
