"""Each step through each interface, beside its fastest peer. Or the commands, beside those of an earlier release.

usage: python -m benchmarks.interfaces [--cells N...] [--ways WAY...] [--release ITS_SERVICES_FOLDER]
"""

import argparse
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anndata
import pandas as pd
import psutil

import fateflow as ff
from benchmarks.measure import CACHE, FATEFLOW, cost_of, markdown_table, real_data
from benchmarks.planted_atlas import planted
from benchmarks.spatial import read_slide
from benchmarks.whole_run import commands, pipeline_seconds
from fateflow.core.threads import thread_environment

INPUTS = {
    100: partial(real_data, "velocity/dentate_gyrus_100.h5ad"),
    300: partial(real_data, "velocity/sim_dyngen_linear.h5ad"),
    3700: partial(real_data, "velocity/pancreas.h5ad"),
    100_000: partial(planted, 100_000, 2000),
}
# A map's cost follows its spots, genes and modules, and not the fit's cells. `benchmarks.spatial` times its peer.
SLIDES = {"dentate_gyrus_100.h5ad": "spatial/visium_hippocampus"}
SERVICES = {
    "fit": "fit",
    "project": "fit",
    "downstream": "downstream",
    "uncertainty": "uncertainty",
    "spatial": "spatial",
}
ROWS = [
    "prepare",
    "fit",
    "project",
    "graph",
    "fates",
    "downstream",
    "uncertainty",
    "spatial",
    "report",
    "Nextflow itself",
]
PEER_SECONDS = 400  # A peer's step is stopped then.

Times = Iterator[tuple[str, float | str]]  # CPU seconds by step, as each is done.


def slide_for(counts: Path) -> Path | None:
    return real_data(SLIDES[counts.name]) if counts.name in SLIDES else None


def all_commands(counts: Path, folder: Path) -> dict[str, list[object]]:
    """Those of a default run, then the same cells projected onto their fit, and any slide."""
    more = {"project": folder / "prepare" / "counts.h5ad", "spatial": slide_for(counts)}
    return commands(counts, folder) | {
        step: [FATEFLOW, step, folder / "fit", source, "--threads", 1, "--out", folder / step]
        for step, source in more.items()
        if source
    }


def function(counts: Path, _: Path) -> Times:
    """In a process that has made each call before, from an AnnData in memory."""
    list(_calls(INPUTS[300]()))
    yield from _calls(counts)


def _calls(counts: Path) -> Times:
    quiet = {"threads": 1, "progress": False}

    def seconds(call: Callable[..., object], *cells: anndata.AnnData, **options: object) -> float:
        started = time.process_time()
        call(*cells, **options)
        return time.process_time() - started

    cells, started = anndata.read_h5ad(counts), time.process_time()
    cells = ff.pp.prepare(cells, **quiet)
    yield "prepare", time.process_time() - started
    unfitted = cells.copy()
    yield "fit", seconds(ff.tl.velocity, cells, **quiet)
    yield "project", seconds(ff.tl.project, unfitted, cells, **quiet)
    del unfitted
    yield "graph", seconds(ff.tl.velocity_graph, cells, **quiet)
    yield "fates", seconds(ff.tl.fates, cells, threads=1) + seconds(ff.tl.drivers, cells, threads=1)
    yield "uncertainty", seconds(ff.tl.uncertainty, cells, data_type="droplet", **quiet)
    if path := slide_for(counts):
        slide = read_slide(path)
        spots = anndata.AnnData(slide.counts, var=slide.genes, obsm={"spatial": slide.points})
        importlib.import_module("cell2location")
        yield "spatial", seconds(ff.tl.spatial, spots, cells, **quiet)


def command(counts: Path, folder: Path) -> Times:
    for step, words in all_commands(counts, folder).items():
        yield step, cost_of(*words).cpu_seconds


def server(counts: Path, folder: Path) -> Times:
    """The client, with its upload and download, and a server that is already up."""
    steps = all_commands(counts, folder)
    if not (folder / "prepare").exists():
        cost_of(*steps["prepare"])
    for step in filter(steps.get, SERVICES):
        with tempfile.TemporaryDirectory(dir=CACHE) as store:
            serve = [FATEFLOW, "serve", SERVICES[step], "--store", store, "--listen", "127.0.0.1:0"]
            with psutil.Popen(serve, stderr=subprocess.PIPE) as process:
                try:
                    address, before = json.loads(process.stderr.readline())["address"], sum(process.cpu_times()[:4])
                    client = cost_of(*steps[step], "--server", address).cpu_seconds
                    yield step, client + sum(process.cpu_times()[:4]) - before
                finally:
                    process.terminate()


def pipeline(counts: Path, folder: Path) -> Times:
    options: list[object] = ["--outdir", folder / "run"]
    if slide := slide_for(counts):
        pd.DataFrame({"slide": ["slide"], "path": [slide]}).to_csv(sheet := folder / "slides.csv", index=False)
        options += ["--slides", sheet]
    for name, seconds in pipeline_seconds(counts, *options).items():
        yield name if " " in name else name.lower(), seconds
    again = ["--reference_fit", folder / "run" / "fit", "--keep_doublets", "--stop_after", "fit"]
    yield "project", pipeline_seconds(folder / "run" / "prepare" / "counts.h5ad", *again)["PROJECT"]


def peer(counts: Path, _: Path) -> Times:
    for steps in (["prepare"], ["fit", "graph", "fates"]):
        words = [sys.executable, "-m", "benchmarks.peer_steps", INPUTS[300](), counts, str(PEER_SECONDS), *steps]
        ended = subprocess.run(words, env=os.environ | thread_environment(1), capture_output=True, text=True)
        done = list(map(float, ended.stdout.split()))
        yield from zip(steps, done, strict=False)
        if len(done) < len(steps):
            print(ended.stderr, file=sys.stderr)
            yield steps[len(done)], f"over {PEER_SECONDS}" if ended.returncode == -signal.SIGPROF else "failed"


def measured(way: str, counts: Path, folder: Path) -> dict[str, str]:
    """What was timed before a failure is kept, and so are the other ways."""
    spent = {}
    try:
        for step, seconds in WAYS[way](counts, folder):
            spent[step] = seconds if isinstance(seconds, str) else f"{seconds:.2f}"
            print(counts.stem, way, step, spent[step], file=sys.stderr)
    except (Exception, SystemExit):
        traceback.print_exc()
        spent["A later step"] = "failed"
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
            table = pd.DataFrame({way: measured(way, INPUTS[cells](), Path(name)) for way in options.ways})
        table = table.reindex([*ROWS, "A later step"]).dropna(how="all").fillna("")
        print(markdown_table([f"{cells:,} cells, CPU s", *table], table.itertuples()), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
