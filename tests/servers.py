"""Real servers and clients in processes of their own, for the tests of the gRPC layer."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import grpc
import psutil
import pytest

from fateflow.io.provenance import write_summary
from fateflow.settings.base import Settings
from fateflow.v1 import files_pb2, files_pb2_grpc, fit_pb2, fit_pb2_grpc, jobs_pb2_grpc

FATEFLOW = Path(sys.executable).with_name("fateflow")
STAND_IN = {"PYTHONPATH": f"{Path(__file__).parent}/rpc/stand_in:{os.environ.get('PYTHONPATH', '')}".rstrip(":")}


def eventually(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.02)
    pytest.fail("It never happened.")


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def status_of(call):
    with pytest.raises(grpc.RpcError) as failure:
        call()
    return failure.value.code()


def digest_of(content):
    return hashlib.sha256(content).hexdigest()


def earlier_results(out, step, name):
    """A folder in which `step` once wrote the file `name`. Returns all that it holds."""
    out.mkdir()
    (out / name).write_text("earlier")
    write_summary(out, step=step, settings=Settings(), inputs={}, libraries=[], warnings=[], results={})
    return contents_of(out)


def contents_of(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


class Command:
    """A `fateflow` command that runs beside the test."""

    def __init__(self, arguments, log, environment, program=(FATEFLOW,)):
        # A background job ignores Ctrl-C and passes that on. A preexec_fn would fork, which gRPC's threads can abort.
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda *_: None)
        own = {name: value for name, value in os.environ.items() if not name.startswith("FATEFLOW_")}
        with log.open("w") as file:
            self.process = subprocess.Popen(
                [*program, *map(str, arguments)],
                stdout=file,
                stderr=file,
                env=own | {name: str(value) for name, value in environment.items()},
            )
        self.log = log

    @property
    def said(self):
        return self.log.read_text()

    def says(self, text):
        eventually(lambda: self.process.poll() is not None or text in self.said)
        assert text in self.said
        return self

    def ends(self, expect=0):
        assert self.process.wait(120) == expect, self.said
        return self.said

    def children(self):
        return psutil.Process(self.process.pid).children()


class Server(Command):
    def ready(self, store):
        self.store, self.address = store, self.logs("serving")["address"]
        self.channel = grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])
        self.files = files_pb2_grpc.FileServiceStub(self.channel)
        self.jobs = jobs_pb2_grpc.JobServiceStub(self.channel)
        return self

    def events(self, name):
        lines = self.said.split("\n")[:-1]
        assert all(line.startswith("{") for line in lines), self.said
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def logs(self, name, count=1):
        return eventually(lambda: self.events(name)[count - 1 :])[0]

    def put(self, content, digest=None):
        digest = digest or digest_of(content)
        starts = range(0, len(content), 2**20)
        self.files.Put(files_pb2.PutRequest(sha256=digest, chunk=content[i : i + 2**20]) for i in starts)
        return digest

    def get(self, digest):
        return b"".join(piece.chunk for piece in self.files.Get(files_pb2.GetRequest(sha256=digest)))

    def fit(self, content, name="counts", **settings):
        """The stream of a fit, of bytes or of a script for the stand-in."""
        digest = self.put(content if isinstance(content, bytes) else json.dumps(content).encode())
        request = fit_pb2.FitServiceRunRequest(counts={"name": name, "sha256": digest}, settings=settings)
        return fit_pb2_grpc.FitServiceStub(self.channel).Run(request)

    def results(self, stream):
        results = [response.event.result for response in stream if response.event.HasField("result")]
        return {file.name: self.get(file.sha256) for file in results}

    def unfinished(self):
        return list(self.store.glob(".*"))


class Site:
    """Starts commands, and ends them all when it closes."""

    def __init__(self, folder, environment):
        self.folder, self.environment, self.started = folder, environment, []

    def start(self, *arguments, kind=Command, program=(FATEFLOW,), **environment):
        log = self.folder / f"{len(self.started)}.log"
        self.started.append(kind(arguments, log, self.environment | environment, program))
        return self.started[-1]

    def serve(self, service, *options, listen="127.0.0.1:0", store=None, **environment):
        store = store or self.folder / f"store-{len(self.started)}"
        arguments = "serve", service, "--listen", listen, "--store", store, *options
        return self.start(*arguments, kind=Server, **{"CUDA_VISIBLE_DEVICES": ""} | environment).ready(store)

    def script(self, name="counts", **script):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(script))
        return path

    def close(self):
        for command in self.started:
            if channel := getattr(command, "channel", None):
                channel.close()
            if command.process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    for child in command.children():
                        child.kill()
                command.process.kill()
                command.process.wait()
