"""What a service's work sees of the world: its inputs, a folder for results, and a way to report."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fateflow.io.paths import without_folders
from fateflow.io.provenance import file_digest, write_summary
from fateflow.rpc.store import Store
from fateflow.settings.base import Settings
from fateflow.v1.files_pb2 import File
from fateflow.v1.jobs_pb2 import JobEvent, Progress

logger = logging.getLogger(__name__)


class Input(NamedTuple):
    path: Path
    name: str  # What the user calls it.
    digest: str


@dataclass
class Job:
    inputs: dict[str, Input]
    folder: Path
    store: Store
    send: Callable[[JobEvent], None]
    checkpoint: Path  # A file that outlives the job, and that the same request finds again.
    warnings: list[str] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)  # Of the finished results, by name.

    def repeated_input(self, name: str) -> list[Input]:
        return [file for role, file in self.inputs.items() if role.startswith(f"{name}.")]

    def progress(self, stage: str, done: int, total: int) -> None:
        self.send(JobEvent(progress=Progress(stage=stage, done=done, total=total)))

    def warn(self, text: str) -> None:
        self.warnings.append(without_folders(text, {str(file.path): file.name for file in self.inputs.values()}))
        logger.warning(text)

    def summarise(self, step: str, settings: Settings, libraries: Iterable[str], results: Mapping[str, Any]) -> None:
        """Write `summary.json`, after all the other results, which it lists."""
        self.digests |= {path.name: file_digest(path) for path in self.folder.iterdir()}
        inputs = {file.name: file.digest for file in self.inputs.values()}
        write_summary(
            self.folder,
            step=step,
            settings=settings,
            inputs=inputs,
            libraries=libraries,
            warnings=self.warnings,
            results=results,
            digests=self.digests,
        )

    def publish(self) -> None:
        """Hand over every file now in the folder. They outlive a later failure of the job."""
        for path in sorted(self.folder.iterdir()):
            digest = self.digests[path.name] = self.digests.get(path.name) or file_digest(path)
            path.replace(self.store.path(digest))
            self.send(JobEvent(result=File(name=path.name, sha256=digest)))
