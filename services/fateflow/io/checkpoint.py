"""Checkpoints in a file."""

import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from fateflow.core.checkpoint import Checkpoint, State


@dataclass(frozen=True)
class CheckpointFile(Checkpoint):
    """The trainings of one job share its file, each in a section of its own."""

    path: Path
    prefix: str = ":"

    def section(self, name: str) -> Self:
        return replace(self, prefix=f"{name}:")

    def load(self) -> State:
        """Empty if there is none, or if a crash of the machine has damaged it."""
        stored = self._read()
        return {key.removeprefix(self.prefix): stored[key] for key in stored if key.startswith(self.prefix)}

    def save(self, state: Mapping[str, np.ndarray]) -> None:
        others = {key: array for key, array in self._read().items() if not key.startswith(self.prefix)}
        own = {self.prefix + name: array for name, array in state.items()}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with (partial := self.path.with_suffix(".partial")).open("wb") as file:
            np.savez(file, allow_pickle=False, **others, **own)
        partial.replace(self.path)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _read(self) -> State:
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), self.path.open("rb") as file:
            return dict(np.load(file, allow_pickle=False))
        return {}
