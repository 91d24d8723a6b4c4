"""`fateflow uncertainty`, as a command and as a function. Both go through the service."""

import argparse
import json
from pathlib import Path
from typing import Any

from fateflow.errors import InputError
from fateflow.io.containers import refuse_zarr
from fateflow.io.paths import PathLike
from fateflow.io.provenance import SUMMARY_FILE
from fateflow.rpc.command import add_server_option
from fateflow.settings.uncertainty import UncertaintySettings


def uncertainty(
    expression: PathLike,
    out: PathLike,
    *,
    velocity: PathLike | None = None,
    string_links: PathLike | None = None,
    string_info: PathLike | None = None,
    server: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Measure transcriptional uncertainty, write the results to `out`, and return what `summary.json` holds.

    Parameters
    ----------
    expression
        A table of cells and genes (text or Excel), or an h5ad or h5mu.
    out
        Folder for `cells.csv`, `summary.json`, the other tables and the figures.
    velocity
        The folder of a fit of the same cells. It gives the clusters, the root and the velocities.
    string_links, string_info
        STRING's `protein.links` and `protein.info` files of the species.
    server
        Address of a running `fateflow serve uncertainty`. Unset, the call starts its own.
    options
        Fields of `UncertaintySettings`. `data_type` is required.
    """
    from fateflow.rpc.client import run_step
    from fateflow.uncertainty.service import SERVICE

    settings, folder = UncertaintySettings.checked(options), Path(out)
    refuse_zarr(Path(expression))
    given = {"expression": expression, "string_links": string_links, "string_info": string_info}
    inputs = {role: Path(path) for role, path in given.items() if path is not None}
    if velocity is not None:
        inputs["velocity"] = Path(velocity) / "velocity.h5ad"
        if not inputs["velocity"].is_file():
            raise InputError(f"--velocity: {velocity} holds no velocity.h5ad. Give the --out folder of 'fateflow fit'.")
    run_step(SERVICE, inputs, settings, folder, server)
    return json.loads((folder / SUMMARY_FILE).read_text(encoding="utf-8"))


def register(commands: argparse._SubParsersAction) -> None:
    summary = "Measure transcriptional uncertainty along a lineage, and draw its landscape."
    parser = commands.add_parser("uncertainty", help=summary, description=summary)
    parser.add_argument("expression", metavar="TABLE_OR_H5AD", help="Cells and genes: text, Excel or h5ad.")
    parser.add_argument("--out", metavar="DIR", required=True, help="Folder for the results.")
    parser.add_argument("--velocity", metavar="FIT_DIR", help="A fit of these cells, for the root and the lag.")
    parser.add_argument("--string-links", metavar="FILE", help="STRING's protein.links file, for the network.")
    parser.add_argument("--string-info", metavar="FILE", help="STRING's protein.info file of the same species.")
    add_server_option(parser, "uncertainty")
    UncertaintySettings.add_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    files = {name: getattr(options, name) for name in ("velocity", "string_links", "string_info", "server")}
    uncertainty(options.expression, options.out, **files, **UncertaintySettings.from_options(options).model_dump())
