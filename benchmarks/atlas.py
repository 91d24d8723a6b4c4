"""Projection, and fits of up to a million cells, as tables of docs/benchmarks.md.

usage: python -m benchmarks.atlas [PART...]
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd

import fateflow as ff
from benchmarks.measure import CACHE, FATEFLOW, cost_of, markdown_table, real_data
from benchmarks.planted_atlas import RARE_FATE, planted
from benchmarks.whole_run import command_costs

QUIET = {"threads": 1, "progress": False, "copy": True}
HEADER = ["One thread", "CPU time", "Peak memory", "Results", "Time, Spearman", "Rare fate: found, of which true"]


def projection() -> str:
    """Four fifths of the pancreas are the reference."""
    warnings.simplefilter("ignore")
    pancreas, rng = anndata.read_h5ad(real_data("velocity/pancreas.h5ad")), np.random.default_rng(0)
    is_held = rng.random(pancreas.n_obs) < 0.2
    full, reference = (ff.tl.velocity(cells, **QUIET) for cells in (pancreas, pancreas[~is_held]))
    held, rank = pancreas[is_held].copy(), full.obs["time"][is_held].rank(pct=True).to_numpy()
    thinned, kept = held.copy(), np.minimum(0.4 * rng.lognormal(0, 0.4, held.n_vars), 1)
    for name in ("spliced", "unspliced"):
        thinned.layers[name] = rng.binomial(held.layers[name].toarray().astype(int), kept)
    samples = {
        "The other fifth": held,
        "At 0.4 of the depth, with gene effects of sd 0.4": thinned,
        "With half of the genes": held[:, rng.permutation(held.n_vars)[: held.n_vars // 2]],
        "Late cells thinned out": thinned[rng.random(held.n_obs) > 0.6 * rank],
        "Without Beta": thinned[held.obs["clusters"] != "Beta"],
        "Without Alpha": thinned[held.obs["clusters"] != "Alpha"],
        "Dentate gyrus": anndata.read_h5ad(real_data("velocity/dentate_gyrus_100.h5ad")),
        "Kidney": anndata.read_h5ad(real_data("velocity/kidney_184.h5ad")),
    }
    rows = []
    for name, cells in samples.items():
        placed = ff.tl.project(cells, reference, batch_key="none", **QUIET)
        found, theirs = placed.uns["projection"], full.obs["time"].reindex(placed.obs_names)
        agreement = f"{placed.obs['time'].corr(theirs, 'spearman'):.3f}" if theirs.notna().all() else ""
        sample = found["samples"].iloc[0]
        pace = sample["pace"] + f" ({sample['delay_hours']:.1f} h)" * (sample["pace"] != "unknown")
        rows.append([name, agreement, f"{found['novel_share']:.1%}", pace, ", ".join(found["missing_fates"])])
    quality = markdown_table(["New cells", "Spearman with the full fit", "Novel", "Pace", "Missing fates"], rows)

    costs = []
    for cells in (held, pancreas):
        own, fit = (_seconds(*call) for call in ((ff.tl.project, cells, reference), (ff.tl.velocity, cells)))
        costs.append([f"{cells.n_obs:,}", f"{own:.2f} s", f"{fit:.2f} s", f"{own / fit:.2f}"])
    return quality + "\n\n" + markdown_table(["Cells", "`ff.tl.project`", "`ff.tl.velocity`", "Ratio"], costs)


def sketch() -> str:
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        options = {"All cells": ("--sketch-cells", 0), "A sketch of 15,000": ("--sketch-cells", 15_000)}
        options["A sketch of 3,000"] = ("--sketch-cells", 3000)
        rows = [[title, *_fit(30_000, 1000, Path(name, title), *each)[:3]] for title, each in options.items()]
        times = [_cells(Path(name, title))["time"] for title in options]
    rows = [[*row, f"{own.corr(times[0], 'spearman'):.4f}"] for row, own in zip(rows, times, strict=True)]
    return markdown_table(["30,000 cells x 1,000 genes", *HEADER[1:4], "Spearman with the first"], rows)


def sizes() -> str:
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        rows = [[f"{cells:,} x 2,000", *_fit(cells, 2000, Path(name, str(cells)))] for cells in (10_000, 100_000)]
    return markdown_table(HEADER, rows)


def million() -> str:
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        return markdown_table(HEADER, [["1,000,000 x 1,000", *_fit(1_000_000, 1000, Path(name))]])


def million_to_report() -> str:
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        costs = command_costs(planted(1_000_000, 1000), Path(name))
        rows = [[step, f"{cost.cpu_seconds:,.0f} s", f"{cost.peak_gb:.1f} GB"] for step, cost in costs.items()]
        return markdown_table(HEADER[:3], rows) + "\n\n" + markdown_table(HEADER[3:], [score(Path(name, "fit"))])


def shards() -> str:
    """The stages of a scatter over four shards, of 100,000 cells x 2,000 genes."""
    counts = planted(100_000, 2000)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        posterior, outs = Path(name, "trained", "posterior.h5"), [Path(name, f"shard{at}") for at in range(4)]
        costs = {"Training": _cost("fit", counts, "--out", posterior.parent, "--train-only")}
        for at, out in enumerate(outs, 1):
            costs[f"Shard {at}"] = _cost("place", posterior, counts, "--out", out, "--shard", at, "--shards", len(outs))
        placed = [word for out in outs for word in ("--placed", out / "placed.h5")]
        costs["Gathering"] = _cost("fit", counts, "--posterior", posterior, *placed, "--out", Path(name, "fit"))
    return markdown_table(HEADER[:3], [[stage, *cost] for stage, cost in costs.items()])


def score(folder: Path) -> list[str]:
    """The rare fate is the end in which most cells truly belong to it."""
    cells, size = _cells(folder), sum(path.stat().st_size for path in folder.iterdir()) / 1e9
    is_rare = (cells["true_step"] == RARE_FATE).groupby(cells["stretch"], observed=True)
    found = is_rare.mean().idxmax()
    rare = f"{is_rare.size()[found]:,}, {is_rare.mean()[found]:.0%}" if is_rare.mean()[found] > 0.5 else "no"
    return [f"{size:.1f} GB", f"{cells['time'].corr(cells['true_time'], 'spearman'):.3f}", rare]


def _seconds(function, *arguments) -> float:
    """CPU time, the least of two calls."""
    times = []
    for _ in range(2):
        started = time.process_time()
        function(*arguments, **QUIET)
        times.append(time.process_time() - started)
    return min(times)


def _cost(*words: object) -> list[str]:
    cost = cost_of(FATEFLOW, *words, "--threads", 1)
    return [f"{cost.cpu_seconds:,.1f} s", f"{cost.peak_gb:.2f} GB"]


def _fit(cells: int, genes: int, folder: Path, *options: object) -> list[str]:
    return [*_cost("fit", planted(cells, genes), "--out", folder, "--device", "cpu", *options), *score(folder)]


def _cells(folder: Path) -> pd.DataFrame:
    with h5py.File(folder / "velocity.h5ad") as file:
        return anndata.io.read_elem(file["obs"])


PARTS = {part.__name__: part for part in (projection, sketch, sizes, shards, million, million_to_report)}

if __name__ == "__main__":
    CACHE.mkdir(exist_ok=True)
    if len(parts := sys.argv[1:] or list(PARTS)) == 1:
        print(f"## {parts[0]}\n\n{PARTS[parts[0]]()}\n", flush=True)
    else:
        for part in parts:  # A process each, so that none inherits another's memory.
            subprocess.run([sys.executable, "-m", "benchmarks.atlas", part], check=True)
