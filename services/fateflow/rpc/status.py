"""Each kind of failure as a gRPC status, and back."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from fateflow import errors
from fateflow.io.paths import without_folders
from fateflow.rpc.credentials import CA_FILE, TOKEN

STATUSES = {
    errors.InputError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.DivergedError: grpc.StatusCode.ABORTED,
    errors.DeviceError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.TooLargeError: grpc.StatusCode.PERMISSION_DENIED,
    errors.StorageError: grpc.StatusCode.DATA_LOSS,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
    errors.BusyError: grpc.StatusCode.RESOURCE_EXHAUSTED,  # gRPC sends the same when it has too many calls.
    errors.VersionError: grpc.StatusCode.UNIMPLEMENTED,
    errors.AccessError: grpc.StatusCode.UNAUTHENTICATED,
    errors.CancelledError: grpc.StatusCode.CANCELLED,
    errors.OutOfMemoryError: grpc.StatusCode.OUT_OF_RANGE,
    errors.FateflowError: grpc.StatusCode.INTERNAL,
}
# gRPC gives UNAVAILABLE for these too, though no retry cures them.
UNTRUSTED = re.compile("CERTIFICATE_VERIFY_FAILED|verification (check )?failed|not in peer certificate", re.IGNORECASE)
NOT_TLS = "WRONG_VERSION_NUMBER"


def as_failure(error: errors.FateflowError | OSError) -> errors.FateflowError:
    if isinstance(error, OSError):
        return errors.StorageError(
            f"The server could not use its disk: {error.strerror or without_folders(str(error))}."
        )
    return error


@contextmanager
def failures_as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except (errors.FateflowError, OSError) as error:
        failure = as_failure(error)
        # gRPC drops a status whose text does not fit in 8 KB of metadata.
        context.abort(STATUSES[type(failure)], str(failure).encode(errors="replace")[:2000].decode(errors="ignore"))


@contextmanager
def status_as_failure(address: str) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            raise _unreachable(address, error.details()) from None
        kind = next((kind for kind, code in STATUSES.items() if code == error.code()), errors.FateflowError)
        raise kind(error.details()) from None


def _unreachable(address: str, details: str) -> errors.FateflowError:
    if UNTRUSTED.search(details):
        return errors.AccessError(
            f"The certificate of {address} is not trusted, or not for that name. "
            f"Set {CA_FILE} to the certificate of the authority that signed it. ({details})"
        )
    if NOT_TLS in details:
        return errors.AccessError(f"{address} does not use TLS. On loopback, unset {TOKEN}(_FILE) and {CA_FILE}.")
    hint = f" If it uses TLS, set {CA_FILE}." if re.search("failed to connect.*(closed|reset)", details) else ""
    return errors.UnavailableError(f"No service answers at {address} ({details}).{hint}")
