"""The process of one job. Its arguments are a file of instructions, and a pipe for one JSON event a line."""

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
from fateflow.errors import FULL_DISK, FateflowError, OutOfMemoryError, StorageError, is_full_gpu
from fateflow.io.paths import without_folders
from fateflow.rpc.job import Input, Job
from fateflow.rpc.service import service_named
from fateflow.rpc.store import Store
from fateflow.v1.jobs_pb2 import JobEvent, Notice

# igraph loads Matplotlib wherever it is installed, which takes 0.3 s. A fit draws nothing, and its extra has none.
# anndata does the same with xarray.
NEEDLESS_PACKAGES = {"fit": ["matplotlib", "xarray"], "downstream": ["xarray"], "uncertainty": ["xarray"]}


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

    # Messages go to the caller, who knows the inputs by name, and has no business with the server's folders.
    names = {path: name for path, name, _ in order["inputs"].values()}

    def send(event: JobEvent) -> None:
        if event.HasField("notice"):
            event.notice.text = without_folders(event.notice.text, names)
        print(json_format.MessageToJson(event, indent=None), file=events)

    logger = logging.getLogger("fateflow")
    logger.setLevel(logging.INFO)
    logger.addHandler(_NoticeHandler(send))
    logger.propagate = False
    service, store = service_named(order["service"]).calls[order["step"]], Store(Path(order["finished"]))
    sys.modules.update(dict.fromkeys(NEEDLESS_PACKAGES.get(service.name, ())))  # type: ignore[arg-type]
    try:
        inputs = {role: Input(Path(path), name, digest) for role, (path, name, digest) in order["inputs"].items()}
        job = Job(inputs, Path(order["folder"]), store, send, checkpoint=Path(order["checkpoint"]))
        with writable_caches():
            service.job_function()(job, service.settings.checked(order["settings"]))
        job.publish()
    except Exception as error:
        failure = _as_failure(error, service.name)
        print(json.dumps({"failure": without_folders(str(failure), names)}), file=events)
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
    cause = str(error).partition("\n")[0]
    if is_full_gpu(error):
        return OutOfMemoryError(
            "The GPU's own memory is full, and more main memory will not help. "
            f"Use a card that is larger or not shared, or --device cpu. ({cause})"
        )
    if isinstance(error, MemoryError) or "can't allocate" in str(error):  # The latter is torch's RuntimeError.
        return OutOfMemoryError(f"The job ran out of memory. Give it more. ({cause})")
    if isinstance(error, OSError) or any(os.strerror(number) in str(error) for number in FULL_DISK):
        return StorageError(f"The job could not write its results: {cause}")
    logging.getLogger().error("The job crashed.", exc_info=error)
    return FateflowError(f"The job crashed with {error!r}. This is a fault in fateflow: please report it.")


def _end_with_the_server() -> None:
    """Standard input closes when the server dies, however it dies."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)  # The job leads a group, with whatever it has started.


if __name__ == "__main__":
    os._exit(main())  # Skips a second of tearing down torch. Every file is closed, and every event is flushed.
