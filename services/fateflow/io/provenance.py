"""What made a result: the code, the libraries, the settings and the inputs."""

import functools
import hashlib
import json
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from fateflow.io.paths import distinct_names, files_in, scrubbed
from fateflow.settings.base import Settings

PACKAGE = Path(__file__).parents[1]
SUMMARY_FILE = "summary.json"
SUMMARY_FORMAT_VERSION = 1
HANDED_ON = (".h5ad", ".h5")  # Results that later steps read. By their digests a report tells what belongs together.


def file_digest(path: Path) -> str:
    """SHA-256 of a file, as 64 lowercase hex digits."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def code_version(service: str | None = None) -> str:
    """The release number and a digest of the installed source, such as `0.1.0+1a2b3c4d5e6f`.

    A service's is of the source that its image holds, and so is the same there as in a whole installation.
    """
    source = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        if not service or is_in_image(path.relative_to(PACKAGE).as_posix(), service):
            source.update(path.read_bytes())
    return f"{metadata.version('fateflow')}+{source.hexdigest()[:12]}"


def is_in_image(source_file: str, image: str) -> bool:
    return next((image in images for start, *images in _parts() if source_file.startswith(start)), True)


@functools.cache
def _parts() -> list[list[str]]:
    return [line.split() for line in (PACKAGE / "parts.txt").read_text().splitlines() if not line.startswith("#")]


def write_summary(
    folder: Path,
    *,
    step: str,
    settings: Settings,
    inputs: Mapping[str, str] | Mapping[Path, str],
    libraries: Iterable[str],
    warnings: Iterable[str],
    results: Mapping[str, Any],
    digests: Mapping[str, str] | None = None,
) -> None:
    """Write a step's `summary.json`, after all its other results, which it lists.

    `inputs` maps each input's path to its digest, and `results` go at the top level. The inputs, warnings and
    settings are recorded without their folders. `digests` are known ones, of results that may have left `folder`.
    """
    names = distinct_names(inputs)
    # A program's scratch folder may still be there.
    files = [name for name in files_in(folder) if not name.startswith((".", "scratch-"))]
    known = digests or {}
    files = sorted({*files, *known})
    summary = {
        "format_version": SUMMARY_FORMAT_VERSION,
        "step": step,
        **results,
        "files": files,
        "outputs": {name: known.get(name) or file_digest(folder / name) for name in files if name.endswith(HANDED_ON)},
        "warnings": scrubbed(list(warnings), names),
        "settings": scrubbed(settings.model_dump(mode="json"), names),
        "inputs": {names[str(path)]: digest for path, digest in inputs.items()},
        "versions": {"fateflow": code_version()} | {name: metadata.version(name) for name in libraries},
    }
    text = json.dumps(summary, indent=2, allow_nan=False, ensure_ascii=False)
    (folder / SUMMARY_FILE).write_text(text + "\n", encoding="utf-8")
