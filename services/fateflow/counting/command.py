"""The commands between a samplesheet and called cells. The pipeline's tasks run them."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fateflow.counting.settings import CellSettings, CountSettings, IndexSettings, InspectSettings, SheetSettings
from fateflow.counting.versions import STEPS, step_versions
from fateflow.errors import FateflowError, InputError
from fateflow.settings.base import Settings

Run = Callable[[argparse.Namespace], None]


def register(commands: Any) -> None:
    def add(name: str, text: str, run: Run, settings: type[Settings] = Settings) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=text, description=text)
        parser.add_argument("--out", type=Path, required=True, help="Where the results go.")
        settings.add_options(parser)
        parser.set_defaults(run=run)
        if "sample" in settings.model_fields:
            parser.add_argument(
                "--refusal", type=Path, metavar="FILE", help="On bad input, write the reason here and exit with 0."
            )
            parser.set_defaults(run=_naming_the_sample(run))
        return parser

    sheet = add("check-samplesheet", "Check a samplesheet and list its samples.", _check_samplesheet, SheetSettings)
    sheet.add_argument("samplesheet", type=Path)

    index = add("index", "Build a STAR index.", _index, IndexSettings)
    index.add_argument("fasta", type=Path)
    index.add_argument("gtf", type=Path)

    inspect = add("inspect-reads", "Check a sample's FASTQs and find its barcode layout.", _inspect, InspectSettings)
    inspect.add_argument("--whitelist", type=Path, action="append", default=[], help="A list of barcodes to try.")
    count = add("count", "Count a sample's spliced and unspliced molecules with STARsolo.", _count, CountSettings)
    count.add_argument("--inspection", type=Path, required=True, help="The folder that inspect-reads wrote.")
    count.add_argument("--index", type=Path, required=True, help="A STAR index, built with a GTF.")
    for parser in (inspect, count):
        parser.add_argument(
            "--lane", type=Path, nargs=2, action="append", required=True, metavar=("R1", "R2"), help="Once a lane."
        )

    cells = add("call-cells", "Tell a sample's cells from its empty droplets.", _call_cells, CellSettings)
    cells.add_argument("droplets", type=Path, help="An h5ad with total counts in X, or a raw matrix folder.")
    cells.add_argument("--checkpoints", type=Path, metavar="DIR", help="Folder from which a killed CellBender goes on.")

    label = add("label", "Copy an h5ad, adding the sample's metadata to every cell.", _label)
    label.add_argument("h5ad", type=Path)
    label.add_argument("--metadata", required=True, help="A JSON object of column names and values.")

    sections = add("multiqc-sections", "Write our sections for MultiQC.", _sections)
    sections.add_argument("summaries", type=Path, nargs="*", help="Summaries of count and call-cells.")
    sections.add_argument("--refused", type=Path, action="append", default=[], help="A file that --refusal wrote.")

    versions = commands.add_parser("versions", help="Print the versions of some steps' code and tools, as JSON.")
    versions.add_argument("steps", nargs="+", choices=list(STEPS))
    versions.add_argument(
        "--served", metavar="STEP", action="append", default=[], help="A step whose tools are on a server."
    )
    versions.set_defaults(run=_versions)


def _naming_the_sample(run: Run) -> Run:
    def run_for_sample(options: argparse.Namespace) -> None:
        try:
            run(options)
        except FateflowError as error:
            message = f"Sample '{options.sample}': {error}"
            if not (options.refusal and isinstance(error, InputError)):
                raise type(error)(message) from None
            options.refusal.write_text(message + "\n", encoding="utf-8")

    return run_for_sample


def _check_samplesheet(options: argparse.Namespace) -> None:
    from fateflow.counting.samplesheet import check_samplesheet

    check_samplesheet(options.samplesheet, options.out, SheetSettings.from_options(options))


def _index(options: argparse.Namespace) -> None:
    from fateflow.counting.reference import build_index

    build_index(options.fasta, options.gtf, options.out, IndexSettings.from_options(options))


def _inspect(options: argparse.Namespace) -> None:
    from fateflow.counting.inspection import inspect_reads

    inspect_reads(options.lane, options.whitelist, options.out, InspectSettings.from_options(options))


def _count(options: argparse.Namespace) -> None:
    from fateflow.counting.solo import count_reads

    count_reads(options.lane, options.inspection, options.index, options.out, CountSettings.from_options(options))


def _call_cells(options: argparse.Namespace) -> None:
    from fateflow.counting.cells import call_sample_cells

    call_sample_cells(options.droplets, options.out, CellSettings.from_options(options), options.checkpoints)


def _label(options: argparse.Namespace) -> None:
    from fateflow.counting.labels import label_cells

    label_cells(options.h5ad, options.metadata, options.out)


def _sections(options: argparse.Namespace) -> None:
    from fateflow.counting.sections import write_sections

    write_sections(options.summaries, options.refused, options.out)


def _versions(options: argparse.Namespace) -> None:
    print(json.dumps({step: step_versions(step, served=step in options.served) for step in options.steps}))
