"""A server's folder: files named by their digest, and under each job's id its checkpoint and its record."""

import fcntl
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fateflow.errors import InputError, NotFoundError, StorageError

CHUNK_BYTES = 2**20  # Well under gRPC's limit of 4 MiB a message.
DIGEST = re.compile("[0-9a-f]{64}")
ARRIVING, WORKING = ".arriving-", ".job-"  # The starts of the names of temporary folders.


class Store:
    def __init__(self, folder: Path, checkpoints: Path | None = None) -> None:
        self.folder = folder.resolve()
        self.checkpoints = (checkpoints or folder / "checkpoints").resolve()
        self.records = self.folder / "records"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def path(self, digest: str) -> Path:
        if not DIGEST.fullmatch(digest):
            raise InputError(f"{digest[:80]!r} is not a SHA-256 digest of 64 lowercase hex digits.")
        return self.folder / digest

    def has(self, digest: str) -> bool:
        return self.path(digest).is_file()

    def find(self, digest: str) -> Path:
        if not self.has(digest):
            raise NotFoundError(f"The server does not hold the file {digest}. Upload it and call again.")
        return self.path(digest)

    def entries(self, name: str = "") -> list[Path]:
        """What is kept under a digest or a job's id, or else everything. Files that are not ours are left out."""
        if name:
            return [path for path in (self.path(name), self.checkpoints / name, self.records / name) if path.is_file()]
        paths = (path for folder in (self.folder, self.checkpoints, self.records) for path in folder.glob("*"))
        return [path for path in paths if DIGEST.fullmatch(path.stem) and path.is_file()]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other servers out, which would evict what this one needs, and clear up after one that was killed."""
        with (self.folder / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another server uses the store {self.folder}. Give each its own.") from None
            for path in self.folder.iterdir():
                if path.name.startswith((ARRIVING, WORKING)):
                    shutil.rmtree(path, ignore_errors=True)
            yield


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def flush_to_disk(path: Path) -> None:
    """Without it, a power cut can leave a renamed file empty."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def write_verified(chunks: Iterable[bytes], digest: str, path: Path) -> None:
    """Write `path` only if the chunks add up to `digest`."""
    with tempfile.TemporaryDirectory(prefix=ARRIVING, dir=path.parent) as folder:
        partial, found = Path(folder) / "file", hashlib.sha256()
        with partial.open("wb") as file:
            for chunk in chunks:
                file.write(chunk)
                found.update(chunk)
        if found.hexdigest() != digest:
            raise StorageError(f"A file arrived with the digest {found.hexdigest()}, not {digest}. Send it again.")
        flush_to_disk(partial)
        partial.replace(path)
