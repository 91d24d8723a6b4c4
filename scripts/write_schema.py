"""Writes nextflow_schema.json and assets/result_files.json.

Run it after changing a pipeline parameter, the settings of a command, or the names of a step's files.
"""

import json
from pathlib import Path
from typing import Any

from fateflow.counting.chemistry import PROTOCOLS
from fateflow.counting.settings import CellSettings
from fateflow.io.provenance import SUMMARY_FILE
from fateflow.io.step_files import SIMULATED_READS, STEP_FILES
from fateflow.report.command import DEFAULT_TITLE
from fateflow.rpc.command import SERVICES
from fateflow.settings.downstream import ANNOTATION_FILES, REPEATED_FILES, DownstreamSettings
from fateflow.settings.fit import FitSettings
from fateflow.settings.prepare import PrepareSettings
from fateflow.settings.project import ProjectSettings
from fateflow.settings.spatial import SpatialSettings
from fateflow.settings.uncertainty import UncertaintySettings

SCHEMA_FILE = Path(__file__).parents[1] / "nextflow_schema.json"
RESULTS_FILE = SCHEMA_FILE.parent / "assets/result_files.json"
COMMANDS = {
    "prepare": PrepareSettings,
    "fit": FitSettings,
    "project": ProjectSettings,
    "downstream": DownstreamSettings,
    "call-cells": CellSettings,
    "uncertainty": UncertaintySettings,
    "spatial": SpatialSettings,
}
# Options that the pipeline sets itself. The fit always reads the clusters that prepare wrote.
NOT_PARAMETERS = {
    "prepare": {"threads"},
    "fit": {"threads", "cluster_key", "train_only"},
    "project": {"threads", "cluster_key", "seed"},
    "downstream": {"threads"},
    "call-cells": {"threads", "sample", "expected_cells", "skip_cellbender", "cellbender_args"},
    "uncertainty": {"threads"},
    "spatial": {"threads", "name"},
}
REWORDED = {
    "sample_name": {"description": "Names for the --counts, in order, with commas between them.", "repeated": True},
    "prior": {"description": "Change priors, as name=number, with commas between them."},
    "keep_clusters": {"description": "Keep only these clusters, with commas between them."},
    "keep_genes": {"description": "Symbols or ids of genes that the fit must keep, with commas between them."},
    "device": {"description": "Where CellBender, the fit and the mapping run. 'auto' takes a GPU where there is one."},
}

Definitions = dict[str, dict[str, Any]]


def text(description: str, **more: Any) -> dict[str, Any]:
    return {"type": "string", "description": description, **more}


def path(description: str, kind: str = "file", **more: Any) -> dict[str, Any]:
    return text(description, format=f"{kind}-path", exists=True, **more)


def switch(description: str, **more: Any) -> dict[str, Any]:
    return {"type": "boolean", "description": description, "default": False, **more}


OWN_PARAMETERS: dict[str, Definitions] = {
    "Input and output": {
        "input": path("Samplesheet with the columns sample, fastq_1 and fastq_2.", schema="assets/schema_input.json"),
        "counts": text("Counts to start from: h5ad, loom or a quantifier's folder. A glob or commas give several."),
        "table": path("Expression table (text, Excel or h5ad) to measure uncertainty in, with no velocity."),
        "annotations": path("Annotated h5ad, or a table with a row per cell, such as Seurat's metadata."),
        "outdir": text("Folder for the results.", format="directory-path", default="out"),
        "stop_after": text("End the run after this step.", enum=["counts", "cells", "prepare", "fit"]),
        "simulate": switch("Run on simulated reads, as -profile test does.", hidden=True),
    },
    "Counting": {
        "fasta": path("Genome sequence, plain or gzipped."),
        "gtf": path("Gene annotation, plain or gzipped."),
        "star_index": path("STAR index that was built with a GTF, in place of --fasta and --gtf.", "directory"),
        "save_reference": switch("Keep the index that is built, in reference/star_index."),
        "barcode_whitelist": text("Lists of valid barcodes: a file, a folder, a glob, or several with commas."),
        "protocol": text("Chemistry of samples that have none in the samplesheet.", enum=PROTOCOLS, default="auto"),
        "skip_failed_samples": switch("Go on without a sample whose reads or droplets are refused."),
    },
    "Cell calling": {"skip_cellbender": switch(str(CellSettings.model_fields["skip_cellbender"].description))},
    "Preparing cells": {},
    "Fitting": {
        "reference_fit": path("Folder of an earlier fit. The cells are placed on it, and not fitted.", "directory"),
        "shards": {
            "type": "integer",
            "description": "Tasks that place the cells. Unset: on a cluster or cloud, one for each million cells.",
            "minimum": 1,
            "maximum": 10_000,
        },
    },
    "Flow, modules and conditions": {
        role: text(f"{about} A glob or commas give several.") if role in REPEATED_FILES else path(about)
        for role, about in ANNOTATION_FILES.items()
    },
    "Transcriptional uncertainty": {
        "skip_uncertainty": switch("Do not measure transcriptional uncertainty after the fit."),
        "string_links": path("STRING's protein.links file, for the network of high-uncertainty genes."),
        "string_info": path("STRING's protein.info file of the same species."),
    },
    "Modules on the tissue": {"slides": path("Sheet of slides, with the columns slide and path.")},
    "Containers, clusters and servers": {
        "registry": text("Where `make images` put the images, such as registry.example.org/lab. Unset: this machine."),
        "queue": text("Slurm partition, AWS Batch queue or Azure Batch pool of the tasks that need no GPU."),
        "gpu_queue": text("The same for the tasks that ask for a GPU. Unset: --queue."),
        "checkpoint_dir": text("A shared folder from which a killed task goes on. Unset: in the work folder."),
        **{
            f"{name}_server": text(f"HOST:PORT of a standing {name} service, to send that step to.")
            for name in SERVICES
        },
        "token_file": text("File with the servers' token, at a path that the tasks' nodes have."),
        "ca_file": text("Certificate of the authority that signed the servers', at a path that the tasks' nodes have."),
    },
    "Running": {
        "report_title": text("Heading of report.html.", default=DEFAULT_TITLE),
        "skip_multiqc": switch("Write no MultiQC report."),
        "multiqc_config": path("Your own MultiQC configuration, applied after ours."),
        "multiqc_title": text("Title of the MultiQC report."),
        "publish_dir_mode": text(
            "How results get into --outdir.", enum=["copy", "link", "symlink", "rellink"], default="copy"
        ),
        "help": switch("Show this help."),
        "trace_report_suffix": text("Ending of the names in pipeline_info. Unset: the start time.", hidden=True),
    },
}
GROUP_OF_COMMAND = {
    "prepare": "Preparing cells",
    "fit": "Fitting",
    "downstream": "Flow, modules and conditions",
    "call-cells": "Cell calling",
    "uncertainty": "Transcriptional uncertainty",
    "spatial": "Modules on the tissue",
}
GROUP_OF_PARAMETER = {"seed": "Running", "device": "Running", "expected_cells": "Cell calling"}


def command_parameters() -> Definitions:
    """The commands' options. `commands` tells the pipeline which of them to hand each one to."""
    parameters: Definitions = {}
    for command, settings in COMMANDS.items():
        for name, field in settings.model_json_schema()["properties"].items():
            if name not in NOT_PARAMETERS[command]:
                definition = parameters.setdefault(name, _definition(field) | REWORDED.get(name, {}) | {"commands": []})
                if definition.get("default") != _definition(field).get("default"):
                    raise ValueError(f"--{name} has another default in {command} than in {definition['commands']}.")
                definition["commands"].append(command)
    return parameters


def _definition(field: dict[str, Any]) -> dict[str, Any]:
    merged = field.get("anyOf", [{}])[0] | field
    definition = {key: value for key, value in merged.items() if key not in ("anyOf", "title", "items")}
    if definition.get("default") in (None, [], ()):
        definition.pop("default", None)
    return definition | ({"type": "string"} if definition["type"] == "array" else {})


def schema_text() -> str:
    groups = {title: dict(parameters) for title, parameters in OWN_PARAMETERS.items()}
    for name, definition in command_parameters().items():
        groups[GROUP_OF_PARAMETER.get(name) or GROUP_OF_COMMAND[definition["commands"][0]]][name] = definition
    definitions = {
        title.lower().replace(",", "").replace(" ", "_"): {"title": title, "type": "object", "properties": parameters}
        for title, parameters in groups.items()
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": "Written by scripts/write_schema.py.",
        "title": "fateflow parameters",
        "description": "From single-cell reads to Bayesian RNA velocity.",
        "type": "object",
        "$defs": definitions,
        "allOf": [{"$ref": f"#/$defs/{key}"} for key in definitions],
    }
    return json.dumps(schema, indent=2) + "\n"


def results_text() -> str:
    """Each step's file names as regular expressions, by which the pipeline checks --outdir before any task."""
    globs = STEP_FILES | {"simulate": STEP_FILES["simulate"] + SIMULATED_READS}
    patterns = {
        step: [each.replace(".", "[.]").replace("*", "[^/]*") for each in (SUMMARY_FILE, *own)]
        for step, own in globs.items()
    }
    return json.dumps(patterns, indent=2) + "\n"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(schema_text())
    RESULTS_FILE.write_text(results_text())
