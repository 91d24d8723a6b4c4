"""What long work tells its caller. A service's job is one such listener, and a notebook's progress bar another."""

from dataclasses import dataclass, field
from typing import Protocol


class Listener(Protocol):
    def progress(self, stage: str, done: int, total: int) -> None: ...

    def warn(self, text: str) -> None: ...


@dataclass
class Quiet:
    """Shows nothing, and keeps the warnings."""

    warnings: list[str] = field(default_factory=list)

    def progress(self, stage: str, done: int, total: int) -> None:
        pass

    def warn(self, text: str) -> None:
        self.warnings.append(text)
