"""One job as its client sees it: upload, run and download, begun again if the connection is lost."""

import logging
import random
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import grpc

from fateflow.core.bars import Bars
from fateflow.errors import BusyError, FateflowError, InputError, TooLargeError, UnavailableError, VersionError
from fateflow.io.paths import distinct_names
from fateflow.io.provenance import code_version, file_digest
from fateflow.rpc.connection import Connection, connect
from fateflow.rpc.credentials import Credentials
from fateflow.rpc.limits import GB
from fateflow.rpc.service import Service
from fateflow.rpc.store import Store, write_verified
from fateflow.settings.base import ComputeSettings
from fateflow.v1.files_pb2 import File
from fateflow.v1.jobs_pb2 import InfoResponse, Notice

logger = logging.getLogger(__name__)

RECONNECT_SECONDS = 300.0  # Long enough for a container or its machine to restart.
MOST_RECONNECTIONS = 10  # A job that brings its server down is not sent for ever.
BUSY_SECONDS = 900.0  # Then the scheduler has its turn. It retries at once, so the waiting is done here.
LONGEST_PAUSE_SECONDS = 30.0


class Call:
    """Results arrive in `staging`. The server is told the inputs' names, and not where they are kept."""

    def __init__(self, service: Service, inputs: Mapping[str, Path], settings: ComputeSettings, staging: Path) -> None:
        self.service, self.staging, names = service, staging, distinct_names(inputs.values())
        files = {role: _describe(path, names[str(path)]) for role, path in inputs.items()}
        self.paths = {files[role].sha256: path for role, path in inputs.items()}
        self.request = service.request(files, settings)
        self._said: set[str] = set()

    def make_remotely(self, address: str, credentials: Credentials) -> None:
        caller, losses, deadline = secrets.token_hex(8), 0, 0.0
        pauses = _pauses_while_busy(address)
        while True:
            reached = False
            try:
                with connect(address, credentials, caller) as connection:
                    self._require_match(address, connection.info())
                    reached = True
                    return self.make(connection)
            except BusyError:
                if (pause := next(pauses, None)) is None:
                    raise
                time.sleep(pause)
            except UnavailableError:
                if reached:
                    losses, deadline = losses + 1, time.monotonic() + RECONNECT_SECONDS
                if not 0 < losses <= MOST_RECONNECTIONS or time.monotonic() > deadline:
                    raise
                if reached:
                    logger.warning("Lost %s. Trying to reach it again for %.0f s.", address, RECONNECT_SECONDS)
                time.sleep(1)

    def make(self, connection: Connection, own_store: Store | None = None) -> None:
        """With `own_store`, the server is the task's own, and results are linked from there."""
        for digest in connection.missing(self.paths):
            connection.put(digest, self.paths[digest])
        job_id, said_before = "", set(self._said)
        try:
            with Bars() as bars:
                for event in connection.run(self.service, self.request):
                    job_id = event.job_id or job_id
                    if event.HasField("progress"):
                        bars.progress(event.progress.stage, event.progress.done, event.progress.total)
                    elif event.HasField("notice") and event.notice.text not in said_before:
                        bars.close()
                        self._say(event.notice)
                    elif event.HasField("result"):
                        self._download(connection, own_store, event.result)
        except (KeyboardInterrupt, SystemExit):
            with suppress(grpc.RpcError):  # The job has ended, or the server has gone.
                connection.withdraw(job_id)
            raise

    def _require_match(self, address: str, info: InfoResponse) -> None:
        if info.service != self.service.name:
            raise InputError(
                f"--server: {address} serves '{info.service}', not '{self.service.name}'. Give that one's address."
            )
        if info.version != (own := code_version(self.service.name)):
            raise VersionError(f"{address} runs fateflow {info.version}, and this is {own}. Install the same on both.")
        sizes = {path: path.stat().st_size for path in self.paths.values()}
        for what, size, most, option in (
            *((f"{path} has", size, info.max_upload_bytes, "--max-upload-gb") for path, size in sizes.items()),
            ("The inputs have", sum(sizes.values()), info.max_store_bytes, "--max-store-gb"),
        ):
            if size > most:
                raise TooLargeError(
                    f"{what} {size / GB:.3g} GB, and {address} takes {most / GB:.3g} GB. "
                    f"Ask its operator to raise {option}, or run without --server."
                )

    def _say(self, notice: Notice) -> None:
        self._said.add(notice.text)
        logger.log(*((logging.WARNING, "Warning: %s") if notice.is_warning else (logging.INFO, "%s")), notice.text)

    def _download(self, connection: Connection, own_store: Store | None, result: File) -> None:
        if result.name[:1] in ("", ".") or "/" in result.name or not result.name.isprintable():
            raise FateflowError(f"{connection.address} named a result {result.name!r}, which is no plain file name.")
        if own_store:
            with suppress(OSError):  # Buckets and some network disks have no links.
                (self.staging / result.name).hardlink_to(own_store.find(result.sha256))
                return
        write_verified(connection.get(result.sha256), result.sha256, self.staging / result.name)


def _pauses_while_busy(address: str) -> Iterator[float]:
    """Seconds, which double. Chance spreads them, so that clients who were refused together do not return together."""
    logger.warning("%s is busy. Asking again for %.0f minutes.", address, BUSY_SECONDS / 60)
    deadline, pause = time.monotonic() + BUSY_SECONDS, 1.0
    while time.monotonic() < deadline:
        yield pause * random.SystemRandom().uniform(0.5, 1)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def _describe(path: Path, name: str) -> File:
    try:
        return File(name=name, sha256=file_digest(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
