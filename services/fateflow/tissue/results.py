"""What a mapping writes: the tables, spatial.h5ad, the figures and what goes into the summary."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from fateflow.io.safe_csv import write_table
from fateflow.pl._spatial import SlideMap, draw_abundance, draw_times
from fateflow.tissue.adequacy import verdict_on
from fateflow.tissue.alignment import USED, Problem
from fateflow.tissue.times import TimeMap, time_maps

SPATIAL_FILE = "spatial.h5ad"


@dataclass(frozen=True)
class Results:
    problem: Problem
    statistics: dict[str, np.ndarray]  # `mean`, `sd`, `q05` and `q95` of abundance, each (spots, modules)
    explained: dict[str, float]  # By slide.

    @cached_property
    def barcodes(self) -> pd.Index:
        """Slides share their barcodes, so with several each gets its slide's name in front."""
        slides = self.problem.slides
        names = [f"{name}_" * (len(slides) > 1) + code for name, slide in slides.items() for code in slide.barcodes]
        return pd.Index(names, name="barcode")

    def abundance(self, statistic: str = "mean") -> pd.DataFrame:
        return pd.DataFrame(self.statistics[statistic].astype(np.float32), self.barcodes, self.problem.modules.index)

    @cached_property
    def times(self) -> list[TimeMap]:
        return time_maps(self.problem.fit.modules, self.abundance().astype(float))

    @cached_property
    def points(self) -> np.ndarray:
        return np.concatenate([slide.points for slide in self.problem.slides.values()])

    @cached_property
    def spots(self) -> pd.DataFrame:
        problem = self.problem
        columns = {
            "slide": pd.Categorical.from_codes(problem.slide, list(problem.slides)),
            "x": self.points[:, 0],
            "y": self.points[:, 1],
            "counts": problem.depth,
            "empty": problem.depth == 0,
        }
        for each in self.times:
            columns |= {each.key: each.time, f"{each.key}_share": each.share}
        return pd.DataFrame(columns, self.barcodes)

    def write_tables(self, folder: Path) -> None:
        fit = self.problem.fit
        spread = pd.concat([self.abundance(name).add_suffix(f"_{name}") for name in ("q05", "q95", "sd")], axis=1)
        write_table(self.abundance().reset_index(), folder / "abundance.csv")
        write_table(spread.reset_index(), folder / "abundance_intervals.csv")
        write_table(self.spots.reset_index(), folder / "spots.csv")
        write_table(fit.genes.assign(status=self.problem.status), folder / "genes.csv")

    def write_h5ad(self, folder: Path) -> None:
        """Under the names that scanpy's and squidpy's spatial plots read."""
        problem = self.problem
        genes = problem.fit.genes[problem.status == USED]
        names = anndata.utils.make_index_unique(pd.Index(genes["gene_symbol"].to_numpy()))
        spread = {f"abundance_{name}": self.abundance(name) for name in ("sd", "q05", "q95")}
        anndata.AnnData(
            problem.counts,
            obs=self.spots.assign(**self.abundance()),
            var=genes.set_axis(names),
            obsm={"spatial": self.points, "abundance": self.abundance()} | spread,
            varm={"signature": pd.DataFrame(problem.signatures.T, names, problem.modules.index)},
            uns={
                "modules": problem.fit.modules,
                "explained": self.explained,
                "spatial": {name: _library(self._view(name)) for name in problem.slides},
            },
        ).write_h5ad(folder / SPATIAL_FILE)

    def draw(self, name: str, folder: Path) -> None:
        view, rows, files = self._view(name), self.problem.rows_of(name), self._figures(name)
        draw_abundance(view, self.abundance().iloc[rows], self.problem.modules["cluster"], folder, files["abundance"])
        if self.times:
            draw_times(view, self.times, rows, self.problem.fit.verdict, folder, files["time"])

    def summary(self) -> dict[str, Any]:
        fit, total = self.problem.fit, self.abundance().sum().astype(float)
        modules = self.problem.modules.assign(share=total / total.sum())[["cluster", "time", "share"]]
        return {
            "slides": [self._slide_summary(name) for name in self.problem.slides],
            "modules": modules.reset_index(names="module").to_dict("records"),
            "spare_modules": list(fit.modules.index[fit.modules["spare"]]),
            "time_maps": {each.key: each.modules for each in self.times},
            "genes": self.problem.counts.shape[1],
            "fit_genes": len(fit.genes),
            "direction": fit.verdict,
        }

    def _slide_summary(self, name: str) -> dict[str, Any]:
        match, depth = self.problem.matches[name], self.problem.depth[self.problem.rows_of(name)]
        return {
            "name": name,
            "spots": len(depth),
            "empty_spots": int((depth == 0).sum()),
            "median_counts": float(np.median(depth)),
            "genes": len(self.problem.slides[name].genes),
            "shared_genes": match.shared,
            "gene_key": match.key,
            "explained": self.explained[name],
            "verdict": verdict_on(self.explained[name]),
            "figures": self._figures(name),
        }

    def _figures(self, name: str) -> dict[str, str]:
        """By number, since a slide's name need not suit a file."""
        number = list(self.problem.slides).index(name) + 1
        return {kind: f"slide{number}_{kind}" for kind in ["abundance"] + ["time"] * bool(self.times)}

    def _view(self, name: str) -> SlideMap:
        empty = self.problem.depth[self.problem.rows_of(name)] == 0
        return SlideMap(self.problem.slides[name], name, empty, verdict_on(self.explained[name]) == "poor")


def _library(view: SlideMap) -> dict[str, Any]:
    image, scales = view.slide.image, {"spot_diameter_fullres": 0.9 * view.pitch}  # As we draw them.
    if image is None:
        return {"images": {}, "scalefactors": scales}
    return {"images": {image.kind: image.pixels}, "scalefactors": scales | {f"tissue_{image.kind}_scalef": image.scale}}
