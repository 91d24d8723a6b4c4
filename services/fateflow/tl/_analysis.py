"""What the analyses of a fit share: finding the fit, drawing from it, and writing beside it with nothing lost."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.fit_view import ANALYSES, NEAR_NEIGHBOURS, FitView
from fateflow.core.neighbours import umap_layout
from fateflow.core.notebook import prefixed, target
from fateflow.core.progress import Listener
from fateflow.core.user_columns import write_columns
from fateflow.errors import InputError
from fateflow.flow.lineages import Lineages
from fateflow.flow.space import Space
from fateflow.settings.downstream import DownstreamSettings
from fateflow.settings.spelling import option

if TYPE_CHECKING:  # They import torch, which fates and refusals do without.
    from fateflow.model.ensemble import Ensemble
    from fateflow.model.saved import SavedFit


class Analysis:
    """Reads through `view`, and writes to its AnnData under its key. What is slow to work out is kept."""

    def __init__(
        self, view: FitView, settings: DownstreamSettings, listener: Listener, fit: "SavedFit | None" = None
    ) -> None:
        """Without a `fit`, it is the one that the AnnData holds."""
        self.view, self.settings, self.listener, self._fit = view, settings, listener, fit

    @cached_property
    def ensemble(self) -> "Ensemble":
        from fateflow.model.ensemble import Ensemble
        from fateflow.model.posterior import DRAWS
        from fateflow.model.stored import fit_of

        fit = self._fit or fit_of(self.view.adata, self.view.fit_key)
        if self._fit is None and fit.genes != list(self.view.genes):
            raise InputError("Fitted genes have been removed, renamed or reordered since the fit. Fit again.")
        # The fit's own seed gives the very draws that its layers are the means of.
        draws, seed = max(self.settings.draws, DRAWS), fit.record["settings"]["seed"]
        return Ensemble(fit.posterior, draws, seed, float(self.view.record["time_origin"]))

    @cached_property
    def space(self) -> Space:
        return Space.of(self.view)

    @cached_property
    def lineages(self) -> Lineages:
        return Lineages.of(self.view)

    @cached_property
    def embedding(self) -> np.ndarray:
        if self.view.lacks_umap(self.settings.basis):
            near, distances = (part[:, :NEAR_NEIGHBOURS] for part in self.view.neighbours)
            self.view.adata.obsm["X_umap"] = umap_layout(self.view.components, near, distances, self.settings.seed)
        return self.view.embedding(self.settings.basis)

    @property
    def record(self) -> dict[str, Any]:
        return _record(self.view.adata, self.view.key)

    def put(self, part: str, entries: Mapping[str, Any]) -> None:
        """Write to "obs", "obsm" or another `part`, given the default names."""
        adata, named = self.view.adata, {prefixed(name, self.view.key): value for name, value in entries.items()}
        written = list(self.record.get("written", ()))
        if part == "obs":
            earlier, fit = [name for name in named if f"obs/{name}" in written], self.view.record
            moved = write_columns(adata.obs, pd.DataFrame(named), earlier, self.listener)
            fit |= {name: moved[column] for name, column in fit.items() if name.endswith("_key") and column in moved}
        else:
            getattr(adata, part).update(named)
        self.record["written"] = list(dict.fromkeys([*written, *(f"{part}/{name}" for name in named)]))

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
    if adata.is_view:
        adata._init_as_actual(adata.copy())  # As scanpy does, before it writes.
    if key_added and key_added != key:
        if not in_use:
            _record(adata, key_added)["source"] = key
        elif FitView(adata, key_added).fit_key != fit_key:
            raise InputError(f"{option('key_added')}: '{key_added}' holds the results of another fit.")
    return Analysis(FitView(adata, key_added or key, threads=settings.thread_count), settings, listener)


def forget_analyses(adata: AnnData, key: str) -> None:
    """Remove what was worked out from the fit under `key`, for a new fit to take its place."""
    for place in adata.uns.pop(prefixed(ANALYSES, key), {}).get("written", ()):
        part, _, name = place.partition("/")
        if name in getattr(adata, part):
            del getattr(adata, part)[name]
    for name, entry in list(adata.uns.items()):
        if name.endswith(ANALYSES) and isinstance(entry, Mapping) and entry.get("source") == key:
            forget_analyses(adata, name.removesuffix(f"_{ANALYSES}"))


def _record(adata: AnnData, key: str) -> dict[str, Any]:
    return adata.uns.setdefault(prefixed(ANALYSES, key), {})
