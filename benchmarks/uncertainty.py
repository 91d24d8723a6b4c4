"""The figures of uncertainty. Name the parts to run (speed, hills, lags, seeds, scale), or none for all.

Bargaje, Moignard and Stumpf get 5 clusters, and Treutlein 4. Stumpf's E14 cells need `--max-silent-per-cell 0.7`.
Treutlein's table has 100 transcription factors, which are not the paper's genes.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import fateflow as ff
from benchmarks import uncertainty_support as support
from benchmarks.measure import FATEFLOW, cost_of, markdown_table, real_data
from fateflow.core.neighbours import leiden_clusters, nearest_neighbours
from fateflow.landscape.agreement import adjusted_rand_index
from fateflow.landscape.clustering import Search, random_start
from fateflow.landscape.experiment import Experiment
from fateflow.landscape.lag import NO_LAG, UNCERTAINTY_LEADS, VELOCITY_LEADS, measure_lags
from fateflow.landscape.summary import summarise

SEEDS = 10


def table_experiment(name: str, **options: object) -> Experiment:
    return support.experiment_of(real_data(f"uncertainty/{name}.csv"), clustering_seeds=1, **options)


def speed() -> str:
    """Both start from the same random labels, so they do the same rounds."""
    selection = table_experiment("bargaje2017", data_type="ct").selection
    counts, grid = selection.counts, selection.grid
    Search(counts, grid, 1, "steadied").cluster(2, np.random.default_rng(0))  # Loads the compiled code.

    def ours(rng: np.random.Generator) -> np.ndarray:
        return Search(counts, grid, 50, "steadied").cluster(5, rng)

    def plain(rng: np.random.Generator) -> np.ndarray:
        starts = [random_start(len(counts), 5, rng) for _ in range(50)]
        runs = np.array([support.plain_greedy_run(counts, grid.log_p, start)[0] for start in starts])
        return support.plain_consensus(runs, 5, rng)

    rows = []
    for seed in range(3):
        seconds, labels = [], []
        for cluster in (plain, ours):
            started = time.process_time()
            labels.append(cluster(np.random.default_rng(seed)))
            seconds.append(time.process_time() - started)
        ratio, agreement = seconds[0] / seconds[1], adjusted_rand_index(*labels)
        rows.append([seed, *(f"{each:.2f}" for each in seconds), f"{ratio:.1f}", f"{agreement:.3f}"])
    return markdown_table(["Seed", "Plain NumPy, CPU s", "fateflow, CPU s", "Ratio", "ARI between them"], rows)


def hills() -> str:
    bargaje = table_experiment("bargaje2017", data_type="ct", clusters=5)
    cases = {
        "Bargaje, 5 clusters": bargaje,
        "Bargaje, 5, `--clustering consensus`": with_settings(bargaje, clustering="consensus"),
        "Bargaje, 9 clusters": with_settings(bargaje, clusters=9),
        "Bargaje, Leiden": bargaje,
        "Moignard, 5 clusters": table_experiment("moignard2013", data_type="ct", clusters=5),
        "Stumpf E14, 5 clusters": table_experiment(
            "stumpf2017_e14", data_type="ct", clusters=5, max_silent_per_cell=0.7
        ),
        "The same, `--ct-limit 28`": table_experiment(
            "stumpf2017_e14", data_type="ct", clusters=5, max_silent_per_cell=0.7, ct_limit=28
        ),
        "Treutlein, 4 clusters": table_experiment("treutlein2016_tf100", data_type="logged", clusters=4),
    }
    rows = []
    for name, experiment in cases.items():
        experiments = (with_settings(experiment, seed=seed) for seed in range(SEEDS))
        found = [
            summarise(support.analysis_of(with_leiden(each) if "Leiden" in name else each)) for each in experiments
        ]
        trees = pd.Series([", ".join(f"{edge['from']}-{edge['to']}" for edge in run["edges"]) for run in found])
        paths = [path for run in found for path in run["paths"]]
        kinds = (paths, [path["controlled"] for path in paths], [path["empirical"] for path in paths])
        counts = (f"{sum(profile['hill'] for profile in kind)} of {len(paths)}" for kind in kinds)
        level = np.median([run["correlations"]["expression_level"]["r"] for run in found])
        agreeing = trees.value_counts().max()
        rows.append(
            [name, f"{trees.mode()[0]} ({agreeing})" if 2 * agreeing > SEEDS else "vary", *counts, f"{level:.2f}"]
        )
    header = ["Data", f"Commonest edges (of {SEEDS} seeds)", "Paths with a hill", "Controlled", "Empirical", "r"]
    return markdown_table(header, rows)


def with_settings(experiment: Experiment, **changes: object) -> Experiment:
    return replace(experiment, settings=experiment.settings.model_copy(update=changes))


def with_leiden(experiment: Experiment) -> Experiment:
    logs, seed = np.log2(experiment.selection.counts + 1.0), experiment.settings.seed
    neighbours, _ = nearest_neighbours(PCA(20, svd_solver="full").fit_transform(logs), 15, seed=seed, threads=1)
    labels = leiden_clusters(neighbours, 1.0, seed)
    return replace(experiment, clusters=pd.Categorical([f"L{label}" for label in labels]))


def lags(trials: int = 400) -> str:
    """Bumps of height 1 under noise of SD 0.5, with the uncertainty's at the middle of the path."""
    rng, rows = np.random.default_rng(0), []
    for cells in (300, 2000):
        when = np.linspace(0, 1, cells)[:, None]
        speeds = {
            "Peaks 0.1 earlier": support.bump(when, 0.4),
            "Peaks 0.1 later": support.bump(when, 0.6),
            "Peaks at the same time": support.bump(when, 0.5),
            "Noise alone": 0 * when,
        }
        for name, shape in speeds.items():
            noisy = (curve + rng.normal(0, 0.5, (cells, trials)) for curve in (shape, support.bump(when, 0.5)))
            verdicts = measure_lags(*noisy, rng, steps=200).verdict
            shares = (np.mean(verdicts == verdict) for verdict in (VELOCITY_LEADS, UNCERTAINTY_LEADS, NO_LAG))
            rows.append([f"{cells:,}", name, *(f"{share:.1%}" for share in shares)])
    return markdown_table(["Cells", "Speed", "Velocity leads", "Uncertainty leads", "No evidence"], rows)


def seeds() -> str:
    """The pancreas, fitted and measured with each of five seeds."""
    pancreas, lags = anndata.read_h5ad(real_data("velocity/pancreas.h5ad")), []
    for seed in range(5):
        cells = ff.tl.velocity(pancreas, seed=seed, threads=1, progress=False, copy=True)
        ff.tl.uncertainty(cells, data_type="droplet", layer="spliced", seed=seed, threads=1, progress=False)
        lags.append(cells.uns["uncertainty"]["lags"].assign(hill=cells.uns["uncertainty"]["paths"]["hill"]))
    rows = []
    for name, found in pd.concat(lags).groupby("name"):
        row = [name, f"{found['hill'].sum()} of {len(found)}"]
        for measure in ("", "controlled_"):
            verdicts, support = found[f"{measure}verdict"].value_counts().items(), found[f"{measure}support"]
            row += [", ".join(f"{verdict} ({count})" for verdict, count in verdicts)]
            row += [f"{support.min():.0%} to {support.max():.0%}"]
        rows.append(row)
    return markdown_table(["Path to", "Hills", "Lag (seeds)", "Survives in", "Controlled", "Survives in"], rows)


def scale() -> str:
    """The whole command on two threads, with a whole transcriptome's worth of genes."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cost_of(sys.executable, "-m", "benchmarks.uncertainty", "--write-cells", folder)  # A child inherits our peak.
        cases = {
            "Clusters by the eigengap": ["--time-key", "day"],
            "With a fit": ["--velocity", folder / "fit"],
        }
        for case, options in cases.items():
            command = [
                FATEFLOW,
                "uncertainty",
                folder / "cells.h5ad",
                "--data-type",
                "droplet",
                "--out",
                folder / "out",
            ]
            cost = cost_of(*command, *options, "--threads", 2, threads=2)
            clusters = len(json.loads((folder / "out" / "summary.json").read_text())["clusters"])
            rows.append([case, clusters, f"{cost.cpu_seconds:.0f}", f"{cost.wall_seconds:.0f}", f"{cost.peak_gb:.2f}"])
    return markdown_table(["100,000 cells, 15,000 genes", "Clusters", "CPU s", "Wall s", "Peak GB"], rows)


def write_cells(folder: Path) -> None:
    data = support.planted_course(100_000, 600, seed=0, stages=8, background=14_400)
    data.write_h5ad(folder / "cells.h5ad")
    speeds = support.bump(data.obs["true_time"].to_numpy(), 0.4)
    support.write_planted_fit(data[:, :1000].copy(), speeds, folder / "fit")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write-cells"]:
        sys.exit(write_cells(Path(sys.argv[2])))
    parts = {part.__name__: part for part in (speed, hills, lags, seeds, scale)}
    with threadpool_limits(1):
        for part in sys.argv[1:] or parts:
            print(parts[part](), end="\n\n", flush=True)
