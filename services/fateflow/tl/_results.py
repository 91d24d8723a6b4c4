"""Writing a fit or a projection into the user's AnnData."""

from typing import Any

import numpy as np
from anndata import AnnData

from fateflow.core.limits import has_layers
from fateflow.core.progress import Listener
from fateflow.core.refit import write_annotations, write_layers
from fateflow.core.written import own_copy
from fateflow.model.fixed import velocity_sample
from fateflow.model.layers import whole_layers
from fateflow.model.saved import SavedFit
from fateflow.model.summaries import Summaries
from fateflow.settings.fit import FitSettings
from fateflow.settings.project import ProjectSettings


def write_results(
    adata: AnnData,
    found: AnnData,
    summaries: Summaries,
    fit: SavedFit,
    fitted: np.ndarray,
    settings: FitSettings | ProjectSettings,
    subset: bool,
    key: str,
    listener: Listener,
) -> None:
    """`fitted` are the columns of `adata` that `found` has. The others are dropped, or get NaN or false."""
    columns, width = (np.arange(len(fitted)), len(fitted)) if subset else (fitted, adata.n_vars)
    layers: dict[str, Any]
    if has_layers(adata.n_obs, settings.all_layers):
        layers = whole_layers(summaries, columns, width, listener, settings.thread_count)
    else:
        layers = {"velocity_sample": velocity_sample(fit, columns, width, settings.thread_count)}
    own_copy(adata)
    if subset:
        adata._inplace_subset_var(fitted)
    write_annotations(adata, found, columns, key, dict(settings), listener)
    write_layers(adata, layers, key)
