"""From the fit of a sketch to the results of all cells."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from fateflow.core.counts import in_runs
from fateflow.core.dataset import Dataset, without_empty
from fateflow.core.fit_view import TABLE
from fateflow.core.gene_choice import FITTED
from fateflow.core.limits import has_layers
from fateflow.core.matrices import as_points
from fateflow.core.progress import Listener
from fateflow.lineage.course import Course
from fateflow.lineage.geometry import NEARLY_EMPTY_COUNTS, NEARLY_EMPTY_SHARE
from fateflow.lineage.problem import FitProblem
from fateflow.lineage.record import direction_record
from fateflow.lineage.verdict import outlier_caveats
from fateflow.model.fixed import of_cells, with_cells
from fateflow.model.project.labels import carried_labels
from fateflow.model.project.reference import training_places
from fateflow.model.project.sketch import Sketch
from fateflow.model.project.stream import (
    CELLS_FOR_AXES,
    Placement,
    Placer,
    are_empty,
    cell_arrays,
    mixed_components,
    parts_of,
)
from fateflow.model.results import Results, add_neighbours, summarise
from fateflow.model.saved import SavedFit
from fateflow.model.summaries import Summaries

WORST_ON_THE_TREE = 0.998  # A novel cell that fits worse than this share of the sketch's is an outlier.


def with_sketch(fit: SavedFit, sketch: Sketch, problem: FitProblem) -> SavedFit:
    """The fit of the sketch, with what it takes to place the other cells.

    That is its rows and columns in the input, and the shares of all cells, which has fewer in the rare states.
    """
    loc, place = fit.posterior.loc, training_places(fit.posterior)
    weight, cells = (np.bincount(place, each, len(loc["place_shares"])) for each in (sketch.weights, None))
    shift = np.log((weight + np.median(sketch.weights)) / (cells + 1))
    loc = loc | {"place_shares": (loc["place_shares"] + torch.from_numpy(shift).float()).log_softmax(0)}
    genes = np.flatnonzero(problem.gene_table["status"] == FITTED)
    parts = {"cells": sketch.cells, "weights": sketch.weights.round(2), "genes": genes}
    record = fit.record | {"sketch": {name: part.tolist() for name, part in parts.items()}}
    return replace(fit, posterior=replace(fit.posterior, loc=loc), record=record)


def place_shard(
    fit: SavedFit, dataset: Dataset, shard: int, shards: int, listener: Listener, threads: int
) -> Placement:
    """`dataset` is the whole input of the fit. `shard` is counted from 1."""
    if "sketch" not in fit.record or not (parts := parts_of(len(dataset.obs), shard, shards)):
        return {}
    counts = replace(dataset.counts.of_genes(np.array(fit.record["sketch"]["genes"])), batch=_batches(fit, dataset))
    placer = Placer.of(fit, counts.read(in_runs(np.arange(counts.cells), CELLS_FOR_AXES)))
    return placer.place(counts, parts, listener, threads)


@dataclass(frozen=True)
class Atlas:
    dataset: Dataset  # The cells that have counts, with all genes.
    fit: SavedFit
    placement: Placement
    sketch: np.ndarray  # Positions among those cells.

    @classmethod
    def of(cls, fit: SavedFit, dataset: Dataset, placement: Placement, listener: Listener, keep_empty: bool) -> Self:
        """`dataset` and `placement` have all cells."""
        cells = np.array(fit.record["sketch"]["cells"])
        is_empty = are_empty(dataset, placement) & (not keep_empty)
        placement = (
            {name: values[..., ~is_empty] for name, values in placement.items()} if is_empty.any() else placement
        )
        dataset = without_empty(dataset, is_empty, listener)
        fit = with_cells(fit, list(map(str, dataset.obs.index)), cell_arrays(placement), _batches(fit, dataset))
        return cls(dataset, fit, placement, cells - np.cumsum(is_empty)[cells])

    def results(self, problem: FitProblem, course: Course, listener: Listener) -> Results:
        """`problem` and `course` are the sketch's. So are the verdict, the genes' checks and the signatures."""
        settings, posterior, sketched = problem.settings, self.fit.posterior, of_cells(self.fit, self.sketch)
        known = summarise(problem, course, sketched, listener, is_sketch=True)
        outlier = self._outliers(known.found.obs["stretch"].isna().to_numpy())
        summaries = Summaries(posterior, settings.seed, settings.thread_count, outlier=outlier)

        obs, theirs = summaries.cells.copy(), known.found.obs
        labels = {name: theirs[name].array for name in theirs if name not in obs}
        # The sketch favours cells that lean towards a rare state, which would otherwise outvote the common ones.
        weights = self.fit.record["sketch"]["weights"]
        for name, label in carried_labels(labels, sketched.posterior, posterior, weights).items():
            obs[name] = pd.Series(label).mask(outlier)
        obs["in_sketch"] = np.isin(np.arange(len(obs)), self.sketch)

        direction, use_rep = _recounted(known.direction, obs), known.found.uns["fit"]["use_rep"]
        for text in direction["caveats"]:
            listener.warn(text)
        with warnings.catch_warnings(action="ignore"):  # Of repeated names, which are the user's to keep.
            found = AnnData(obs=obs.set_axis(self.dataset.obs.index), var=known.found.var, varm=dict(known.found.varm))
        found.obsm = summaries.branches()
        if names := known.found.obsm.keys() - found.obsm.keys():
            found.obsm.update(dict.fromkeys(sorted(names), mixed_components(self.placement, posterior)))
        found.uns["modules"] = summaries.modules().rename(index=str)
        found.uns["direction"], found.uns[TABLE] = direction_record(direction), known.found.uns[TABLE]
        found.uns["fit"] = known.found.uns["fit"] | {"time_origin": summaries.origin}
        if has_layers(found.n_obs, settings.all_layers):
            points = as_points((self.dataset.obsm | dict(found.obsm))[use_rep])
            add_neighbours(found, use_rep, np.nan_to_num(np.asarray(points)), settings.thread_count)
        return replace(known, found=found, summaries=summaries, direction=direction)

    def _outliers(self, in_sketch: np.ndarray) -> np.ndarray:
        """Those that the lineage found `in_sketch`, the nearly empty, and those that are unlike all the others."""
        misfit, depth = self.placement["misfit"], self.placement["totals"].sum(0)
        outlier = self.placement["is_novel"] & (
            misfit > np.quantile(misfit[self.sketch[~in_sketch]], WORST_ON_THE_TREE)
        )
        outlier |= depth < max(min(NEARLY_EMPTY_COUNTS, NEARLY_EMPTY_SHARE * np.median(depth)), 1)
        outlier[self.sketch] = in_sketch
        return outlier


def _batches(fit: SavedFit, dataset: Dataset) -> np.ndarray:
    """Each cell's position in `fit.batches`. Only a sample with no counts is not among them."""
    return pd.Index(fit.batches).get_indexer(dataset.batch_names).clip(0)[dataset.counts.batch]


def _recounted(direction: dict[str, Any], obs: pd.DataFrame) -> dict[str, Any]:
    """With the numbers of all cells, in place of the sketch's."""
    stretch = obs["stretch"]
    cells, outliers = stretch.value_counts(), int(stretch.isna().sum())
    rows = [row | {"cells": int(cells[str(row["stretch"])])} for row in direction["stretches"]]
    supported = sum(row["cells"] for row in rows if row["verdict"] == "supported") / len(stretch)
    caveats = [text for text in direction["caveats"] if text not in outlier_caveats(direction["outliers"])]
    counted = {"stretches": rows, "outliers": outliers, "supported_share_of_cells": supported}
    counted["cycling_cells"] = int(obs["cycle_phase"].notna().sum())
    return direction | counted | {"caveats": caveats + outlier_caveats(outliers)}
