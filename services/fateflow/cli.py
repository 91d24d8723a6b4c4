"""The `fateflow` command. Each step registers its own subcommands, and imports its numerics only when it runs."""

import argparse
import importlib.util
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from fateflow.core.startup import collect_garbage_rarely, writable_caches
from fateflow.errors import CancelledError, FateflowError, InputError, OutOfMemoryError, StorageError

STEPS = ("prepare", "fit", "downstream", "uncertainty", "spatial", "report", "simulate")
SECOND_COMMANDS = {"project": "fit", "place": "fit"}  # And the package that registers each.
PACKAGES = (*STEPS, "rpc", "counting")  # Each has a module `command`.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from fateflow.io.provenance import code_version

        print(code_version())
        parser.exit()


def build_parser(packages: Sequence[str] = PACKAGES) -> argparse.ArgumentParser:
    parser = _Parser(prog="fateflow", description="From single-cell reads to Bayesian RNA velocity.")
    parser.add_argument("--version", action=_Version, nargs=0, help="Print the release and a digest of its source.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for package in packages:
        if importlib.util.find_spec(f"fateflow.{package}"):  # An image holds only its own steps.
            importlib.import_module(f"fateflow.{package}.command").register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    collect_garbage_rarely()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fateflow").setLevel(logging.INFO)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its own lines repeat our errors, and are not JSON.
    # A scheduler stops a task with SIGTERM. Unwinding ends its child processes and removes unfinished files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        words = sys.argv[1:] if arguments is None else list(arguments)
        # A command that is named after its package needs no other.
        own = [package for word in words[:1] if (package := SECOND_COMMANDS.get(word, word)) in STEPS]
        options = build_parser(own or PACKAGES).parse_args(words)
        with writable_caches():
            options.run(options)
    except FateflowError as error:
        return _report(error)
    except KeyboardInterrupt:
        return _report(CancelledError("Interrupted."))
    except MemoryError:
        return _report(OutOfMemoryError("Out of memory. Give this step more."))
    except OSError as error:
        return _report(StorageError(str(error)))
    return 0


def _report(error: FateflowError) -> int:
    print(f"fateflow: error: {error}", file=sys.stderr)
    return error.exit_code
