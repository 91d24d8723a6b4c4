"""The process of one job. Its arguments are a file of instructions, and a pipe for one JSON event a line."""

import errno
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from google.protobuf import json_format

from fateflow.core.startup import collect_garbage_rarely, writable_caches
from fateflow.errors import FateflowError, OutOfMemoryError, StorageError
from fateflow.rpc.job import Input, Job
from fateflow.rpc.service import service_named
from fateflow.rpc.store import Store
from fateflow.v1.jobs_pb2 import JobEvent, Notice


class _NoticeHandler(logging.Handler):
    def __init__(self, send: Callable[[JobEvent], None]) -> None:
        super().__init__()
        self.send = send

    def emit(self, record: logging.LogRecord) -> None:
        self.send(JobEvent(notice=Notice(text=record.getMessage(), is_warning=record.levelno >= logging.WARNING)))


def main() -> int:
    collect_garbage_rarely()
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    order, pipe = json.loads(Path(sys.argv[1]).read_bytes()), int(sys.argv[2])
    os.set_inheritable(pipe, False)
    events = os.fdopen(pipe, "w", buffering=1, encoding="utf-8")

    def send(event: JobEvent) -> None:
        print(json_format.MessageToJson(event, indent=None), file=events)

    logger = logging.getLogger("fateflow")
    logger.setLevel(logging.INFO)
    logger.addHandler(_NoticeHandler(send))
    logger.propagate = False
    service, store = service_named(order["service"]), Store(Path(order["finished"]))
    try:
        inputs = {role: Input(Path(path), name, digest) for role, (path, name, digest) in order["inputs"].items()}
        job = Job(inputs, Path(order["folder"]), store, send, checkpoint=Path(order["checkpoint"]))
        with writable_caches():
            service.job_function()(job, service.settings.checked(order["settings"]))
        job.publish()
    except Exception as error:
        failure = _as_failure(error, service.name)
        print(json.dumps({"failure": str(failure)}), file=events)
        return failure.exit_code
    return 0


def _as_failure(error: Exception, service: str) -> FateflowError:
    if isinstance(error, FateflowError):
        return error
    # A missing part of a package is a clash of versions, which no extra mends.
    if isinstance(error, ModuleNotFoundError) and "." not in (error.name or ""):
        return FateflowError(
            f"The package '{error.name}' is not installed. Install fateflow with its extra [{service}]."
        )
    # torch has a type of its own for a full GPU, and only a message for full main memory.
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError" or "can't allocate" in str(error):
        return OutOfMemoryError(f"The job ran out of memory. Give it more. ({error})")
    if isinstance(error, OSError) or os.strerror(errno.ENOSPC) in str(error):  # h5py may raise a RuntimeError.
        return StorageError(f"The job could not write its results: {error}")
    logging.getLogger().error("The job crashed.", exc_info=error)
    return FateflowError(f"The job crashed with {error!r}. This is a fault in fateflow: please report it.")


def _end_with_the_server() -> None:
    """Standard input closes when the server dies, however it dies."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)  # The job leads a group, with whatever it has started.


if __name__ == "__main__":
    os._exit(main())  # Skips a second of tearing down torch. Every file is closed, and every event is flushed.
