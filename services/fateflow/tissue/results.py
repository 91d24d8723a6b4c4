"""What a mapping found, as tables, as a summary and as an AnnData."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from fateflow.tissue.adequacy import verdict_on
from fateflow.tissue.alignment import USED, Alignment
from fateflow.tissue.confusion import confused_groups
from fateflow.tissue.slide import Slide, spot_pitch
from fateflow.tissue.times import TimeMap, time_maps

SPREADS = ("q05", "q95", "sd")


@dataclass(frozen=True)
class TissueMap:
    alignment: Alignment
    statistics: dict[str, np.ndarray]  # The `mean` and the SPREADS of abundance, each (spots, modules)
    explained: dict[str, float]  # By slide.
    pairs: dict[str, pd.DataFrame]  # By slide, how well it tells its modules apart.
    training: dict[str, Any]  # How it ended.
    course: dict[str, Any]  # How it went.

    @cached_property
    def barcodes(self) -> pd.Index:
        """Slides share their barcodes, so with several each gets its slide's name in front."""
        slides = self.alignment.slides
        names = [f"{name}_" * (len(slides) > 1) + code for name, slide in slides.items() for code in slide.barcodes]
        return pd.Index(names, name="barcode")

    def abundance(self, statistic: str = "mean") -> pd.DataFrame:
        return pd.DataFrame(self.statistics[statistic].astype(np.float32), self.barcodes, self.alignment.modules.index)

    @cached_property
    def times(self) -> list[TimeMap]:
        return time_maps(self.alignment.fit.modules, self.abundance().astype(float))

    @cached_property
    def spots(self) -> pd.DataFrame:
        alignment = self.alignment
        x, y = np.concatenate([slide.points for slide in alignment.slides.values()]).T
        slides = pd.Categorical.from_codes(alignment.slide, list(alignment.slides))
        columns = {"slide": slides, "x": x, "y": y, "counts": alignment.depth, "empty": alignment.depth == 0}
        for each in self.times:
            columns |= {each.key: each.time, f"{each.key}_share": each.share}
        return pd.DataFrame(columns, self.barcodes)

    @property
    def genes(self) -> pd.DataFrame:
        return self.alignment.fit.genes.assign(status=self.alignment.status)

    def module_pairs(self, slides: Iterable[str]) -> pd.DataFrame:
        tables = {name: self.pairs[name] for name in slides}
        return pd.concat(tables, names=["slide"]).reset_index(level=0).reset_index(drop=True).rename(index=str)

    def obsm(self, key: str) -> dict[str, pd.DataFrame]:
        return {key: self.abundance()} | {f"{key}_{name}": self.abundance(name) for name in SPREADS}

    def record(self, slides: Collection[str]) -> dict[str, Any]:
        """What goes into `uns`, for an AnnData of these slides. The figures are drawn from it."""
        return {
            "slides": pd.DataFrame(map(self._slide_summary, slides)).dropna(axis=1, how="all").rename(index=str),
            "modules": self.alignment.fit.modules,
            "genes": self.genes.reset_index(drop=True).rename(index=str),
            "module_pairs": self.module_pairs(slides),
            "direction": self.alignment.fit.verdict,
            "training": self.training | self.course,
        }

    def as_anndata(self) -> AnnData:
        """All slides, with the counts that were used, under the names that scanpy's and squidpy's plots read."""
        alignment = self.alignment
        genes = alignment.fit.genes[alignment.status == USED]
        names = make_index_unique(pd.Index(genes["gene_symbol"].to_numpy()))
        return AnnData(
            alignment.counts,
            obs=self.spots.assign(**self.abundance()),
            var=genes.set_axis(names),
            obsm={"spatial": self.spots[["x", "y"]].to_numpy()} | self.obsm("abundance"),
            varm={"signature": pd.DataFrame(alignment.signatures.T, names, alignment.modules.index)},
            uns={
                "abundance": self.record(alignment.slides),
                "modules": alignment.fit.modules,
                "explained": self.explained,
                "spatial": {name: _library(slide) for name, slide in alignment.slides.items()},
            },
        )

    def summary(self) -> dict[str, Any]:
        fit, total = self.alignment.fit, self.abundance().sum().astype(float)
        modules = self.alignment.modules.assign(share=total / total.sum())[["cluster", "time", "share"]]
        modules = modules.astype(object).where(modules.notna(), None)
        return {
            "slides": [
                self._slide_summary(name) | {"not_told_apart": confused_groups(pairs, self.alignment.modules.index)}
                for name, pairs in self.pairs.items()
            ],
            "modules": modules.reset_index(names="module").to_dict("records"),
            "spare_modules": list(fit.modules.index[fit.modules["spare"]]),
            "time_maps": {each.key: each.modules for each in self.times},
            "genes": self.alignment.counts.shape[1],
            "fit_genes": len(fit.genes),
            "direction": fit.verdict,
            "training": self.training,
        }

    def _slide_summary(self, name: str) -> dict[str, Any]:
        slide, match = self.alignment.slides[name], self.alignment.matches[name]
        depth = self.alignment.depth[self.alignment.rows_of(name)]
        return {
            "name": name,
            "spots": len(depth),
            "bin_um": slide.bin_um,
            "empty_spots": int((depth == 0).sum()),
            "median_counts": float(np.median(depth)),
            "genes": len(slide.genes),
            "shared_genes": match.shared,
            "gene_key": match.key,
            "explained": self.explained[name],
            "verdict": verdict_on(self.explained[name]),
        }


def _library(slide: Slide) -> dict[str, Any]:
    image, scales = slide.image, {"spot_diameter_fullres": 0.9 * spot_pitch(slide.points)}  # As we draw them.
    if image is None:
        return {"images": {}, "scalefactors": scales}
    return {"images": {image.kind: image.pixels}, "scalefactors": scales | {f"tissue_{image.kind}_scalef": image.scale}}
