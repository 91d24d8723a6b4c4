"""Writing results. A step replaces only what the same step wrote before, and a failure leaves nothing half written."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fateflow.core.messages import listing
from fateflow.errors import FULL_DISK, InputError
from fateflow.io.paths import files_in
from fateflow.io.provenance import SUMMARY_FILE
from fateflow.io.step_files import SIMULATED_READS, STEP_FILES


@contextmanager
def step_output(
    folder: Path, step: str, inputs: Iterable[Path] = (), *, also: Iterable[str] = (), copied: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, its files take the place of the step's earlier ones in `folder`.

    Enter it before slow work: it refuses at once a folder in which a result would replace anything else.
    `also` are patterns beside the step's `STEP_FILES`. `copied` are inputs that come back unchanged, as results.
    """
    patterns = SUMMARY_FILE, *STEP_FILES[step], *also
    returned = {path.resolve() for path in copied}

    def own() -> set[Path]:
        return _earlier_results(folder, step) | {
            path for path in _matches(folder, patterns) if path.resolve() in returned
        }

    with _replacing(folder, step, patterns, own, inputs) as staging:
        yield staging


@contextmanager
def file_output(
    folder: Path, step: str, pattern: str, is_own: Callable[[Path], bool], inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """As `step_output`, for a step with no summary. `is_own` tells by its content a file that the step wrote."""

    def own() -> set[Path]:
        return {path for path in _matches(folder, [pattern]) if path.is_file() and is_own(path)}

    with _replacing(folder, step, [pattern], own, inputs) as staging:
        yield staging


@contextmanager
def _replacing(
    folder: Path, step: str, patterns: Iterable[str], own: Callable[[], set[Path]], inputs: Iterable[Path]
) -> Iterator[Path]:
    given, existed = {path.resolve(): path for path in inputs}, os.path.lexists(folder)

    def replaceable(targets: set[Path]) -> set[Path]:
        earlier = own()
        for path in sorted(earlier | targets):
            if path.resolve() in given:
                raise InputError(f"The results would replace the input {given[path.resolve()]}. Choose another --out.")
        if foreign := sorted(str(path.relative_to(folder)) for path in targets - earlier):
            raise InputError(
                f"{folder} holds {listing(foreign, 5)}, which 'fateflow {step}' did not write and would replace. "
                "Choose another --out."
            )
        return earlier

    try:
        replaceable(_matches(folder, patterns))
        folder.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder)
    except OSError as error:
        if error.errno in FULL_DISK:
            raise
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}. Choose another --out.") from None
    try:
        with staging as name:
            yield Path(name)
            # The summary goes first, so that it vouches for the others even if the machine stops between two moves.
            names = sorted(files_in(Path(name)), key=lambda each: each != SUMMARY_FILE)
            targets = {folder / each for each in names}
            # Asked again, since another command may have written here meanwhile.
            for stale in replaceable({path for path in targets if os.path.lexists(path)}) - targets:
                _remove(stale, folder)
            for each in names:
                (folder / each).parent.mkdir(parents=True, exist_ok=True)
                Path(name, each).replace(folder / each)
    finally:
        if not existed:
            with suppress(OSError):  # It holds results.
                folder.rmdir()


def _earlier_results(folder: Path, step: str) -> set[Path]:
    try:
        summary = json.loads((folder / SUMMARY_FILE).read_bytes())
        writer, _ = summary["step"], summary["versions"]["fateflow"]
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    if writer != step:
        raise InputError(f"{folder} holds the results of 'fateflow {writer}'. Give each step its own --out.")
    if "files" in summary:
        # A summary can be edited, and must not lead out of its folder.
        paths = {
            folder / name
            for name in summary["files"]
            if (folder / name).parent.resolve().is_relative_to(folder.resolve())
        }
    else:  # Release 0.1.0 listed them only for the services.
        paths = _matches(folder, [*STEP_FILES[step], *(SIMULATED_READS if summary["settings"].get("reads") else ())])
    return {path for path in paths if path.is_file() or path.is_symlink()} | {folder / SUMMARY_FILE}


def _matches(folder: Path, patterns: Iterable[str]) -> set[Path]:
    return {path for pattern in patterns for path in folder.glob(pattern)}


def _remove(path: Path, top: Path) -> None:
    path.unlink()
    with suppress(OSError):  # It holds more.
        for parent in path.relative_to(top).parents[:-1]:
            (top / parent).rmdir()
