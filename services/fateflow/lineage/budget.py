"""How many modules a fit gets, and how they are shared among the stretches."""

from typing import NamedTuple

import numpy as np

MOST_MODULES = 30  # Extra stretches get one each even beyond this.


class Budget(NamedTuple):
    """The arrays have an entry for each stretch."""

    needs: np.ndarray  # In modules.
    is_extra: np.ndarray  # It is at rest, or has no direction beside one that has. The others are served first.
    is_resting: np.ndarray

    @property
    def served_first(self) -> int:
        """The modules that give the extra stretches one each, and the others what they need."""
        return int(np.where(self.is_extra, 1, self.needs.round()).sum())

    @property
    def on_a_chain(self) -> int:
        return min(int(self.needs.round().sum()), MOST_MODULES)

    @property
    def on_a_tree(self) -> int:
        within_limit = min(int(self.needs.round().sum()), MOST_MODULES + int(self.is_resting.sum()))
        return max(within_limit, min(self.served_first, MOST_MODULES + int(self.is_extra.sum())), len(self.needs))

    def shared(self, modules: int) -> np.ndarray:
        """One for each stretch, and each further one for the stretch whose modules are the most stretched."""
        counts = np.ones(len(self.needs), int)
        for given in range(len(counts), modules):
            waits = self.is_extra if given < self.served_first else self.is_resting
            counts[(self.needs * ~waits / (counts + 0.5)).argmax()] += 1
        return counts
