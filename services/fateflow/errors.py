"""The kinds of failure. Each has its own exit code, so that a scheduler retries only what a retry can cure."""

import errno
import re

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# As torch, CUDA, cuBLAS, cuSOLVER and cuDNN word it. Only the first has a type of its own.
FULL_GPU = re.compile(r"CUDA (error: )?out of memory|cudaErrorMemoryAllocation|CU[A-Z]+_(STATUS_)?ALLOC(ATION)?_FAILED")


class FateflowError(Exception):
    """A failure with a message for the user. Raised as it is, it means a fault in fateflow."""

    exit_code = 1


class InputError(FateflowError):
    """The input or a setting is wrong. The message names the file, what was found and the fix."""

    exit_code = 2


class DivergedError(FateflowError):
    """Training gave no finite result, even with gentler steps."""

    exit_code = 3


class DeviceError(FateflowError):
    """The requested device is not there."""

    exit_code = 4


class StorageError(FateflowError):
    """A file could not be written, or did not arrive intact."""

    exit_code = 74  # EX_IOERR in sysexits.h


class NotFoundError(FateflowError):
    """A server does not hold the file or the job that was asked for."""

    exit_code = 66  # EX_NOINPUT in sysexits.h


class UnavailableError(FateflowError):
    """The service could not be reached, or went away."""

    exit_code = 75  # EX_TEMPFAIL in sysexits.h


class BusyError(FateflowError):
    """A server's queue or store is full for now."""

    exit_code = 75  # EX_TEMPFAIL: to a scheduler it is the same as no answer.


class TooLargeError(FateflowError):
    """An input is larger than a server's operator allows."""

    exit_code = 73  # EX_CANTCREAT in sysexits.h


class VersionError(FateflowError):
    """The client and the server are not the same code."""

    exit_code = 76  # EX_PROTOCOL in sysexits.h


class AccessError(FateflowError):
    """The server refused the token, or the client refused the server's certificate."""

    exit_code = 77  # EX_NOPERM in sysexits.h


class CancelledError(FateflowError):
    """The job was stopped on request."""

    exit_code = 130  # 128 + SIGINT


class OutOfMemoryError(FateflowError):
    """The job ran out of main or GPU memory, or was killed as the kernel kills such a job."""

    exit_code = 137  # 128 + SIGKILL


class FullGpuError(OutOfMemoryError):
    """More main memory would not help."""


def is_full_gpu(error: BaseException) -> bool:
    is_torchs = type(error).__name__ == "OutOfMemoryError" and not isinstance(error, FateflowError)
    return is_torchs or isinstance(error, FullGpuError) or bool(FULL_GPU.search(str(error)))
