"""`gene_browser.npz`: what the report needs to show any gene."""

import zipfile
from pathlib import Path

import numpy as np

from fateflow.core.expression import gene_moments
from fateflow.core.fit_view import FitView
from fateflow.flow.lineages import Lineages

BROWSER_FILE = "gene_browser.npz"
MOST_CELLS = 3000


def write_browser(view: FitView, basis: str, path: Path) -> None:
    """The fitted genes come first, and then the others: drivers, and then by their variance."""
    sample, names, fitted = view.expression.cells, view.expression.genes, len(view.genes)
    rows = np.sort(np.random.default_rng(0).permutation(len(sample))[:MOST_CELLS])
    cells, lineages, times = sample[rows], Lineages.of(view), view.analyses["curve_times"]
    drivers = view.analyses.get("drivers")
    is_driver = np.isin(names, [] if drivers is None else drivers.groupby("fate").head(100)["gene"].tolist())
    order = np.r_[:fitted, fitted + np.lexsort([-gene_moments([view.logged])[1][fitted:], ~is_driver[fitted:]])]
    spliced, unspliced = (
        counts.minimum(np.iinfo(np.uint16).max).astype(np.uint16).T.toarray(order="C")
        for counts in (view.expression.counts[rows][:, order], view.unspliced[rows])
    )
    _save_arrays(
        path,
        genes=names[order],
        spliced=spliced,
        unspliced=unspliced,
        size=np.stack([view.detection[cells]] * 2),
        xy=view.embedding(basis)[cells],
        time=view.time[cells],
        phase=view.cycle_phase[cells],
        cluster=view.clusters.codes[cells],
        cluster_names=np.array(list(view.colours), str),
        cluster_colours=np.array(list(view.colours.values()), str),
        lineage_names=np.array(lineages.names, str),
        on_lineage=lineages.paths[:, lineages.stage[cells]],
        curve_time=times,
        curves=view.adata.varm["phase_curves"].reshape(fitted, len(times), 2, -1),
        fit_error=np.full(fitted, np.nan) if view.fit_errors is None else view.fit_errors,
    )


def _save_arrays(path: Path, **arrays: np.ndarray) -> None:
    """As `numpy.savez_compressed`, whose fixed level takes several times as long."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, values, allow_pickle=False)
