"""A server's jobs. They wait their turn, run whether or not a caller listens, and are run once."""

import itertools
import logging
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from fateflow.errors import BusyError, CancelledError, FateflowError, NotFoundError, UnavailableError
from fateflow.io.paths import without_folders
from fateflow.rpc.log import log_event
from fateflow.rpc.order import Order
from fateflow.rpc.records import load_record, save_record
from fateflow.rpc.runner import JobProcess, job_process
from fateflow.rpc.space import Space
from fateflow.rpc.status import STATUSES, as_failure
from fateflow.rpc.store import WORKING, flush_to_disk
from fateflow.v1.jobs_pb2 import JobEvent, Notice

logger = logging.getLogger(__name__)

SHUTTING_DOWN = "the server is shutting down"


@dataclass(eq=False)
class Listener:
    """One Run call."""

    caller: str
    gone: bool = False


@dataclass(eq=False)
class Entry:
    """One job, from its first request until it has ended and its last listener has left."""

    job_id: str
    events: list[JobEvent] = field(default_factory=list)
    listeners: list[Listener] = field(default_factory=list)
    holds: ExitStack = field(default_factory=ExitStack)  # On its inputs, checkpoint and results.
    process: JobProcess | None = None
    failure: FateflowError | None = None  # Set before the end, it stops the job.
    ended: bool = False


class Schedule:
    """It runs a job on each of `gpus`, or one at a time if there are none."""

    def __init__(self, space: Space, gpus: Sequence[str]) -> None:
        self.space, self.store, self.standing = space, space.store, space.limits is not None
        self._free: list[str | None] = [*gpus] or [None]
        self.slots = len(self._free)
        self._changed = threading.Condition()  # Guards everything here, and every Entry.
        self._entries: dict[str, Entry] = {}  # Those that have not ended.
        self._waiting: list[Entry] = []
        self._closed = False

    def follow(self, order: Order, listener: Listener) -> Iterator[JobEvent]:
        """Start the job, attach to it or find its record, and yield its events from the first."""
        with self._attached(order, listener) as (entry, remark):
            yield JobEvent(job_id=entry.job_id)
            if remark:
                yield JobEvent(notice=Notice(text=remark))
            seen, ended = 0, False
            while not ended:
                with self._changed:
                    while len(entry.events) == seen and not entry.ended and not listener.gone:
                        self._changed.wait()
                    fresh, seen, ended = entry.events[seen:], len(entry.events), entry.ended
                if listener.gone:
                    raise CancelledError("The caller has left the job.")
                for event in _without_stale_progress(fresh):
                    if event.HasField("result"):
                        self.space.promise(event.result.sha256)
                    yield event
            if entry.failure:
                raise type(entry.failure)(str(entry.failure))

    def hang_up(self, listener: Listener) -> None:
        with self._changed:
            listener.gone = True
            self._changed.notify_all()

    def cancel(self, job_id: str, caller: str) -> bool:
        """With a `caller`, the job goes on if any other listens to it. Returns whether it was stopped."""
        with self._changed:
            if not (entry := self._entries.get(job_id)):
                raise NotFoundError(f"No job {job_id[:80]} is waiting or running.")
            for listener in (each for each in entry.listeners if caller and each.caller == caller):
                self.hang_up(listener)  # At once, or two who leave together would each keep the job for the other.
            if caller and not all(listener.gone for listener in entry.listeners):
                return False
            self._stop(entry, CancelledError("The job was cancelled."))
            return True

    def close(self) -> None:
        """Stop every job, and take no more. Their checkpoints stay."""
        with self._changed:
            self._closed = True
            for entry in self._entries.values():
                self._stop(entry, UnavailableError(SHUTTING_DOWN))
            self._changed.wait_for(lambda: not self._entries)

    def _stop(self, entry: Entry, reason: FateflowError) -> None:
        entry.failure = entry.failure or reason
        if entry.process:
            entry.process.kill()
        self._changed.notify_all()

    @contextmanager
    def _attached(self, order: Order, listener: Listener) -> Iterator[tuple[Entry, str]]:
        job_id = order.job_id
        with self._changed:
            while (entry := self._entries.get(job_id)) and entry.failure:  # It is being stopped: start it anew.
                self._changed.wait()
            if self._closed:
                raise UnavailableError(SHUTTING_DOWN)
            if entry:
                log_event("job_attached", job=job_id)
                remark = "The server already has this job. Following it."
            elif entry := self._recorded(job_id):
                log_event("result_reused", job=job_id)
                remark = "The server has run this job before. These are its stored results."
            else:
                ahead, entry = len(self._entries), self._enqueue(order)
                remark = f"Waiting for the server. Jobs ahead: {ahead}." if ahead >= self.slots else ""
            entry.listeners.append(listener)
        try:
            yield entry, remark
        finally:
            with self._changed:
                entry.listeners.remove(listener)
                self._release(entry)

    def _recorded(self, job_id: str) -> Entry | None:
        events = load_record(self.store, job_id)
        digests = [event.result.sha256 for event in events if event.HasField("result")]
        with ExitStack() as holds:
            holds.enter_context(self.space.hold(job_id, *digests))
            if digests and all(map(self.store.has, digests)):
                return Entry(job_id, events, holds=holds.pop_all(), ended=True)
        return None

    def _enqueue(self, order: Order) -> Entry:
        if self.space.limits and len(self._entries) >= self.slots + self.space.limits.queue:
            log_event("busy", job=order.job_id)
            raise BusyError("The server is busy: its queue is full. Try again later.")
        with ExitStack() as holds:
            holds.enter_context(self.space.hold(order.job_id, *order.digests))
            for digest in order.digests:
                self.store.find(digest)
            entry = Entry(order.job_id, holds=holds.pop_all())
        self._entries[entry.job_id] = entry
        self._waiting.append(entry)
        log_event("job_queued", job=entry.job_id)
        threading.Thread(target=self._see_through, args=(entry, order)).start()
        return entry

    def _release(self, entry: Entry) -> None:
        if entry.ended and not entry.listeners:
            entry.holds.close()
            self.space.trim()

    def _see_through(self, entry: Entry, order: Order) -> None:
        failure, start = None, time.monotonic()
        try:
            with self._turn(entry) as gpu:
                self._run(entry, order, gpu)
        except (FateflowError, OSError) as error:
            failure = as_failure(error)
        except Exception as error:  # The listeners must not wait for ever.
            logger.exception("The server failed to run a job.")
            cause = without_folders(repr(error))
            failure = FateflowError(f"The server failed with {cause}. This is a fault in fateflow: please report it.")
        with self._changed:
            entry.failure, entry.ended = failure and (entry.failure or failure), True
            del self._entries[entry.job_id]
            self._changed.notify_all()
            status = STATUSES[type(entry.failure)].name if entry.failure else "OK"
            seconds, reason = round(time.monotonic() - start, 1), entry.failure and str(entry.failure)
            log_event("job_ended", job=entry.job_id, status=status, reason=reason, seconds=seconds)
            self._release(entry)

    @contextmanager
    def _turn(self, entry: Entry) -> Iterator[str | None]:
        with self._changed:
            self._changed.wait_for(lambda: entry.failure or (self._free and self._waiting[0] is entry))
            self._waiting.remove(entry)
            self._changed.notify_all()
            if entry.failure:
                raise entry.failure
            gpu = self._free.pop(0)
        try:
            yield gpu
        finally:
            with self._changed:
                self._free.append(gpu)

    def _run(self, entry: Entry, order: Order, gpu: str | None) -> None:
        def printed(text: str) -> None:
            log_event("job_output", job=entry.job_id, text=text)

        self.space.trim()
        self.store.checkpoints.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=WORKING, dir=self.store.folder) as folder,
            job_process(order, self.store, Path(folder), gpu, printed if self.standing else None) as process,
        ):
            log_event("job_started", job=entry.job_id, gpu=gpu, threads=order.settings.thread_count)
            try:
                with self._changed:
                    entry.process = process
                    if entry.failure:
                        raise entry.failure
                for event in process.events():
                    if event.HasField("result"):
                        self._keep(entry, process.finished.path(event.result.sha256))
                    with self._changed:
                        entry.events.append(event)
                        self._changed.notify_all()
            finally:
                with self._changed:
                    entry.process = None
        with suppress(OSError):  # The results are whole, and a full disk should not take them from the caller.
            if self.standing:
                save_record(self.store, entry.job_id, entry.events)
            for path in self.store.checkpoints.glob(f"{entry.job_id}*"):
                path.unlink()

    def _keep(self, entry: Entry, result: Path) -> None:
        entry.holds.enter_context(self.space.hold(result.name))
        if result.exists():  # Otherwise an earlier result had the same content.
            if self.standing:
                flush_to_disk(result)
            result.replace(self.store.path(result.name))


def _without_stale_progress(events: list[JobEvent]) -> Iterator[JobEvent]:
    for event, following in itertools.pairwise([*events, JobEvent()]):
        if not (event.HasField("progress") and event.progress.stage == following.progress.stage):
            yield event
