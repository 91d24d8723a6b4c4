"""What each pipeline step's result depends on, apart from its input.

Nextflow cannot see installed code. Each task takes its step's versions as an input, so that `-resume` reruns a step
when its own code or tools change, and not when another step's do.
"""

import ast
import functools
import hashlib
import os
from collections.abc import Iterator
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path

from fateflow.counting.programs import star_version
from fateflow.errors import InputError

PACKAGE = Path(__file__).parents[1]
SOURCE_SUFFIXES = (".py", ".html", ".css", ".js")
# For each step: its module or package, and the tools that shape its numbers.
STEPS = {
    "simulate": ("simulate", ["numpy"]),
    "check-samplesheet": ("counting/samplesheet.py", []),
    "inspect-reads": ("counting/inspection.py", []),
    "index": ("counting/reference.py", ["STAR"]),
    "count": ("counting/solo.py", ["STAR"]),
    "call-cells": ("counting/cells.py", []),
    "cellbender": ("counting/cells.py", ["cellbender", "torch"]),
    "label": ("counting/labels.py", []),
    "multiqc": ("counting/sections.py", ["multiqc"]),
    "prepare": ("prepare", ["igraph"]),
    "fit": ("fit", ["numpy", "scipy", "torch"]),
    "downstream": ("downstream", ["biopython", "igraph", "matplotlib", "scipy", "torch"]),
    "check-slides": ("spatial/command.py", []),
    "spatial": ("spatial", ["cell2location", "pyro-ppl", "torch"]),
    "report": ("report", ["jinja2"]),
    "uncertainty": ("uncertainty", ["numba", "scipy"]),
}


def step_versions(step: str, *, served: bool = False) -> dict[str, str]:
    """The versions of a step's tools, and fateflow's with a digest of just the source that the step imports."""
    entry, tools = STEPS[step]
    own = metadata.version("fateflow")
    # The pipeline's image lacks the services' source. Nextflow sees a change to that in their images' tags.
    if (PACKAGE / entry).exists():
        digest = hashlib.sha256()
        # The command's own imports are not followed: they are those of all its steps.
        command = PACKAGE / Path(entry).parts[0] / "command.py"
        for path in sorted(_source_files(PACKAGE / entry) | {command}):
            digest.update(path.read_bytes())
        own += f"+{digest.hexdigest()[:12]}"
    return {"fateflow": own} | {tool: "the server's" if served else _tool_version(tool) for tool in tools}


def _tool_version(tool: str) -> str:
    if tool == "STAR":
        return star_version()
    try:
        return metadata.version(tool)
    except metadata.PackageNotFoundError:
        # Each image holds only its own tools, so the pipeline's has the lists that the others were built from.
        lists = Path(folder).glob("*.txt") if (folder := os.environ.get("FATEFLOW_LOCK")) else ()
        for pin in (line for path in lists for line in path.read_text().split()):
            if pin.startswith(f"{tool}=="):
                return pin.partition("==")[2]
        raise InputError(f"{tool} is not installed. Run 'make setup', or use a container profile.") from None


def _source_files(entry: Path) -> set[Path]:
    waiting = [path for path in entry.rglob("*") if path.suffix in SOURCE_SUFFIXES] if entry.is_dir() else [entry]
    found: set[Path] = set()
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting.extend(_imported_files(path) if path.suffix == ".py" else ())
    return found


def _imported_files(path: Path) -> Iterator[Path]:
    for name in _imported_names(path):
        if name.startswith(f"{PACKAGE.name}."):
            module = PACKAGE.joinpath(*name.split(".")[1:])
            yield from filter(Path.is_file, (module.with_suffix(".py"), module / "__init__.py"))
            # A name that its package loads lazily, such as pl.streamlines.
            if (stub := module.with_name("__init__.pyi")).is_file():
                homes = (each.split(".") for each in _imported_names(stub))
                lazy = (PACKAGE.joinpath(*home[1:-1]).with_suffix(".py") for home in homes if home[-1] == module.name)
                yield from filter(Path.is_file, lazy)


@functools.cache
def _imported_names(path: Path) -> list[str]:
    names = []
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in _statements(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return names


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but not into expressions, which are most of the nodes and hold no import."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)
