"""Running a job in a process of its own, so that no crash takes the server down."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from google.protobuf import json_format

from fateflow.core.threads import thread_environment
from fateflow.errors import CancelledError, FateflowError, OutOfMemoryError
from fateflow.rpc.credentials import TOKEN, TOKEN_FILE
from fateflow.rpc.order import Order
from fateflow.rpc.status import STATUSES
from fateflow.rpc.store import Store
from fateflow.v1.jobs_pb2 import JobEvent

# glibc gives large arrays back at once, and faulting their pages in again took a tenth of a fit's time.
KEPT_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(96 * 2**20)}


class JobProcess:
    def __init__(self, process: subprocess.Popen[str], lines: Iterable[str], finished: Store) -> None:
        self._process, self._lines = process, lines
        self.finished = finished  # Where the job leaves each result that it announces.

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # It has ended, with whatever it started.
            os.killpg(self._process.pid, signal.SIGKILL)

    def events(self) -> Iterator[JobEvent]:
        """Ends when the process does, and raises its failure."""
        failure = None
        for event in (json.loads(line) for line in self._lines if line.endswith("\n")):
            if "failure" in event:
                failure = event["failure"]
            else:
                yield json_format.ParseDict(event, JobEvent())
        status = self._process.wait()
        if failure is not None:
            raise next((kind for kind in STATUSES if kind.exit_code == status), FateflowError)(failure)
        if status == -signal.SIGKILL:
            raise OutOfMemoryError("The job was killed, most likely for want of memory. Give it more.")
        if status == -signal.SIGTERM:  # A scheduler signals every process of a task, and this one may be the first.
            raise CancelledError("The job was stopped by SIGTERM.")
        if status:
            raise FateflowError(f"The job crashed with the exit status {status}.")


@contextmanager
def job_process(
    order: Order, store: Store, folder: Path, gpu: str | None, printed: Callable[[str], None] | None
) -> Iterator[JobProcess]:
    """Start the job in the empty `folder`. `printed` takes the lines that would otherwise go to the terminal."""
    instructions = _write_instructions(order, store, folder)
    environment = KEPT_MEMORY | {name: value for name, value in os.environ.items() if name not in (TOKEN, TOKEN_FILE)}
    environment |= thread_environment(order.settings.thread_count)
    environment |= {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
    finished, (reading, writing) = Store(folder / "finished"), os.pipe()
    with os.fdopen(reading, encoding="utf-8") as lines:
        try:
            process = subprocess.Popen(
                # -P: import nothing from the working directory. -u: the worker ends without flushing what was printed.
                [sys.executable, "-P", "-u", "-m", "fateflow.rpc.worker", instructions, str(writing)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if printed else None,
                stderr=subprocess.STDOUT if printed else None,
                errors="replace",
                pass_fds=[writing],
                env=environment,
                start_new_session=True,  # So that Ctrl-C reaches only the server, which then ends the job.
            )
        finally:
            os.close(writing)
        job = JobProcess(process, lines, finished)
        with process:
            relay = threading.Thread(target=_relay, args=(process.stdout or (), printed))
            try:
                relay.start()
                yield job
            finally:
                job.kill()
                relay.join()


def _relay(lines: Iterable[str], printed: Callable[[str], None]) -> None:
    for line in filter(str.strip, lines):
        printed(line.rstrip())


def _write_instructions(order: Order, store: Store, folder: Path) -> Path:
    (folder / "work").mkdir()
    inputs = {role: (str(store.find(file.sha256)), file.name, file.sha256) for role, file in order.inputs.items()}
    instructions = {
        "service": order.service.name,
        "step": order.service.step,
        "settings": order.settings.model_dump(mode="json", exclude_unset=True),
        "inputs": inputs,
        "folder": str(folder / "work"),
        "finished": str(folder / "finished"),
        "checkpoint": str(store.checkpoints / order.job_id),
    }
    (path := folder / "instructions.json").write_text(json.dumps(instructions), encoding="utf-8")
    return path
