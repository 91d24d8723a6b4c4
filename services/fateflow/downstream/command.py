"""`fateflow downstream`, as a command and as a function. Both go through the service."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from fateflow.errors import InputError
from fateflow.io.paths import PathLike
from fateflow.io.provenance import SUMMARY_FILE
from fateflow.rpc.command import add_server_option
from fateflow.settings.downstream import ANNOTATION_FILES, GENOME_FILES, REPEATED_FILES, DownstreamSettings
from fateflow.settings.spelling import flag

FIT_FILES = {"velocity": "velocity.h5ad", "posterior": "posterior.h5"}
FILES = ANNOTATION_FILES | GENOME_FILES


def downstream(fit: PathLike, out: PathLike, *, server: str | None = None, **options: Any) -> dict[str, Any]:
    """Analyse a saved fit, write the results to `out`, and return what `summary.json` holds.

    Parameters
    ----------
    fit
        The folder that `fateflow fit` wrote.
    out
        Folder for `analysis.h5ad`, `summary.json`, the tables and the figures.
    server
        Address of a running `fateflow serve downstream`. Unset, the call starts its own.
    options
        Files, such as `tfs="tfs.txt"` or `gene_sets=["a.gmt", "b.gmt"]`, and fields of `DownstreamSettings`.
    """
    from fateflow.downstream.service import SERVICE
    from fateflow.rpc.client import run_step
    from fateflow.rpc.service import numbered_roles

    inputs = _fit_files(Path(fit))
    for role in FILES:
        if given := options.pop(role, None):
            paths = [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]
            if len(paths) > 1 and role not in REPEATED_FILES:
                raise InputError(f"{flag(role)} takes one file, and was given {len(paths)}. Join them.")
            inputs |= numbered_roles(role, dict.fromkeys(paths)) if role in REPEATED_FILES else {role: paths[0]}
    run_step(SERVICE, inputs, DownstreamSettings.checked(options), Path(out), server)
    return json.loads((Path(out) / SUMMARY_FILE).read_text(encoding="utf-8"))


def _fit_files(fit: Path) -> dict[str, Path]:
    if missing := [name for name in FIT_FILES.values() if not (fit / name).is_file()]:
        raise InputError(f"{fit} is not the folder of a fit: it has no {missing[0]}. Give the --out of 'fateflow fit'.")
    return {role: fit / name for role, name in FIT_FILES.items()}


def register(commands: argparse._SubParsersAction) -> None:
    summary = "Analyse a fit: the flow of cells, their fates, the modules, promoter binding and conditions."
    parser = commands.add_parser("downstream", help=summary, description=summary)
    parser.add_argument("fit", metavar="FIT_DIR", help="The folder that 'fateflow fit' wrote.")
    parser.add_argument("--out", metavar="DIR", required=True, help="Folder for the results.")
    for role, text in FILES.items():
        more = " Repeat it for more." * (role in REPEATED_FILES)
        parser.add_argument(flag(role), metavar="FILE", action="append", help=text + more)
    add_server_option(parser, "downstream")
    DownstreamSettings.add_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    files = {role: getattr(options, role) for role in FILES}
    settings = DownstreamSettings.from_options(options)
    downstream(options.fit, options.out, server=options.server, **files, **settings.model_dump())
