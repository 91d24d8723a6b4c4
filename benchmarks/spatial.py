"""A default mapping of the hippocampus against cell2location's own 30,000 steps, on one thread.

usage: python -m benchmarks.spatial

The signatures are those of a fit of the dentate gyrus. Prox1 is left out, to check the map with.

The long run takes up to an hour. It is kept in benchmarks/.cache/spatial, with the fit whose signatures it used.
"""

import json
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.measure import CACHE, FATEFLOW, Cost, cost_of, markdown_table, real_data
from fateflow.io.signatures import SIGNATURES_FILE, load_signatures
from fateflow.io.slide_files import slide_files
from fateflow.io.slides import read_slides
from fateflow.rpc.job import Input
from fateflow.settings.spatial import SpatialSettings
from fateflow.tissue.alignment import Alignment
from fateflow.tissue.slide import Slide

FOLDER = CACHE / "spatial"
MARKER, LEAST_MARKER_COUNT = "Prox1", 5  # The granule layer, which the maps must find without that gene.


def read_slide(path: Path) -> Slide:
    return next(read_slides([Input(file, str(file), "") for file in slide_files(path)], print))


def granule_layer(slide: Slide) -> np.ndarray:
    return slide.counts[:, (slide.genes["gene_symbol"] == MARKER).to_numpy()].toarray().ravel() >= LEAST_MARKER_COUNT


def long_run(alignment: Alignment) -> tuple[pd.DataFrame, Cost]:
    source, result, cost = FOLDER / "input.h5ad", FOLDER / "run_cell2location.csv", FOLDER / "run_cell2location.json"
    if not cost.is_file():
        spots = anndata.AnnData(alignment.counts.toarray().astype(np.float32))
        spots.varm["signatures"] = pd.DataFrame(alignment.signatures.T, spots.var_names, alignment.modules.index)
        spots.write_h5ad(source)
        cost.write_text(json.dumps(cost_of(sys.executable, "-m", "benchmarks.run_cell2location", source, result)))
    if not np.array_equal(anndata.read_h5ad(source).varm["signatures"].T, alignment.signatures):
        raise SystemExit(f"The long run in {FOLDER} used other genes or signatures. Remove that folder.")
    return pd.read_csv(result, index_col=0), Cost(*json.loads(cost.read_text()))


def dentate_gyrus_fit() -> Path:
    if not (fit := FOLDER / "fit").is_dir():
        cost_of(FATEFLOW, "fit", real_data("velocity/dentate_gyrus_100.h5ad"), "--out", fit, "--threads", 1)
    return fit


def main() -> None:
    fit, path = dentate_gyrus_fit(), real_data("spatial/visium_hippocampus")
    signatures, slide = load_signatures(fit / SIGNATURES_FILE, str(fit)), read_slide(path)
    alignment = Alignment.checked(signatures, [slide], SpatialSettings(exclude_genes=(MARKER,)), print)
    long, long_cost = long_run(alignment)
    options = "--exclude-genes", MARKER, "--threads", 1, "--device", "cpu"
    cost = cost_of(FATEFLOW, "spatial", fit, path, "--out", FOLDER / "own", *options)
    own = pd.read_csv(FOLDER / "own" / "abundance.csv", index_col=0)
    steps = json.loads((FOLDER / "own" / "summary.json").read_text())["training"]["steps"]

    runs = {"`fateflow spatial`": (steps, cost), "cell2location": (30_000, long_cost)}
    rows = [[name, f"{n:,}", f"{c.cpu_seconds:,.0f} s", f"{c.peak_gb:.1f} GB"] for name, (n, c) in runs.items()]
    print(markdown_table(["Start-up included", "Steps", "CPU time", "Peak memory"], rows))
    print(f"\n{long_cost.cpu_seconds / cost.cpu_seconds:.0f} times faster on {alignment.counts.shape[1]} genes.")
    print(f"Pearson over all spots and modules: {np.corrcoef(np.ravel(own), np.ravel(long))[0, 1]:.3f}\n")
    layer = granule_layer(slide)
    rows = [
        [name, cluster, f"{np.corrcoef(own[name], long[name])[0, 1]:.3f}"]
        + [f"{roc_auc_score(layer, run[name]):.2f}" for run in (own, long)]
        for name, cluster in alignment.modules["cluster"].items()
    ]
    print(markdown_table(["Module", "Most active in", "Pearson", "Granule layer, AUC", "The same, long run"], rows))


if __name__ == "__main__":
    main()
