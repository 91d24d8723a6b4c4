"""Who may call a server: those who have its token or, with none, its owner. The health check is open to all."""

import hmac
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import grpc

from fateflow.errors import AccessError, InputError
from fateflow.rpc.address import is_local, is_socket
from fateflow.rpc.credentials import TOKEN, TOKEN_FILE, Credentials, read_pem, read_token
from fateflow.rpc.log import log_event
from fateflow.rpc.owner import HEALTH_CHECK, SOCKET_TABLES, OwnerCheck
from fateflow.rpc.status import failures_as_status


@dataclass(frozen=True)
class Access:
    tls: grpc.ServerCredentials | None
    credentials: Credentials  # Callers must have its token, and peers are called with it.

    @classmethod
    def from_files(cls, certificate: Path | None, key: Path | None, token: Path | None, ca: Path | None) -> Self:
        if bool(certificate) != bool(key):
            raise InputError("--tls-cert and --tls-key go together. Give both.")
        return cls(
            _tls(certificate, key) if certificate and key else None,
            Credentials(
                read_token(token, "--token-file") if token else None, read_pem(ca, "--ca-file") if ca else None
            ),
        )

    def require_safe_on(self, address: str) -> None:
        if is_socket(address):
            if self.tls:
                raise InputError("A Unix socket takes no TLS. Leave out --tls-cert, and put it in a private folder.")
        elif not is_local(address) and not (self.tls and self.credentials.token):
            raise InputError(
                f"Other machines can reach {address}, so it needs TLS and a token. "
                "Give --tls-cert, --tls-key and --token-file, or listen on 127.0.0.1."
            )
        elif self.credentials.token and not self.tls:
            raise InputError("A token never travels over plain TCP. Give --tls-cert and --tls-key with --token-file.")
        elif not self.credentials.token and not SOCKET_TABLES[0].exists():
            raise InputError(
                "This system does not tell which user calls over TCP. Listen on unix:PATH, or use a token."
            )

    def interceptors(self, address: str) -> list[grpc.ServerInterceptor]:
        if self.credentials.token:
            return [_TokenCheck(self.credentials.token)]
        return [] if is_socket(address) else [OwnerCheck()]  # A socket's file has permissions of its own.


def _tls(certificate: Path, key: Path) -> grpc.ServerCredentials:
    pair = read_pem(key, "--tls-key"), read_pem(certificate, "--tls-cert")
    try:  # gRPC would only say that it cannot listen.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise InputError(f"{key} is not the key of {certificate}, or has a passphrase. Give its plain key.") from None
    return grpc.ssl_server_credentials([pair])


class _TokenCheck(grpc.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self.expected = f"Bearer {token}".encode()

    def intercept_service(self, proceed: Callable, call: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler:
        given = dict(call.invocation_metadata).get("authorization", "")
        if call.method == HEALTH_CHECK or hmac.compare_digest(given.encode(errors="replace"), self.expected):
            return proceed(call)
        # A handler of streams fits a call of any kind, and reads none of its messages.
        return grpc.stream_stream_rpc_method_handler(_refuse)


def _refuse(_: object, context: grpc.ServicerContext) -> None:
    log_event("call_refused", caller=context.peer())
    with failures_as_status(context):
        raise AccessError(f"The server's token is missing or wrong. Set {TOKEN} or {TOKEN_FILE}.")
