"""Writing results so that a failure leaves nothing half written."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fateflow.errors import InputError


@contextmanager
def staged_output(folder: Path, *, protect: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` only if the block succeeds.

    Enter it before slow work: it fails at once if `folder` cannot be written. `protect` lists the step's inputs,
    which no result may replace.
    """
    existed = folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder)
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}. Choose another --out.") from None
    try:
        with staging as name:
            yield Path(name)
            moves = {path: folder / path.relative_to(name) for path in Path(name).rglob("*") if path.is_file()}
            refuse_to_replace(protect, moves.values())
            for path, target in sorted(moves.items()):
                target.parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)
    finally:
        if not existed:
            with suppress(OSError):  # It holds results.
                folder.rmdir()


def refuse_to_replace(inputs: Iterable[Path], results: Iterable[Path]) -> None:
    for clash in sorted({path.resolve() for path in inputs} & {path.resolve() for path in results}):
        raise InputError(f"The results would replace the input {clash}. Choose another --out.")
