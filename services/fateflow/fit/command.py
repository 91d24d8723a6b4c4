"""`fateflow fit`, as a command and as a function. Both go through the service."""

import argparse
import json
from pathlib import Path
from typing import Any

from fateflow.io.containers import refuse_zarr
from fateflow.io.paths import PathLike
from fateflow.io.provenance import SUMMARY_FILE
from fateflow.rpc.command import add_checkpoints_option, add_server_option
from fateflow.settings.fit import FitSettings


def fit(
    counts: PathLike,
    out: PathLike,
    *,
    posterior: PathLike | None = None,
    server: str | None = None,
    checkpoints: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Fit the velocity model, write the results to `out`, and return what `summary.json` holds.

    Parameters
    ----------
    counts
        An h5ad with raw counts in the layers `spliced` and `unspliced`.
    out
        Folder for `velocity.h5ad`, `posterior.h5`, `summary.json` and the tables.
    posterior
        The `posterior.h5` of an earlier fit of these counts, to summarise without training again.
    server
        Address of a running `fateflow serve fit`. Unset, the call starts its own.
    checkpoints
        A folder that outlives this call, from which a stopped run goes on. Unset, it is `.checkpoints` in `out`.
    options
        Fields of `FitSettings`, such as `root="Ductal"`.
    """
    from fateflow.fit.service import SERVICE
    from fateflow.rpc.client import run_step

    inputs = {"counts": Path(counts)} | ({"posterior": Path(posterior)} if posterior else {})
    refuse_zarr(Path(counts))
    run_step(SERVICE, inputs, FitSettings.checked(options), Path(out), server, checkpoints)
    return json.loads((Path(out) / SUMMARY_FILE).read_text(encoding="utf-8"))


def register(commands: argparse._SubParsersAction) -> None:
    summary = "Fit RNA velocity and cell time, and test which way time runs."
    parser = commands.add_parser("fit", help=summary, description=summary)
    parser.add_argument("counts", metavar="COUNTS", help="An h5ad with raw layers 'spliced' and 'unspliced'.")
    parser.add_argument("--out", metavar="DIR", required=True, help="Folder for the results.")
    parser.add_argument(
        "--posterior",
        metavar="FILE",
        help="Summarise this saved posterior.h5, with its own settings, and do not train.",
    )
    add_server_option(parser, "fit")
    add_checkpoints_option(parser)
    FitSettings.add_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    settings = FitSettings.from_options(options)
    fit(
        options.counts,
        options.out,
        posterior=options.posterior,
        server=options.server,
        checkpoints=options.checkpoints,
        **settings.model_dump(),
    )
