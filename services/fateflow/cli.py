"""The `fateflow` command. Each step registers its own subcommands, and imports its numerics only when it runs."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from fateflow.core.startup import collect_garbage_rarely, writable_caches
from fateflow.counting import command as counting
from fateflow.downstream import command as downstream
from fateflow.errors import CancelledError, FateflowError, InputError, OutOfMemoryError, StorageError
from fateflow.fit import command as fit
from fateflow.io.provenance import code_version
from fateflow.prepare import command as prepare
from fateflow.report import command as report
from fateflow.rpc import command as serve
from fateflow.simulate import command as simulate
from fateflow.spatial import command as spatial
from fateflow.uncertainty import command as uncertainty


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fateflow", description="From single-cell reads to Bayesian RNA velocity.")
    parser.add_argument("--version", action="version", version=code_version())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for step in (prepare, fit, downstream, uncertainty, spatial, report, simulate, serve, counting):
        step.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    collect_garbage_rarely()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fateflow").setLevel(logging.INFO)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its own lines repeat our errors, and are not JSON.
    # A scheduler stops a task with SIGTERM. Unwinding ends its child processes and removes unfinished files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        options = build_parser().parse_args(arguments)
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
