"""Making a process quick to start, wherever it runs."""

import atexit
import gc
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_garbage_rarely() -> None:
    """The numerics make a million lasting objects on import. Searching them every 700 takes a quarter of the time."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Or they are searched several times more as Python ends.


@contextmanager
def writable_caches() -> Iterator[None]:
    """Where the home is read-only, numba and Matplotlib cache in a temporary folder if imported in this block.

    numba refuses to define a cached function with nowhere to write. It still prefers the package's own folder.
    """
    added, before = {}, dict(os.environ)
    if not _is_writable(os.environ.get("XDG_CACHE_HOME") or "~/.cache"):
        added["XDG_CACHE_HOME"] = _private_folder()
    if not _is_writable(os.environ.get("MPLCONFIGDIR") or os.environ.get("XDG_CONFIG_HOME") or "~/.config"):
        added["MPLCONFIGDIR"] = f"{_private_folder()}/matplotlib"
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        os.environ.update({name: before[name] for name in added if name in before})


def _is_writable(folder: str) -> bool:
    try:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # The latter for a user with no home.
        return False
    return os.access(Path(folder).expanduser(), os.W_OK)


def _private_folder() -> str:
    """The same for every run, to save compiling again. numba's files are pickles, so no one else may write there."""
    folder = Path(tempfile.gettempdir(), f"fateflow-cache-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    is_private = stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077
    return str(folder) if is_private else tempfile.mkdtemp(prefix="fateflow-cache-")
