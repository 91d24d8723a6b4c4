"""Which module follows which.

The published model is the chain 0, 1, 2, ... Here a module may be followed by several, and a cell sees only the modules
on its own path, so that sister fates grow out of their parent and not out of each other.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

NO_PARENT = -1


class ModuleTree:
    """`parents[m]` is an earlier module, or NO_PARENT. A lineage is the path to a module that nothing follows.

    `bystanders` are the roots of the trees that show no lag, which `bystanders.py` explains.
    """

    def __init__(
        self, parents: Sequence[int], device: torch.device | str = "cpu", bystanders: Sequence[int] = ()
    ) -> None:
        self.parents, self.modules, self.bystanders = list(parents), len(parents), list(bystanders)
        routes: list[list[int]] = []
        for module, parent in enumerate(parents):
            routes.append([module] if parent == NO_PARENT else [*routes[parent], module])
        last = [module for module in range(self.modules) if module not in parents]
        self.lineages = len(last)

        passed = torch.tensor([[module in route for module in range(self.modules)] for route in routes], device=device)
        self.paths = passed[last]  # (lineages, M)
        self.depth = passed.sum(1) - 1  # (M,) how many modules come before
        self.is_last = passed.sum(0) == 1  # (M,)
        self.is_root = self.depth == 0  # (M,)
        # Knot 0 is the start of the roots, and knot m + 1 the end of module m.
        self.first_knot = torch.tensor(self.parents, device=device) + 1  # (M,)
        self.first_lineage = self.paths.int().argmax(0)  # (M,) the first that passes through
        self.common_modules = passed.float() @ passed.float().T  # (M, M) on the ways to both
        self.root = passed.int().argmax(1)  # (M,)
        self.in_bystander = self.root == self.root.new_tensor(self.bystanders)[:, None]  # (bystanders, M)
        self.is_bystander = self.in_bystander.any(0)  # (M,)
        self.is_lone = self.is_root & self.is_last  # (M,) Such a module is a state at rest.
        main = [route[-1] for route in routes if route[0] not in self.bystanders]
        timed = sorted({module for at in main if len(routes[at]) > 1 for module in routes[at]})
        self.main = self.root.new_tensor(main)  # Only these modules have sites for their timing.
        self.timed = self.root.new_tensor(timed)  # Those of them whose timing the counts show.
        self.timed_knots = torch.cat([self.timed.new_zeros(1), self.timed + 1])
        self._before = passed & ~torch.eye(self.modules, dtype=torch.bool, device=device)
        longest = max(map(len, routes))
        self._steps = torch.tensor([routes[m] + [m] * (longest - len(routes[m])) for m in last], device=device)

    @classmethod
    def chain(cls, modules: int) -> "ModuleTree":
        return cls(range(NO_PARENT, modules - 1))

    def padded(self, of_main: Tensor, of_bystanders: Tensor | float) -> Tensor:
        """(..., M) from the values of the `main` modules."""
        if not self.bystanders:
            return of_main
        filled = of_main.new_zeros((*of_main.shape[:-1], self.modules)) + of_bystanders
        return filled.index_copy(-1, self.main, of_main)

    def switch_on(self, gaps: Tensor) -> Tensor:
        """(M,) when each module goes on, if its followers go on `gaps[m]` after module m. The first does so at 0."""
        return (self._before * gaps[..., None, :]).sum(-1)

    def module_at(self, place: Tensor, lineage: Tensor) -> Tensor:
        """The module that went on last, for cells that are `place` modules along their lineage."""
        return self._steps[lineage, place.long().clamp(0, self._steps.shape[1] - 1)]

    def usual_paths(self, module: Tensor) -> Tensor:
        """(n, M) how often a lineage through each `module` passes through each other one."""
        through = self.paths[:, module].float()
        return (through / through.sum(0)).T @ self.paths.float()

    def between_knots(self, values: Tensor, module: Tensor, progress: Tensor) -> Tensor:
        """(..., n) the (..., M + 1) `values` of the knots, at `progress` of the way through each `module`."""
        start = values[..., self.first_knot[module]]
        return start + progress * (values[..., module + 1] - start)
