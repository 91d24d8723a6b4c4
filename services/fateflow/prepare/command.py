"""The `fateflow prepare` command."""

import argparse
from pathlib import Path

from fateflow.settings.prepare import PrepareSettings


def register(commands: argparse._SubParsersAction) -> None:
    summary = "Merge samples, drop poor cells and doublets, and find clusters, markers and a UMAP."
    parser = commands.add_parser("prepare", help=summary, description=summary)
    parser.add_argument(
        "counts",
        metavar="COUNTS",
        nargs="+",
        type=Path,
        help="An h5ad, h5mu, zarr store or loom, or a folder from STARsolo, alevin-fry, kb-python or dnbc4tools.",
    )
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="Folder for the results.")
    parser.add_argument(
        "--annotations",
        metavar="FILE",
        type=Path,
        help="An annotated h5ad, or a table with a row per cell. Cells that it does not list are dropped.",
    )
    PrepareSettings.add_options(parser)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    settings = PrepareSettings.from_options(options)
    from fateflow.prepare.run import write_prepared

    write_prepared(options.counts, options.out, options.annotations, settings)
