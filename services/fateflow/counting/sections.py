"""Our sections of the MultiQC report, as its custom-content files. MultiQC does not read STARsolo or CellBender."""

import html
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fateflow.errors import InputError
from fateflow.io.outputs import file_output

Summaries = Mapping[str, Mapping[str, Any]]  # By sample.

PERCENT = {"suffix": "%", "min": 0, "max": 100, "format": "{:,.1f}"}
WHOLE = {"format": "{:,.0f}"}
COUNTING_COLUMNS = {
    "chemistry": {"title": "Chemistry", "description": "Those joined by 'or' are counted alike"},
    "reads": {"title": "Reads", **WHOLE},
    "valid_barcode_share": {"title": "Valid barcodes", **PERCENT},
    "uniquely_mapped_share": {"title": "Mapped uniquely", **PERCENT},
    "in_gene_share": {"title": "In a gene", "description": "Reads in a gene's exons or introns", **PERCENT},
    "saturation": {"title": "Saturation", **PERCENT},
}
CELL_COLUMNS = {
    "method": {"title": "Called by"},
    "cells": {"title": "Cells", **WHOLE},
    "median_counts_per_cell": {"title": "Median counts", **WHOLE},
    "median_genes_per_cell": {"title": "Median genes", **WHOLE},
    "counts_in_cells_share": {"title": "Counts in cells", **PERCENT},
    "removed_share": {"title": "Removed", "description": "Cells' counts that CellBender removed", **PERCENT},
    "spliced_share": {"title": "Ambient, spliced", "description": "Ambient share of cells' spliced counts", **PERCENT},
    "unspliced_share": {"title": "Ambient, unspliced", "description": "The same for unspliced counts", **PERCENT},
}


def write_sections(summaries: Sequence[Path], refusals: Sequence[Path], out: Path) -> None:
    """`summaries` are those of `count` and `call-cells`. `refusals` hold the reason that a sample was left out."""
    steps: dict[str, dict[str, Any]] = {"count": {}, "call-cells": {}}
    for path in summaries:
        try:
            summary = json.loads(path.read_text(encoding="utf-8"))
            steps[summary["step"]][summary["settings"]["sample"]] = summary
        except (OSError, ValueError, KeyError):
            raise InputError(f"{path} is not the summary.json of 'fateflow count' or 'fateflow call-cells'.") from None
    notes = [path.read_text(encoding="utf-8") for path in refusals] + [
        f"Sample '{sample}': {warning}"
        for step in steps.values()
        for sample, summary in step.items()
        for warning in summary["warnings"]
    ]
    with file_output(out, "multiqc-sections", "fateflow_*_mqc.json", _is_section, [*summaries, *refusals]) as folder:
        for section in _sections(steps["count"], steps["call-cells"], notes):
            (folder / f"{section['id']}_mqc.json").write_text(json.dumps(section), encoding="utf-8")


def _is_section(path: Path) -> bool:
    return path.read_bytes().startswith(b'{"id": "fateflow_')


def _sections(counted: Summaries, called: Summaries, notes: Sequence[str]) -> Iterator[dict[str, Any]]:
    if notes:
        items = "".join(f"<li>{html.escape(note)}</li>" for note in sorted(notes))
        yield _section("notes", "Warnings and refused samples", "", "html", f"<ul>{items}</ul>")
    if counted:
        rows = {name: {**each, "chemistry": " or ".join(each["chemistries"])} for name, each in counted.items()}
        yield _table("counting", "Counting", "Reads, as STARsolo saw them.", rows, COUNTING_COLUMNS)
        layers = {name: each["molecules"] for name, each in counted.items()}
        layers |= {name: each["molecules_in_cells"] for name, each in called.items()}
        yield _section(
            "unspliced",
            "Unspliced share",
            "Molecules by layer, in the cells where those were called. Velocity is weak below about 10% unspliced. "
            "More than half suggests nuclei.",
            "bargraph",
            {name: dict(sorted(each.items())) for name, each in layers.items()},
            ylab="Molecules",
            cpswitch_c_active=False,
        )
    if called:
        rows = {
            name: {**each, **{f"{layer}_share": share for layer, share in each["ambient_share"].items()}}
            for name, each in called.items()
        }
        yield _table("cells", "Cell calling", "Counts include intronic reads.", rows, CELL_COLUMNS)
        yield _section(
            "ranks",
            "Barcode ranks",
            "Cells lie left of the steep fall, and empty droplets on the plateau after it.",
            "linegraph",
            {name: each["counts_by_rank"] for name, each in called.items()},
            xlab="Rank of barcode",
            ylab="Counts",
            xlog=True,
            ylog=True,
        )


def _table(key: str, title: str, text: str, rows: Summaries, columns: Mapping[str, Any]) -> dict[str, Any]:
    data = {
        name: {column: row[column] * (100 if "suffix" in columns[column] else 1) for column in columns if column in row}
        for name, row in rows.items()
    }
    return _section(key, title, text, "table", data) | {"headers": columns}


def _section(key: str, title: str, text: str, plot: str, data: object, **config: object) -> dict[str, Any]:
    return {
        "id": f"fateflow_{key}",
        "section_name": title,
        "description": text,
        "plot_type": plot,
        "pconfig": {"id": f"fateflow_{key}_plot", "title": title, **config},
        "data": data,
    }
