"""The files of a mapping: the tables, spatial.h5ad and the figures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from fateflow.io.safe_csv import write_table
from fateflow.io.safe_hdf5 import write_h5ad
from fateflow.pl import _spatial as plots
from fateflow.pl.canvas import FigureFolder
from fateflow.tissue.results import SPREADS, TissueMap

SPATIAL_FILE = "spatial.h5ad"


def write_map(found: TissueMap, folder: Path, warn: Callable[[str], None]) -> dict[str, Any]:
    """Returns the results for the summary."""
    spread = pd.concat([found.abundance(name).add_suffix(f"_{name}") for name in SPREADS], axis=1)
    for name, table in {"abundance": found.abundance(), "abundance_intervals": spread, "spots": found.spots}.items():
        write_table(table.reset_index(), folder / f"{name}.csv")
    write_table(found.genes, folder / "genes.csv")
    write_table(found.module_pairs(found.alignment.slides), folder / "module_pairs.csv")
    spots, summary, figures = found.as_anndata(), found.summary(), FigureFolder(folder, warn)
    write_h5ad(spots, folder / SPATIAL_FILE)

    maps = {"abundance": plots.spatial_abundance} | ({"time": plots.spatial_times} if found.times else {})
    for number, slide in enumerate(summary["slides"], start=1):
        slide["figures"] = {kind: f"slide{number}_{kind}" for kind in maps}  # A slide's name need not suit a file.
        for kind, plot in maps.items():
            with figures.saving(slide["figures"][kind]):
                plot(spots, slide=slide["name"])
    with figures.saving("training"):
        plots.spatial_training(spots)
    return summary
