"""What the benchmarks share: the real data, the cost of a command, and tables."""

import logging
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from fateflow.core.threads import thread_environment

ROOT = Path(__file__).parents[1]
CACHE = ROOT / "benchmarks" / ".cache"  # Not in git.
FATEFLOW = Path(sys.executable).with_name("fateflow")


class Cost(NamedTuple):
    cpu_seconds: float  # Of the command and all its children.
    wall_seconds: float
    peak_gb: float  # Of the largest of those processes.


def real_data(name: str) -> Path:
    if "FATEFLOW_DATA" not in os.environ:
        sys.exit("This benchmark needs real data: set FATEFLOW_DATA (see docs/contributing.md).")
    return Path(os.environ["FATEFLOW_DATA"]).resolve() / name


def simulated(cells: int, genes: int) -> Path:
    """Counts from `fateflow simulate`, kept for the next run."""
    if not (path := CACHE / "simulated" / f"{cells}x{genes}" / "counts.h5ad").is_file():
        cost_of(FATEFLOW, "simulate", "--out", path.parent, "--cells", cells, "--genes", genes)
    return path


def cost_of(*command: object, threads: int = 1) -> Cost:
    """Run a command quietly, and stop with its output if it fails."""
    environment = os.environ | thread_environment(threads)
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(output)
    kilobyte = 1 if sys.platform == "darwin" else 1024
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss * kilobyte / 1e9)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def print_parts(parts: Mapping[str, Callable[[], str]]) -> None:
    """Those that the command line names, or else all, on one thread."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            print(f"## {part}\n\n{parts[part]()}\n", flush=True)
