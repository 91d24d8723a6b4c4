"""The 100-draw graph against scVelo's single one, the cost of the whole service, and the size of the report.

usage: python -m benchmarks.downstream
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import anndata
import numpy as np
import scvelo
from threadpoolctl import threadpool_limits

from benchmarks.measure import FATEFLOW, cost_of, markdown_table, real_data
from fateflow.core.fit_view import FitView
from fateflow.flow.graph import velocity_graph
from fateflow.flow.space import Space
from fateflow.flow.subspace import headings_along
from fateflow.model.ensemble import Ensemble
from fateflow.posterior.file import load_fit

MOST_GRAPH_RATIO, MOST_GB = 3, 2
PUBLISHED_TRANSITIONS = "Ngn3 high EP -> Pre-endocrine -> Alpha, Beta, Delta, Epsilon"


def graphs(fit: Path) -> float:
    """Ours is timed from the files to the graph, and scVelo's from layers and neighbours that are in memory."""
    started = time.process_time()
    fitted = FitView(anndata.read_h5ad(fit / "velocity.h5ad"))
    model = Ensemble(load_fit(fit).posterior, 100, 0, fitted.record["time_origin"])
    space, genes = Space.of(fitted), fitted.velocity_genes
    velocity_graph(
        space.links, space.places, (headings_along(v, space.basis) for v in model.velocity_draws(genes)), int
    )
    own = time.process_time() - started

    data, draw = fitted.adata[:, genes].copy(), next(model.velocity_draws(genes))
    data.layers["velocity"] = np.column_stack([draw.at_cells(column) for column in draw.table.T])
    scvelo.settings.verbosity = 0
    started = time.process_time()
    scvelo.tl.velocity_graph(data, n_jobs=1, show_progress_bar=False)
    peer = time.process_time() - started

    single = velocity_graph(space.links, space.places, [headings_along(draw, space.basis)], int).cosines
    errors = np.abs((single - data.uns["velocity_graph"] - data.uns["velocity_graph_neg"]).data)
    rows = [["fateflow, 100 draws", f"{own:.1f} s", f"{own / peer:.2f}"], ["scVelo, one", f"{peer:.1f} s", "1"]]
    print(markdown_table(["Graph", "CPU time", "Ratio"], rows))
    print(
        "One draw's cosines less scVelo's: median {:.0e}, 99% {:.0e}, most {:.0e}".format(
            *np.quantile(errors, [0.5, 0.99, 1])
        )
    )
    return own / peer


def service(folder: Path, *options: object) -> float:
    """The peak in GB."""
    cost = cost_of(FATEFLOW, "downstream", folder / "fit", "--out", folder / "downstream", "--threads", 1, *options)
    cost_of(FATEFLOW, "report", folder, "--out", folder)
    page = (folder / "report.html").stat().st_size / 1e6
    row = [f"{cost.cpu_seconds:.0f} s", f"{cost.peak_gb:.2f} GB", f"{page:.1f} MB"]
    print(markdown_table(["CPU time of the service", "Peak memory", "report.html"], [row]))
    return cost.peak_gb


def pancreas(folder: Path) -> bool:
    cost_of(FATEFLOW, "fit", real_data("velocity/pancreas.h5ad"), "--out", folder / "fit", "--threads", 1)
    with threadpool_limits(1):
        ratio = graphs(folder / "fit")
    options = ["--tfs", real_data("genes/mouse_tfs.txt"), "--transitions", PUBLISHED_TRANSITIONS]
    peak = service(folder, *options, "--gene-sets", real_data("genes/go_biological_process_2021.gmt"))
    summary = json.loads((folder / "downstream/summary.json").read_text())
    rows = [[row["module"], row["peak_cluster"], ", ".join(row["factors"])] for row in summary["modules"]]
    print(markdown_table(["Module", "Peaks in", "Top factors"], rows))
    rows = [
        [r["from"], r["to"], f"{r['confidence']:.2f}", f"{r['reverse_confidence']:.2f}"] for r in summary["transitions"]
    ]
    print(markdown_table(["From", "To", "Confidence", "Of the reverse"], rows))
    print(f"Terminal states: {', '.join(summary['terminal_states'])}. Mean CBDir: {summary['mean_cbdir']:.2f}")
    return ratio <= MOST_GRAPH_RATIO and peak < MOST_GB


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if not pancreas(Path(scratch)):
            sys.exit("The graph or the memory is over its limit.")
