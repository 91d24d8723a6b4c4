"""A server for one service."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from fateflow.errors import InputError
from fateflow.io.provenance import code_version
from fateflow.rpc.access import Access
from fateflow.rpc.address import is_socket
from fateflow.rpc.connection import CALLER_KEY, KEEPALIVE
from fateflow.rpc.credentials import Credentials
from fateflow.rpc.gpus import visible_gpus
from fateflow.rpc.limits import Limits
from fateflow.rpc.order import Order
from fateflow.rpc.owner import OwnerCheck
from fateflow.rpc.schedule import Listener, Schedule
from fateflow.rpc.service import Service
from fateflow.rpc.space import Space
from fateflow.rpc.status import failures_as_status
from fateflow.rpc.store import Store
from fateflow.rpc.transfer import FileServicer
from fateflow.settings.base import available_cores
from fateflow.v1 import files_pb2_grpc, jobs_pb2, jobs_pb2_grpc

CALLS_AT_ONCE = 512  # Each has a thread, and a client makes two at a time. gRPC refuses any more as busy.
GRACE_SECONDS = 5  # For transfers at shutdown. Container engines wait 10 before they kill.
OPEN_ACCESS = Access(None, Credentials())


@contextmanager
def serving(
    service: Service,
    store: Store,
    address: str,
    *,
    limits: Limits | None = None,
    access: Access = OPEN_ACCESS,
    peers: Sequence[str] = (),
) -> Iterator[str]:
    """Serve until the block ends, then stop every job. Yields the address, with the port that 0 stood for.

    With no `limits` it is a task's own server, whose one job has whatever the task was given.
    """
    access.require_safe_on(address)
    space = Space(store, limits)
    files = FileServicer(space, peers, access.credentials)
    schedule = Schedule(space, visible_gpus() if limits and "device" in service.settings.model_fields else [])
    jobs, owner = _JobServicer(service, schedule, files), service.run.containing_service.full_name
    with ThreadPoolExecutor(CALLS_AT_ONCE) as threads:
        # By default gRPC shares a port with any other server that asks for it.
        options = [("grpc.so_reuseport", 0), *([] if is_socket(address) else KEEPALIVE)]
        checks = access.interceptors(address)
        server = grpc.server(threads, None, checks, options, CALLS_AT_ONCE)
        handlers = {
            call.run.name: grpc.unary_stream_rpc_method_handler(
                partial(jobs.run, call), call.request_type.FromString, call.response_type.SerializeToString
            )
            for call in service.calls.values()
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(owner, handlers)])
        jobs_pb2_grpc.add_JobServiceServicer_to_server(jobs, server)
        files_pb2_grpc.add_FileServiceServicer_to_server(files, server)
        health_servicer = health.HealthServicer()
        health_servicer.set(owner, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(health_servicer, server)
        try:
            port = server.add_secure_port(address, access.tls) if access.tls else server.add_insecure_port(address)
        except RuntimeError:
            raise InputError(f"Cannot listen on {address}. It is in use, or not allowed: choose another.") from None
        for check in checks:
            if isinstance(check, OwnerCheck):
                check.port = port
        server.start()
        try:
            yield address if is_socket(address) else f"{address.rpartition(':')[0]}:{port}"
        finally:
            health_servicer.enter_graceful_shutdown()
            schedule.close()
            server.stop(GRACE_SECONDS if limits else None).wait()


class _JobServicer(jobs_pb2_grpc.JobServiceServicer):
    def __init__(self, service: Service, schedule: Schedule, files: FileServicer) -> None:
        self.schedule, self.files, self.space = schedule, files, schedule.space
        self.most_threads = max(1, available_cores() // schedule.slots) if schedule.standing else None
        self.info = jobs_pb2.InfoResponse(service=service.name, version=code_version(service.name))
        if limits := self.space.limits:
            self.info.max_upload_bytes, self.info.max_store_bytes = limits.upload_bytes, limits.store_bytes

    def Info(self, request: jobs_pb2.InfoRequest, context: grpc.ServicerContext) -> jobs_pb2.InfoResponse:
        return self.info

    def Cancel(self, request: jobs_pb2.CancelRequest, context: grpc.ServicerContext) -> jobs_pb2.CancelResponse:
        with failures_as_status(context):
            return jobs_pb2.CancelResponse(stopped=self.schedule.cancel(request.job_id, request.caller))

    def run(self, call: Service, request: Message, context: grpc.ServicerContext) -> Iterator[Message]:
        listener = Listener(dict(context.invocation_metadata()).get(CALLER_KEY, ""))
        if not context.add_callback(lambda: self.schedule.hang_up(listener)):
            return
        with failures_as_status(context):
            order = Order.checked(call, request, self.most_threads)
            with self.space.hold(*order.digests):
                for digest in order.digests:
                    self.space.redeem(digest)
                self.files.gather(order.digests)
                for event in self.schedule.follow(order, listener):
                    yield call.response_type(event=event)
