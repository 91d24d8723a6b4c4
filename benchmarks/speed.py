"""Speed and memory, as the tables of docs/benchmarks.md.

usage: python -m benchmarks.speed [PART...]
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pandas as pd

from benchmarks.measure import CACHE, FATEFLOW, Cost, cost_of, markdown_table, real_data, simulated
from benchmarks.peers import PEERS, peer_result, run_peer

COSTS = ["Time", "CPU time", "Peak memory"]


def compared() -> dict[str, Path]:
    return {
        "Pancreas": real_data("velocity/pancreas.h5ad"),
        "Forebrain": real_data("lineage/forebrain.h5ad"),
        "300 cells": real_data("velocity/sim_dyngen_linear.h5ad"),
    }


def commands() -> str:
    """Whole commands on one thread, against scVelo's dynamical mode."""
    rows, small = [], compared()["300 cells"]
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        run_peer("scvelo_stochastic", small, Path(folder, "peer.npz"))  # Runs on small data warm the caches.
        _fit_on_one_thread(small, Path(folder, "warm"))
        for name, path in compared().items():
            peer = run_peer("scvelo_dynamical", path, peer_result("scvelo_dynamical", path))
            own = _fit_on_one_thread(path, Path(folder, name))
            rows.append([name, *_cells(own)[1:], *_cells(peer)[1:], f"{peer.cpu_seconds / own.cpu_seconds:.1f}"])
    header = ["Start-up included", "`fateflow fit`", "Peak memory", PEERS["scvelo_dynamical"], "Peak memory", "Ratio"]
    return markdown_table(header, rows)


def warm() -> str:
    """The second call in a process, on one thread, against scVelo's stochastic mode with its preprocessing."""
    import anndata
    import numpy as np

    import fateflow as ff

    rows = []
    for name, path in compared().items():
        run_peer("scvelo_stochastic", path, result := peer_result("scvelo_stochastic", path), runs=2)
        for _ in range(2):
            data, started = anndata.read_h5ad(path), time.process_time()
            ff.tl.velocity(data, threads=1, device="cpu", progress=False)
            own = time.process_time() - started
        peer = float(np.load(result)["seconds"])
        rows.append([name, f"{own:.2f} s", f"{peer:.2f} s", f"{peer / own:.2f}"])
    return markdown_table(["Warm, CPU time", "`ff.tl.velocity`", PEERS["scvelo_stochastic"], "Ratio"], rows)


def cycle() -> str:
    """What the search for a ring and its fit cost, against the same fit with no search. The least of three calls."""
    import anndata

    import fateflow as ff

    def seconds(path: Path) -> float:
        data, started = anndata.read_h5ad(path), time.process_time()
        ff.tl.velocity(data, threads=1, device="cpu", progress=False)
        return time.process_time() - started

    rows = []
    for name, path in (compared() | {"5,000 simulated cells": simulated(5000, 1000)}).items():
        pairs = []
        for _ in range(3):
            with mock.patch("fateflow.lineage.course.clearest_cycle", return_value=None):
                without = seconds(path)
            pairs.append((seconds(path), without))
        whole, without = map(min, zip(*pairs, strict=True))
        rows.append([name, f"{whole:.2f} s", f"{without:.2f} s", f"{whole / without - 1:+.0%}"])
    return markdown_table(["Warm, CPU time", "`ff.tl.velocity`", "With no search for a ring", "Cost"], rows)


def velovi() -> str:
    path = compared()["Pancreas"]
    cost = run_peer("velovi", path, peer_result("velovi", path))
    return markdown_table(["Pancreas, start-up included", *COSTS[1:]], [[PEERS["velovi"], *_cells(cost)[1:]]])


def threads() -> str:
    from benchmarks.steps import timed_trainings, training_of

    training, truth = training_of(simulated(10_000, 2000))
    return timed_trainings({"One thread": training, "Two threads": replace(training, threads=2)}, truth, repeats=2)


def atlas() -> str:
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        _fit_row(300, 2000, folder / "fit")  # Warms the caches.
        rows = [_fit_row(cells, 2000, folder / "fit") for cells in (10_000, 100_000)]
        cost = cost_of(
            FATEFLOW, "downstream", folder / "fit", "--out", folder / "downstream", "--threads", 2, threads=2
        )
        cost_of(FATEFLOW, "report", folder, "--out", folder)
        page = (folder / "report.html").stat().st_size / 1e6
    rows.append(["Downstream of that fit", *_cells(cost), ""])
    return markdown_table(["Two threads", *COSTS, "Time, Spearman"], rows) + f"\n\nIts report has {page:.1f} MB."


def million() -> str:
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        return markdown_table(["Two threads", *COSTS, "Time, Spearman"], [_fit_row(1_000_000, 1000, Path(folder))])


def _fit_on_one_thread(counts: Path, folder: Path) -> Cost:
    return cost_of(FATEFLOW, "fit", counts, "--out", folder, "--threads", 1, "--device", "cpu")


def _fit_row(cells: int, genes: int, folder: Path) -> list[str]:
    import h5py

    counts = simulated(cells, genes)
    cost = cost_of(FATEFLOW, "fit", counts, "--out", folder, "--threads", 2, "--device", "cpu", threads=2)
    with h5py.File(folder / "velocity.h5ad") as file:
        found, truth = (pd.Series(file["obs"][name][:]) for name in ("time", "true_time"))
    return [f"Fit of {cells:,} cells x {genes:,} genes", *_cells(cost), f"{found.rank().corr(truth.rank()):.3f}"]


def _cells(cost: Cost) -> list[str]:
    return [f"{cost.wall_seconds:,.0f} s", f"{cost.cpu_seconds:,.1f} s", f"{cost.peak_gb:.1f} GB"]


PARTS = {part.__name__: part for part in (commands, warm, cycle, velovi, threads, atlas, million)}

if __name__ == "__main__":
    CACHE.mkdir(exist_ok=True)
    if len(parts := sys.argv[1:] or list(PARTS)) == 1:
        print(f"## {parts[0]}\n\n{PARTS[parts[0]]()}\n", flush=True)
    else:
        for part in parts:  # A process each, so that none inherits another's memory.
            subprocess.run([sys.executable, "-m", "benchmarks.speed", part], check=True)
