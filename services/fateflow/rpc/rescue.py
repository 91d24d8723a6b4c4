"""What a job finished before it failed. It is kept apart from the results of an earlier run."""

import itertools
import json
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fateflow.io.provenance import file_digest

logger = logging.getLogger(__name__)

# Both are in the output folder, where the same command finds them again.
RESCUED_FOLDER, CHECKPOINT_FOLDER = "rescued", ".checkpoints"


def rescue(staging: Path, out: Path, step: str, inputs: Iterable[Path]) -> None:
    """Move the files of `staging` to `rescued`, in place of the step's last. If it holds others, to `rescued-2`."""
    digests = {path: file_digest(path) for path in sorted(staging.iterdir()) if path.is_file()}
    kept = {file_digest(path) for path in inputs if path.name in {each.name for each in digests}}
    if not (digests := {path: digest for path, digest in digests.items() if digest not in kept}):
        return
    remove_rescued(out, step, inputs)
    names = itertools.chain([RESCUED_FOLDER], (f"{RESCUED_FOLDER}-{number}" for number in itertools.count(2)))
    (folder := next(out / name for name in names if not os.path.lexists(out / name))).mkdir()
    for path in digests:
        logger.warning("Kept %s, which was finished before the failure.", path.replace(folder / path.name))
    (record := _record(out, step)).parent.mkdir(exist_ok=True)
    record.write_text(json.dumps({f"{folder.name}/{path.name}": digest for path, digest in digests.items()}))


def remove_rescued(out: Path, step: str, inputs: Iterable[Path]) -> None:
    """Remove what the step last rescued, but for a file that has been changed since, or is an input."""
    given = {path.resolve() for path in inputs}
    with suppress(OSError, ValueError):  # There is no record, or a folder holds more.
        rescued = {out / name: digest for name, digest in json.loads(_record(out, step).read_bytes()).items()}
        if given.isdisjoint(path.resolve() for path in rescued):
            _record(out, step).unlink()
            for path, digest in rescued.items():
                if path.parent.parent == out and path.is_file() and file_digest(path) == digest:
                    path.unlink()
            for folder in (*{path.parent for path in rescued}, out / CHECKPOINT_FOLDER):
                with suppress(OSError):
                    folder.rmdir()


def _record(out: Path, step: str) -> Path:
    return out / CHECKPOINT_FOLDER / f"rescued-{step}.json"
