"""What the analyses of a fit share: finding the fit, drawing from it, and writing beside it with nothing lost."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.fit_view import ANALYSES, NEAR_NEIGHBOURS, POSTERIOR, FitView
from fateflow.core.notebook import prefixed, target
from fateflow.core.progress import Listener
from fateflow.core.umap import placed_beside, umap_layout
from fateflow.core.written import Written, own_copy
from fateflow.errors import InputError
from fateflow.flow.lineages import Lineages
from fateflow.flow.skeleton import Skeleton
from fateflow.flow.sketch import Sketch
from fateflow.flow.space import Space
from fateflow.genes.association import correlations
from fateflow.genes.trends import Trends, smooth_trends
from fateflow.settings.downstream import DownstreamSettings
from fateflow.settings.spelling import option

if TYPE_CHECKING:  # They import torch, which fates and refusals do without.
    from fateflow.model.ensemble import Ensemble
    from fateflow.model.saved import SavedFit

MOST_CELLS_IN_A_GRAPH = 50_000
NAMED_MARKERS = 10


class Analysis:
    """Reads through `view`, and writes to its AnnData under its key. What is slow to work out is kept."""

    def __init__(
        self, view: FitView, settings: DownstreamSettings, listener: Listener, fit: "SavedFit | None" = None
    ) -> None:
        """Without a `fit`, it is the one that the AnnData holds."""
        self.view, self.settings, self.listener, self._fit = view, settings, listener, fit

    @cached_property
    def fit(self) -> "SavedFit":
        if self._fit is not None:
            return self._fit
        from fateflow.model.stored import fit_of

        if prefixed(POSTERIOR, self.view.fit_key) not in self.view.adata.uns:
            raise InputError(
                "This needs the fit's posterior, which the command keeps in a file of its own. "
                "Give its folder to fateflow.downstream.downstream, or fit these cells with ff.tl.velocity."
            )
        if (fit := fit_of(self.view.adata, self.view.fit_key)).genes != list(self.view.genes):
            raise InputError("Fitted genes have been removed, renamed or reordered since the fit. Fit again.")
        return fit

    @cached_property
    def ensemble(self) -> "Ensemble":
        return self._draw()

    def _draw(self, cells: np.ndarray | None = None) -> "Ensemble":
        from fateflow.model.ensemble import Ensemble
        from fateflow.model.posterior import DRAWS

        # The fit's own seed gives the very draws that its layers are the means of.
        draws, seed = max(self.settings.draws, DRAWS), self.fit.record["settings"]["seed"]
        return Ensemble(self.fit.posterior, draws, seed, float(self.view.record["time_origin"]), cells)

    @cached_property
    def sketch(self) -> Sketch:
        """The cells on which the graph is built: all of them, unless they are many."""
        view = self.view
        if view.adata.n_obs <= MOST_CELLS_IN_A_GRAPH:
            return Sketch(np.arange(view.adata.n_obs), np.arange(view.adata.n_obs)[:, None])
        return Sketch.of(view.sample, Skeleton.of(view).stretch, view.time, view.components)

    @property
    def sampled(self) -> "Analysis":
        """This analysis, for the cells of the `sketch`, and with the layers that a large fit leaves out."""
        return self if self.sketch.is_whole and self.view.has_layer("Ms") else self._of_sketch

    @cached_property
    def _of_sketch(self) -> "Analysis":
        from fateflow.model.fixed import fitted_layers, of_cells

        view, cells, key = self.view, self.sketch.cells, self.view.fit_key
        uns = {prefixed(name, key): view.of_fit("uns", name) for name in ("fit", "direction", "modules")}
        obsm = {view.record.get("use_rep", "X_pca"): view.components[cells]}
        part = AnnData(obs=view.adata.obs.iloc[cells].set_axis(cells.astype(str)), var=view.var, obsm=obsm, uns=uns)
        layers = {prefixed(name, key): each for name, each in fitted_layers(self.fit, cells, view.threads).items()}
        sampled = FitView(part, key, name=view.name, layers=layers, threads=view.threads)
        analysis = Analysis(sampled, self.settings, self.listener, of_cells(self.fit, cells))
        if self.fit.posterior.format_version == 1:  # Its draws of the clock change with the number of cells.
            analysis.ensemble = self._draw(cells)
        return analysis

    @cached_property
    def trends(self) -> dict[str, Trends]:
        """Of every gene of the view's `expression`, along each lineage that has cells."""
        view, joined = self.view, Skeleton.of(self.view).on_a_course
        members = {name: (self.lineages.members(at) & joined)[view.sample] for at, name in self.lineages.moving.items()}
        time = view.time[view.sample]
        return {name: smooth_trends(time[own], view.logged[own]) for name, own in members.items() if own.sum() > 1}

    def name_states(self) -> None:
        """Where fateflow made the clusters, they are named by their markers. Call it before any name is read."""
        view = self.view
        if not view.has_own_clusters or "states" in view.analyses or view.clusters.isna().all():
            return
        rows, labels, symbols = [], view.clusters[view.sample], view.expression.var["gene_symbol"].to_numpy()
        members = np.array([labels == cluster for cluster in view.clusters.categories], float)
        for cluster, scores in zip(view.clusters.categories, correlations(view.logged, members), strict=True):
            best = symbols[np.argsort(-scores)[:NAMED_MARKERS]]
            rows.append((cluster, f"{cluster} {'/'.join(best[:2])}", ", ".join(best)))
        self.put_table("states", pd.DataFrame(rows, columns=["cluster", "name", "markers"]))

    @cached_property
    def space(self) -> Space:
        return Space.of(self.view)

    @cached_property
    def lineages(self) -> Lineages:
        return Lineages.of(self.view)

    @cached_property
    def embedding(self) -> np.ndarray:
        if self.view.lacks_umap(self.settings.basis):
            sampled = self.view if self.sketch.is_whole else self.sampled.view
            near, distances = (part[:, :NEAR_NEIGHBOURS] for part in sampled.neighbours)
            layout = umap_layout(sampled.components, near, distances, self.settings.seed)
            self.view.adata.obsm["X_umap"] = placed_beside(layout, self.sketch.nearest)
        return self.view.embedding(self.settings.basis)

    @property
    def record(self) -> dict[str, Any]:
        return _record(self.view.adata, self.view.key, self.view.fit_key)

    @property
    def written(self) -> Written:
        return analyses_written(self.view.adata, self.view.key, self.view.fit_key)

    def put(self, part: str, entries: Mapping[str, Any]) -> None:
        """Write to "obs", "obsm" or another `part`, given the default names."""
        named = {prefixed(name, self.view.key): value for name, value in entries.items()}
        if part == "obs":
            self.written.put_columns(part, pd.DataFrame(named), self.listener)
        else:
            self.written.put(part, named)

    def drop(self, part: str, name: str) -> None:
        """Remove what an earlier call put there, if anything."""
        self.written.remove(lambda place: place == (part, prefixed(name, self.view.key)))

    def put_table(self, name: str, table: pd.DataFrame) -> None:
        """An h5ad holds text with gaps only as categories."""
        table = table.reset_index(drop=True).infer_objects()
        gaps = [key for key in table.select_dtypes(exclude=["number", "bool"]) if table[key].isna().any()]
        empty = [key for key in gaps if table[key].isna().all()]
        self.record[name] = table.astype(dict.fromkeys(gaps, "category") | dict.fromkeys(empty, float))


def begin(
    adata: AnnData, key: str | None, key_added: str | None, copy: bool, listener: Listener, **options: Any
) -> Analysis:
    """For a public function. `options` are fields of `DownstreamSettings`."""
    adata, settings = target(adata, copy), DownstreamSettings.checked(options)
    in_use = key_added and any(prefixed(name, key_added) in adata.uns for name in ("fit", ANALYSES))
    key = key or (key_added if key_added and in_use else "velocity")
    fit_key = FitView(adata, key).fit_key
    own_copy(adata)
    if key_added and key_added != key:
        if not in_use:
            _record(adata, key_added, fit_key)["source"] = key
        elif FitView(adata, key_added).fit_key != fit_key:
            raise InputError(f"{option('key_added')}: '{key_added}' holds the results of another fit.")
    analysis = Analysis(FitView(adata, key_added or key, threads=settings.thread_count), settings, listener)
    analysis.name_states()
    return analysis


def analyses_written(adata: AnnData, key: str, fit_key: str) -> Written:
    return Written(adata, f"analyses:{key}", fit_key)


def _record(adata: AnnData, key: str, fit_key: str) -> dict[str, Any]:
    if (name := prefixed(ANALYSES, key)) not in adata.uns:
        analyses_written(adata, key, fit_key).put("uns", {name: {}})
    return adata.uns[name]
