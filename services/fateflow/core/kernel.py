"""Compiling a function with numba."""

from collections.abc import Callable
from typing import Any

import numba

from fateflow.core.startup import writable_caches


def kernel(*, fastmath: bool | set[str] = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with a cache that works on a read-only installation. The function releases the GIL."""

    def compiled(function: Callable[..., Any]) -> Any:
        with writable_caches():
            return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath, **options)(function)

    return compiled
