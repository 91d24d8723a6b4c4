"""`fateflow fit`, `project` and `place`, as commands and as functions. All go through the service."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fateflow.errors import InputError
from fateflow.io.containers import refuse_zarr
from fateflow.io.paths import PathLike
from fateflow.io.provenance import SUMMARY_FILE
from fateflow.rpc.command import add_checkpoints_option, add_server_option
from fateflow.settings.fit import FitSettings
from fateflow.settings.project import PlaceSettings, ProjectSettings

REFERENCE_FILES = {
    "velocity": "velocity.h5ad",
    "posterior": "posterior.h5",
    "signatures": "signatures.h5ad",
    "summary": SUMMARY_FILE,
}
COUNTS = "An h5ad with raw layers 'spliced' and 'unspliced'."


def fit(
    counts: PathLike,
    out: PathLike,
    *,
    posterior: PathLike | None = None,
    placed: Sequence[PathLike] = (),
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
    placed
        With `posterior`, the `placed.h5` of all its shards, from `place`.
    server
        Address of a running `fateflow serve fit`. Unset, the call starts its own.
    checkpoints
        A folder that outlives this call, from which a stopped run goes on. Unset, it is `.checkpoints` in `out`.
    options
        Fields of `FitSettings`, such as `root="Ductal"`.
    """
    from fateflow.rpc.service import numbered_roles

    if placed and not posterior:
        raise InputError("--placed needs the --posterior that the shards were placed on.")
    inputs = {"counts": Path(counts)} | ({"posterior": Path(posterior)} if posterior else {})
    inputs |= numbered_roles("placed", map(Path, placed))
    return _call("fit", inputs, options, Path(out), server, checkpoints)


def project(
    reference: PathLike, counts: PathLike, out: PathLike, *, server: str | None = None, **options: Any
) -> dict[str, Any]:
    """Place new cells on an earlier fit, write the results to `out`, and return what `summary.json` holds.

    Parameters
    ----------
    reference
        The folder that `fateflow fit` wrote.
    counts
        An h5ad with the new cells' raw counts in the layers `spliced` and `unspliced`.
    out
        Folder for the results, which are those of a fit.
    server
        Address of a running `fateflow serve fit`. Unset, the call starts its own.
    options
        Fields of `ProjectSettings`, such as `batch_key="donor"`.
    """
    inputs = {role: Path(reference, name) for role, name in REFERENCE_FILES.items()}
    if missing := [path.name for path in inputs.values() if not path.is_file()]:
        raise InputError(
            f"{reference} is not the folder of a fit: it has no {missing[0]}. Give the --out of 'fateflow fit'."
        )
    return _call("project", inputs | {"counts": Path(counts)}, options, Path(out), server)


def place(
    posterior: PathLike, counts: PathLike, out: PathLike, *, server: str | None = None, **options: Any
) -> dict[str, Any]:
    """Place one shard of the `counts` that a `posterior` was trained on, and write `placed.h5` to `out`.

    `options` are fields of `PlaceSettings`: `shard=2, shards=8`. `fit` gathers the shards.
    """
    return _call("place", {"posterior": Path(posterior), "counts": Path(counts)}, options, Path(out), server)


def _call(
    step: str,
    inputs: dict[str, Path],
    options: dict[str, Any],
    out: Path,
    server: str | None,
    checkpoints: PathLike | None = None,
) -> dict[str, Any]:
    from fateflow.fit.service import SERVICE
    from fateflow.rpc.client import run_step

    refuse_zarr(inputs["counts"])
    call = SERVICE.calls[step]
    run_step(call, inputs, call.settings.checked(options), out, server, checkpoints)
    return json.loads((out / SUMMARY_FILE).read_text(encoding="utf-8"))


def register(commands: argparse._SubParsersAction) -> None:
    summary = "Fit RNA velocity and cell time, and test which way time runs."
    parser = commands.add_parser("fit", help=summary, description=summary)
    _add_shared_arguments(parser)
    parser.add_argument(
        "--posterior",
        metavar="FILE",
        help="Summarise this saved posterior.h5, with its own settings, and do not train.",
    )
    text = "With --posterior, a shard's placed.h5 from 'fateflow place'. Repeat it for every shard."
    parser.add_argument("--placed", metavar="FILE", action="append", default=[], help=text)
    add_checkpoints_option(parser)
    FitSettings.add_options(parser)
    parser.set_defaults(run=_fit)

    summary = "Place new cells on an earlier fit, and say how they differ from it."
    parser = commands.add_parser("project", help=summary, description=summary)
    parser.add_argument("reference", metavar="FIT_DIR", help="The folder that 'fateflow fit' wrote.")
    _add_shared_arguments(parser)
    ProjectSettings.add_options(parser)
    parser.set_defaults(run=_project)

    summary = "Place one shard of an atlas on its trained posterior. 'fateflow fit --placed' gathers the shards."
    parser = commands.add_parser("place", help=summary, description=summary)
    parser.add_argument("posterior", metavar="POSTERIOR", help="The posterior.h5 of 'fateflow fit --train-only'.")
    _add_shared_arguments(parser)
    PlaceSettings.add_options(parser)
    parser.set_defaults(run=_place)


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("counts", metavar="COUNTS", help=COUNTS)
    parser.add_argument("--out", metavar="DIR", required=True, help="Folder for the results.")
    add_server_option(parser, "fit")


def _fit(options: argparse.Namespace) -> None:
    given = {name: getattr(options, name) for name in ("posterior", "placed", "server", "checkpoints")}
    fit(options.counts, options.out, **given, **FitSettings.from_options(options).model_dump())


def _project(options: argparse.Namespace) -> None:
    settings = ProjectSettings.from_options(options)
    project(options.reference, options.counts, options.out, server=options.server, **settings.model_dump())


def _place(options: argparse.Namespace) -> None:
    settings = PlaceSettings.from_options(options)
    place(options.posterior, options.counts, options.out, server=options.server, **settings.model_dump())
