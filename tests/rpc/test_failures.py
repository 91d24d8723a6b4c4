"""How the errors of libraries reach the user."""

import errno
import os

import pytest

from fateflow.rpc.worker import _as_failure


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (type("OutOfMemoryError", (RuntimeError,), {})("Tried to allocate 2 GiB"), 137, "GPU's own memory"),
        (RuntimeError("CUDA error: out of memory\nFor debugging consider ..."), 137, "GPU's own memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"), 137, "GPU's own memory"),
        (RuntimeError("cusolver error: CUSOLVER_STATUS_ALLOC_FAILED"), 137, "GPU's own memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), 137, "Give it more"),
        (RuntimeError(f"write failed: '{os.strerror(errno.EDQUOT)}'\nand more"), 74, "could not write"),
        (RuntimeError("CUDA error: an illegal memory access"), 1, "fault in fateflow"),
    ],
)
def test_a_failure_has_its_own_exit_code_and_one_line(error, code, words):
    failure = _as_failure(error, "fit")
    assert failure.exit_code == code
    assert words in str(failure)
    assert "\n" not in str(failure)
