"""A request that has passed its checks, and the id that it is known by."""

import hashlib
import json
from dataclasses import dataclass
from typing import Self

from google.protobuf.message import Message

from fateflow.errors import InputError
from fateflow.io.paths import distinct_names
from fateflow.io.provenance import code_version
from fateflow.rpc.service import Service
from fateflow.settings.base import ComputeSettings
from fateflow.v1.files_pb2 import File


@dataclass(frozen=True)
class Order:
    service: Service
    settings: ComputeSettings
    inputs: dict[str, File]

    @classmethod
    def checked(cls, service: Service, request: Message, most_threads: int | None) -> Self:
        settings, inputs = service.settings_of(request), service.inputs_of(request)
        for role in set(service.required_inputs) - set(inputs):
            raise InputError(f"The request names no '{role}' file.")
        if most_threads and settings.thread_count > most_threads:
            settings = settings.model_copy(update={"threads": most_threads})
        # Another caller may attach to this job, and must not learn where the first one keeps its files.
        paths = {role: _own_path(role, inputs) for role in inputs}
        names = distinct_names(paths.values())
        named = {role: File(name=names[paths[role]], sha256=file.sha256) for role, file in inputs.items()}
        return cls(service, settings, named)

    @property
    def digests(self) -> list[str]:
        return sorted({file.sha256 for file in self.inputs.values()})

    @property
    def job_id(self) -> str:
        """All that the job is told is part of it, so its messages and results suit every caller who has this id."""
        settings = self.settings.model_dump(mode="json") | {"threads": self.settings.thread_count}
        inputs = {role: (file.name, file.sha256) for role, file in self.inputs.items()}
        identity = json.dumps([code_version(), self.service.step, settings, inputs], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()


def _own_path(role: str, inputs: dict[str, File]) -> str:
    """A caller may leave a file unnamed, or give two files one name."""
    own = inputs[role]
    is_shared = any(file.name == own.name and file.sha256 != own.sha256 for file in inputs.values())
    return f"{role}/{own.name}" if own.name and is_shared else own.name or role
