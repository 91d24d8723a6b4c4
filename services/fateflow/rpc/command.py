"""The commands `fateflow serve` and `fateflow health`, and the options that the services' commands share."""

import argparse
import os
import signal
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from fateflow.errors import InputError, UnavailableError
from fateflow.io.provenance import code_version
from fateflow.rpc.address import is_local, is_socket
from fateflow.rpc.credentials import CA_FILE, TOKEN, TOKEN_FILE, Credentials
from fateflow.rpc.limits import Limits
from fateflow.rpc.log import log_as_json, log_event

SERVICES = ("fit", "downstream", "uncertainty", "spatial")


def add_server_option(parser: argparse.ArgumentParser, service: str) -> None:
    text = f"Send the job to a running 'fateflow serve {service}'. It reads {TOKEN} or {TOKEN_FILE}, and {CA_FILE}."
    parser.add_argument("--server", metavar="ADDRESS", help=text)


def add_checkpoints_option(parser: argparse.ArgumentParser) -> None:
    text = "A folder that outlives this task, from which a stopped run goes on. Unset: .checkpoints in --out."
    parser.add_argument("--checkpoints", metavar="DIR", help=text)


def register(commands: argparse._SubParsersAction) -> None:
    summary = "Keep a service up, for commands that are given --server."
    parser = commands.add_parser("serve", help=summary, description=summary)
    parser.add_argument("service", choices=SERVICES)
    parser.add_argument(
        "--listen",
        metavar="ADDRESS",
        default="127.0.0.1:50051",
        help="HOST:PORT or unix:PATH. With no token it serves only you. Off loopback it needs TLS and a token. "
        "Default: %(default)s.",
    )
    parser.add_argument(
        "--store", metavar="DIR", type=Path, help="Folder for uploads, checkpoints and results. Unset: a temporary one."
    )
    for option, text in {
        "--tls-cert": "The server's certificate and its chain, as PEM.",
        "--tls-key": "The certificate's private key, as PEM.",
        "--token-file": "Holds the token that callers must give, and that peers are given.",
        "--ca-file": "The authority that signed the peers' certificates. Unset: the public ones.",
    }.items():
        parser.add_argument(option, metavar="FILE", type=Path, help=text)
    parser.add_argument(
        "--peer",
        metavar="HOST:PORT",
        action="append",
        default=[],
        help="A server to fetch missing inputs from, such as the fit's. Repeat it for more.",
    )
    Limits.add_options(parser)
    parser.set_defaults(run=_serve)

    summary = "Exit with 0 if a server is serving."
    parser = commands.add_parser("health", help=summary, description=f"{summary} It reads {CA_FILE}.")
    parser.add_argument("address", metavar="ADDRESS", help="HOST:PORT or unix:PATH.")
    parser.set_defaults(run=_check_health)


def _serve(options: argparse.Namespace) -> None:
    from fateflow.rpc.access import Access
    from fateflow.rpc.server import serving
    from fateflow.rpc.service import service_named
    from fateflow.rpc.store import Store

    limits, service = Limits.from_options(options), service_named(options.service)
    access = Access.from_files(options.tls_cert, options.tls_key, options.token_file, options.ca_file)
    access.require_safe_on(options.listen)
    for peer in options.peer:
        is_local(peer)  # Refuses a malformed address.
    log_as_json()
    usual_mask = os.umask(0o077)  # No one else may read the store, even in an open folder, or use the socket.
    with ExitStack() as stack:
        folder = options.store or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fateflow-")))
        try:
            stack.enter_context((store := Store(folder)).claimed())
        except OSError as error:
            raise InputError(f"Cannot keep a store in {folder}: {error.strerror}. Choose another --store.") from None
        address = stack.enter_context(
            serving(service, store, options.listen, limits=limits, access=access, peers=options.peer)
        )
        if access.credentials.token and is_socket(address):
            Path(urlsplit(address).path).chmod(0o777 & ~usual_mask)
        with suppress(SystemExit, KeyboardInterrupt):  # SIGTERM and Ctrl-C, which are how a server is meant to end.
            log_event(
                "serving",
                service=service.name,
                address=address,
                version=code_version(service.name),
                **limits.model_dump(),
            )
            while True:
                time.sleep(1)  # signal.pause() would miss a signal that another thread received.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        log_event("stopping")
    log_event("stopped")


def _check_health(options: argparse.Namespace) -> None:
    from fateflow.rpc.connection import connect

    with connect(options.address, Credentials.from_environment()) as connection:
        if not connection.is_serving():
            raise UnavailableError(f"{options.address} is shutting down.")
    print(f"{options.address} is serving.")
