"""Running numerical tasks side by side. They release the GIL, so plain threads are enough."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def thread_environment(threads: int) -> dict[str, str]:
    """The variables that hold a child process's numerical libraries to this many threads."""
    return dict.fromkeys(THREAD_VARIABLES, str(threads))


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


class Tasks:
    """`work` on each of the items. The other threads start at once, and the caller's joins them in `results`."""

    def __init__(self, work: Callable[[Any], Any], items: Sequence[Any], threads: int) -> None:
        self._work, self._items = work, items
        self._waiting, self._results = iter(range(len(items))), [None] * len(items)
        self._helpers = [_pool(threads - 1).submit(self._take_tasks) for _ in range(min(threads - 1, len(items)))]

    def results(self) -> list[Any]:
        self._take_tasks()
        for helper in self._helpers:
            if not helper.cancel():
                helper.result()
        self._helpers = []
        return self._results

    def _take_tasks(self) -> None:
        for number in self._waiting:
            self._results[number] = self._work(self._items[number])


def map_in_threads(work: Callable[[Any], Any], items: Sequence[Any], threads: int) -> list[Any]:
    return Tasks(work, items, threads).results()
