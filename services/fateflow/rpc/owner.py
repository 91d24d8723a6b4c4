"""A server with no token serves only the user who started it. Linux tells whose socket a loopback call comes from."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from fateflow.errors import AccessError
from fateflow.rpc.log import log_event
from fateflow.rpc.status import failures_as_status

HEALTH_CHECK = "/grpc.health.v1.Health/Check"
SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))  # proc_net(5)
READINGS = 3  # The tables are no snapshot, and a reading can skip a row while other sockets close.
_HANDLERS = {
    "unary_unary": grpc.unary_unary_rpc_method_handler,
    "unary_stream": grpc.unary_stream_rpc_method_handler,
    "stream_unary": grpc.stream_unary_rpc_method_handler,
    "stream_stream": grpc.stream_stream_rpc_method_handler,
}


class OwnerCheck(grpc.ServerInterceptor):
    port = 0  # The server's, once it listens.

    def intercept_service(self, proceed: Callable, call: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler | None:
        if (handler := proceed(call)) is None or call.method == HEALTH_CHECK:
            return handler
        kind = next(kind for kind in _HANDLERS if getattr(handler, kind))

        def answer(request: object, context: grpc.ServicerContext) -> Any:
            self._require_owner(context)
            return getattr(handler, kind)(request, context)

        return _HANDLERS[kind](answer, handler.request_deserializer, handler.response_serializer)

    def _require_owner(self, context: grpc.ServicerContext) -> None:
        ports = int(context.peer().rpartition(":")[2]), self.port
        if not any(set(_users_of(*ports)) == {os.geteuid()} for _ in range(READINGS)):
            log_event("call_refused", caller=context.peer())
            with failures_as_status(context):
                raise AccessError(
                    "This server has no token, so it serves only the user who started it. "
                    "To share it, start it with --token-file, --tls-cert and --tls-key."
                )


def _users_of(own_port: int, other_port: int) -> Iterator[int | None]:
    """The user of each socket between these ports. One that was closed shows root and no inode, and is nobody's."""
    for table in SOCKET_TABLES:
        with suppress(FileNotFoundError):  # IPv6 is off.
            for _, own, other, _, _, _, _, user, _, inode, *_ in map(str.split, table.read_text().splitlines()[1:]):
                if own.endswith(f":{own_port:04X}") and other.endswith(f":{other_port:04X}"):
                    yield int(user) if int(inode) else None
