"""Settings are pydantic models: a name, default, range and help text are written once, and the CLI is derived."""

import argparse
import os
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

from fateflow.errors import InputError
from fateflow.settings.spelling import flag, option

MIN_SHARED_COUNTS = 20  # The gene filter of Aivazidis et al. 2025.


def available_cores() -> int:
    """The cores that this process may use, which on a cluster node are fewer than it has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseModel):
    """The options of one command."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _one_or_many(cls, value: object, info: ValidationInfo) -> object:
        takes_many = typing.get_origin(cls.model_fields[str(info.field_name)].annotation) is tuple
        return (str(value),) if takes_many and isinstance(value, str | int) else value

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Build the settings, or raise an InputError that names the first wrong option."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ")
            if not problem["loc"]:
                raise InputError(reason) from None
            raise InputError(f"{option(str(problem['loc'][0]))} {problem['input']!r}: {reason}") from None

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        for name, field in cls.model_fields.items():
            parser.add_argument(flag(name), default=argparse.SUPPRESS, **_option_arguments(field))

    @classmethod
    def from_options(cls, options: argparse.Namespace) -> Self:
        return cls.checked({name: value for name, value in vars(options).items() if name in cls.model_fields})


class ComputeSettings(Settings):
    """What every computing command takes."""

    seed: int = Field(0, ge=0, lt=2**31, description="Seed of all random numbers.")
    threads: int | None = Field(None, ge=1, le=1024, description="Threads to use. Unset: every available core.")

    @property
    def thread_count(self) -> int:
        return self.threads or available_cores()


def _option_arguments(field: FieldInfo) -> dict[str, Any]:
    kind: Any = field.annotation
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        kind = typing.get_args(kind)[0]
    shows_default = not field.is_required() and kind is not bool and field.default not in (None, (), [], {})
    text = f"{field.description} Default: {field.default}." if shows_default else str(field.description)
    arguments: dict[str, Any] = {"help": text.replace("%", "%%"), "required": field.is_required()}
    if kind is bool:
        arguments["action"] = "store_true"
    elif typing.get_origin(kind) is Literal:
        arguments["choices"] = typing.get_args(kind)
    elif typing.get_origin(kind) in (list, tuple, dict):
        arguments["action"] = "append"
    return arguments
