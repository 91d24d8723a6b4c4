"""What the shared layer needs to know about a service."""

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from fateflow.settings.base import ComputeSettings
from fateflow.v1.files_pb2 import File


@dataclass(frozen=True)
class Service:
    """Its request has a `settings` message and a `File` field for each input. Its response has an `event`.

    An input's role is the name of its field. The files of a repeated field have the roles `name.0`, `name.1`, ...
    """

    name: str  # Also its package in fateflow, where `job.run(job, settings)` does the work of the call `Run`.
    run: MethodDescriptor
    settings: type[ComputeSettings]
    required_inputs: tuple[str, ...]
    other_calls: tuple["Service", ...] = ()  # Of the same server. That of `Project` is `job.project(job, settings)`.

    @property
    def step(self) -> str:
        """The command that makes this call."""
        return self.name if self.run.name == "Run" else self.run.name.lower()

    @property
    def calls(self) -> dict[str, "Service"]:
        return {call.step: call for call in (self, *self.other_calls)}

    @property
    def request_type(self) -> Any:
        return message_factory.GetMessageClass(self.run.input_type)

    @property
    def response_type(self) -> Any:
        return message_factory.GetMessageClass(self.run.output_type)

    def request(self, inputs: dict[str, File], settings: ComputeSettings) -> Message:
        request = self.request_type(settings=settings.model_dump(mode="json", exclude_none=True))
        for role, file in inputs.items():
            name, _, position = role.partition(".")
            (getattr(request, name).add() if position else getattr(request, name)).CopyFrom(file)
        return request

    def settings_of(self, request: Any) -> ComputeSettings:
        return self.settings.checked(json_format.MessageToDict(request.settings, preserving_proto_field_name=True))

    @staticmethod
    def inputs_of(request: Message) -> dict[str, File]:
        inputs: dict[str, File] = {}
        for field, value in request.ListFields():
            if field.message_type is File.DESCRIPTOR:
                inputs |= {field.name: value} if isinstance(value, File) else numbered_roles(field.name, value)
        return inputs

    def job_function(self) -> Callable[..., None]:
        return getattr(importlib.import_module(f"fateflow.{self.name}.job"), self.run.name.lower())


def numbered_roles(name: str, files: Iterable[Any]) -> dict[str, Any]:
    return {f"{name}.{position}": file for position, file in enumerate(files)}


def service_named(name: str) -> Service:
    return importlib.import_module(f"fateflow.{name}.service").SERVICE
