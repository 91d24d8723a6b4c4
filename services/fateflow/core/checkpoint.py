"""The state of a training as plain arrays, so that work that was killed can go on."""

from collections.abc import Mapping
from typing import Self

import numpy as np

State = dict[str, np.ndarray]


class Checkpoint:
    """This one keeps nothing. A job gives one that keeps a file."""

    def section(self, name: str) -> Self:
        """The part that belongs to one of several trainings."""
        return self

    def load(self) -> State:
        return {}

    def save(self, state: Mapping[str, np.ndarray]) -> None:
        pass

    def remove(self) -> None:
        pass
