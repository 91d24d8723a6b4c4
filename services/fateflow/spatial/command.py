"""`fateflow spatial`, as a command and as a function. Both go through the service."""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fateflow.errors import InputError
from fateflow.io.outputs import step_output
from fateflow.io.paths import PathLike
from fateflow.io.provenance import SUMMARY_FILE, file_digest, write_summary
from fateflow.rpc.command import add_checkpoints_option, add_server_option
from fateflow.settings.base import Settings
from fateflow.settings.spatial import SpatialSettings


def spatial(
    fit: PathLike,
    slides: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    server: str | None = None,
    checkpoints: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Map the modules of a fit onto slides, write the results to `out`, and return what `summary.json` holds.

    Parameters
    ----------
    fit
        The folder that `fateflow fit` wrote.
    slides
        One or more Space Ranger folders, or h5ad files with coordinates.
    out
        Folder for `abundance.csv`, `spatial.h5ad`, `summary.json`, the other tables and the figures.
    server
        Address of a running `fateflow serve spatial`. Unset, the call starts its own.
    checkpoints
        A folder that outlives this call, from which a stopped run goes on. Unset, it is `.checkpoints` in `out`.
    options
        Fields of `SpatialSettings`, such as `cells_per_spot=8`.
    """
    from fateflow.io.slide_files import default_names, slide_files
    from fateflow.rpc.client import run_step
    from fateflow.rpc.service import numbered_roles
    from fateflow.spatial.service import SERVICE

    paths = [Path(slide) for slide in ([slides] if isinstance(slides, str | os.PathLike) else slides)]
    inputs = {"signatures": _signatures_of(Path(fit))}
    inputs |= numbered_roles("slide_files", [file for path in paths for file in slide_files(path)])
    settings = SpatialSettings.checked(options | {"name": options.get("name") or default_names(paths)})
    run_step(SERVICE, inputs, settings, Path(out), server, checkpoints)
    return json.loads((Path(out) / SUMMARY_FILE).read_text(encoding="utf-8"))


def _signatures_of(fit: Path) -> Path:
    from fateflow.io.signatures import SIGNATURES_FILE

    if not (fit / SIGNATURES_FILE).is_file():
        raise InputError(f"{fit} has no {SIGNATURES_FILE}. Give the --out of 'fateflow fit' first, then the slides.")
    return fit / SIGNATURES_FILE


def register(commands: argparse._SubParsersAction) -> None:
    summary = "Map the modules of a fit onto Visium slides."
    parser = commands.add_parser("spatial", help=summary, description=summary)
    parser.add_argument("fit", metavar="FIT_DIR", help="The folder that 'fateflow fit' wrote.")
    parser.add_argument(
        "slides", nargs="+", metavar="SLIDE", help="A Space Ranger folder, or an h5ad with coordinates."
    )
    parser.add_argument("--out", metavar="DIR", required=True, help="Folder for the results.")
    add_server_option(parser, "spatial")
    add_checkpoints_option(parser)
    SpatialSettings.add_options(parser)
    parser.set_defaults(run=_run)

    summary = "Check the pipeline's sheet of slides, and list them in summary.json."
    parser = commands.add_parser("check-slides", help=summary, description=summary)
    parser.add_argument("sheet", type=Path, metavar="SHEET", help="A table with the columns slide and path.")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help=f"Folder for {SUMMARY_FILE}.")
    parser.set_defaults(run=_check_sheet)


def _check_sheet(options: argparse.Namespace) -> None:
    from fateflow.io.slide_sheet import read_slide_sheet

    slides, inputs = read_slide_sheet(options.sheet), {str(options.sheet): file_digest(options.sheet)}
    with step_output(options.out, "check-slides", [options.sheet]) as folder:
        write_summary(
            folder,
            step="check-slides",
            settings=Settings(),
            inputs=inputs,
            libraries=[],
            warnings=[],
            results={"slides": slides},
        )


def _run(options: argparse.Namespace) -> None:
    settings = SpatialSettings.from_options(options)
    spatial(
        options.fit,
        options.slides,
        options.out,
        server=options.server,
        checkpoints=options.checkpoints,
        **settings.model_dump(),
    )
