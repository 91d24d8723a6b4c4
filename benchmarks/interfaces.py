"""Each step through each interface, beside its fastest peer. Or the commands, beside those of an earlier release.

usage: python -m benchmarks.interfaces [--cells N...] [--ways WAY...] [--release ITS_SERVICES_FOLDER]
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import anndata
import pandas as pd
import psutil

import fateflow as ff
from benchmarks.measure import CACHE, FATEFLOW, cost_of, markdown_table, real_data
from benchmarks.planted_atlas import planted
from benchmarks.whole_run import command_costs, commands, pipeline_seconds
from fateflow.core.threads import thread_environment

INPUTS = {
    300: partial(real_data, "velocity/sim_dyngen_linear.h5ad"),
    3700: partial(real_data, "velocity/pancreas.h5ad"),
    100_000: partial(planted, 100_000, 2000),
}
ROWS = ["prepare", "fit", "graph", "fates", "downstream", "uncertainty", "report", "Nextflow itself"]
PEER_SECONDS = 150  # A peer's step is stopped then.


def function(counts: Path, _: Path) -> dict[str, float]:
    """In a process that has made each call before, from an AnnData in memory."""
    quiet, spent = {"threads": 1, "progress": False}, {}

    def timed(step: str, call: Callable[..., object], *cells: anndata.AnnData, **options: object) -> object:
        started = time.process_time()
        result = call(*cells, **options)
        spent[step] = time.process_time() - started
        return result

    for path in (INPUTS[300](), counts):
        cells = timed("prepare", ff.pp.prepare, anndata.read_h5ad(path), **quiet)
        timed("fit", ff.tl.velocity, cells, **quiet)
        timed("graph", ff.tl.velocity_graph, cells, **quiet)
        timed("fates", lambda cells: (ff.tl.fates(cells, threads=1), ff.tl.drivers(cells, threads=1)), cells)
        timed("uncertainty", ff.tl.uncertainty, cells, data_type="droplet", **quiet)
    return spent


def command(counts: Path, folder: Path) -> dict[str, float]:
    return {step: cost.cpu_seconds for step, cost in command_costs(counts, folder).items()}


def server(counts: Path, folder: Path) -> dict[str, float]:
    """The client, with its upload and download, and a server that is already up."""
    steps, spent = commands(counts, folder), {}
    if not (folder / "prepare").exists():
        cost_of(*steps["prepare"])
    for step in ("fit", "downstream", "uncertainty"):
        with tempfile.TemporaryDirectory(dir=CACHE) as store:
            serve = [FATEFLOW, "serve", step, "--store", store, "--listen", "127.0.0.1:0"]
            with psutil.Popen(serve, stderr=subprocess.PIPE) as process:
                try:
                    address, before = json.loads(process.stderr.readline())["address"], sum(process.cpu_times()[:4])
                    client = cost_of(*steps[step], "--server", address).cpu_seconds
                    spent[step] = client + sum(process.cpu_times()[:4]) - before
                finally:
                    process.terminate()
    return spent


def pipeline(counts: Path, _: Path) -> dict[str, float]:
    return {name if " " in name else name.lower(): seconds for name, seconds in pipeline_seconds(counts).items()}


def peer(counts: Path, _: Path) -> dict[str, float | str]:
    spent: dict[str, float | str] = {}
    for steps in (["prepare"], ["fit", "graph", "fates"]):
        words = [sys.executable, "-m", "benchmarks.peer_steps", INPUTS[300](), counts, str(PEER_SECONDS), *steps]
        ended = subprocess.run(words, env=os.environ | thread_environment(1), capture_output=True, text=True)
        spent |= {step: float(line) for step, line in zip(steps, ended.stdout.split(), strict=False)}
        if ended.returncode == -signal.SIGPROF:
            spent[next(step for step in steps if step not in spent)] = f"over {PEER_SECONDS}"
        elif ended.returncode:
            print(ended.stderr, file=sys.stderr)  # The other interfaces' times are kept.
            spent[next(step for step in steps if step not in spent)] = "failed"
    return spent


def against_release(counts: Path, folder: Path, release: Path) -> str:
    """The two take turns, step by step, and each reads its own earlier results."""
    old, new, rows = commands(counts, folder / "old"), commands(counts, folder / "new"), []
    for step in new:
        costs = cost_of("env", f"PYTHONPATH={release}", *old[step]), cost_of(*new[step])
        rows.append([step, *(f"{cost.cpu_seconds:.1f} s, {cost.peak_gb:.2f} GB" for cost in costs)])
    return markdown_table([counts.stem, "The release", "Now"], rows)


WAYS = {way.__name__: way for way in (command, server, pipeline, peer, function)}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cells", nargs="+", type=int, choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--release", type=Path)
    options = parser.parse_args()
    CACHE.mkdir(exist_ok=True)
    for cells in options.cells:
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            if options.release:
                print(against_release(INPUTS[cells](), Path(name), options.release), end="\n\n", flush=True)
                continue
            table = pd.DataFrame({way: WAYS[way](INPUTS[cells](), Path(name)) for way in options.ways}, ROWS)
        table = (
            table.dropna(how="all").fillna("").map(lambda value: value if isinstance(value, str) else f"{value:.2f}")
        )
        print(markdown_table([f"{cells:,} cells, CPU s", *table], table.itertuples()), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
