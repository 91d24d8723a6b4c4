"""Running a step through its service, and ending with real files."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fateflow.errors import InputError
from fateflow.io.outputs import step_output
from fateflow.io.paths import PathLike, require_regular_file
from fateflow.rpc.call import Call
from fateflow.rpc.connection import connect
from fateflow.rpc.credentials import Credentials
from fateflow.rpc.rescue import CHECKPOINT_FOLDER, remove_rescued, rescue
from fateflow.rpc.server import serving
from fateflow.rpc.service import Service
from fateflow.rpc.store import Store
from fateflow.settings.base import ComputeSettings


def run_step(
    service: Service,
    inputs: Mapping[str, Path],
    settings: ComputeSettings,
    out: Path,
    server: str | None = None,
    checkpoints: PathLike | None = None,
) -> None:
    """Run the step on `server`, or else on a server of its own that lives as long as this call."""
    if server is not None and checkpoints is not None:
        raise InputError("--checkpoints does not go with --server, which keeps them in its store. Leave one out.")
    for path in inputs.values():
        require_regular_file(path)
    # A fit hands back the posterior that it was given.
    copied = [path for role, path in inputs.items() if (service.step, role) == ("fit", "posterior")]
    with step_output(out, service.step, set(inputs.values()) - set(copied), copied=copied) as staging:
        call = Call(service, inputs, settings, staging)
        try:
            if server is None:
                with _checkpoint_folder(checkpoints, out) as folder:
                    _make_privately(call, folder)
            else:
                call.make_remotely(server, Credentials.from_environment())
        except BaseException:
            with suppress(OSError):  # The job's own failure is the one to report.
                rescue(staging, out, service.step, inputs.values())
            raise
    remove_rescued(out, service.step, inputs.values())


def _make_privately(call: Call, checkpoints: Path) -> None:
    with ExitStack() as stack:
        # On the results' disk, and with links to the inputs, so that no large file is ever copied.
        store = Store(Path(stack.enter_context(tempfile.TemporaryDirectory(dir=call.staging))), checkpoints)
        for digest, path in call.paths.items():
            store.path(digest).symlink_to(path.resolve())
        # Not TMPDIR, which schedulers set to paths longer than the 107 bytes that a socket's may have.
        with tempfile.TemporaryDirectory(prefix="fateflow-", dir="/tmp") as folder:
            address = stack.enter_context(serving(call.service, store, f"unix:{folder}/socket"))
            connection = stack.enter_context(connect(address, Credentials()))
            connection.info()
        # The connection outlives the socket's name, so not even SIGKILL leaves that behind.
        call.make(connection, store)


@contextmanager
def _checkpoint_folder(given: PathLike | None, out: Path) -> Iterator[Path]:
    if given is not None and re.match(r"[a-z0-9]+://", os.fspath(given)):
        raise InputError(f"--checkpoints {given} is not a folder. Mount the bucket, and give the path of the mount.")
    folder = out / CHECKPOINT_FOLDER if given is None else Path(given)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --checkpoints.") from None
    try:
        yield folder
    finally:
        if given is None:
            with suppress(OSError):  # It holds a checkpoint.
                folder.rmdir()
