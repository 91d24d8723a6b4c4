"""A fit inside an AnnData, as plain arrays that `write_h5ad` keeps. Those of the cells follow any subsetting."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from fateflow.core.fit_view import POSTERIOR, SIGNATURES
from fateflow.core.notebook import prefixed
from fateflow.core.signatures import Signatures
from fateflow.errors import InputError
from fateflow.model.saved import CELL_ARRAYS, SavedFit, as_arrays, from_arrays


def store_fit(adata: AnnData, key: str, fit: SavedFit, signatures: Signatures | None) -> None:
    arrays = as_arrays(replace(fit, cells=[]))
    del arrays["cells"]
    by_cell = {name: np.asarray(arrays.pop(name)) for name in CELL_ARRAYS}
    adata.obsm[prefixed(POSTERIOR, key)] = np.vstack(
        [values.reshape(-1, adata.n_obs) for values in by_cell.values()]
    ).T.astype(np.float32)
    arrays["cell_arrays"] = {name: values[..., :1] for name, values in by_cell.items()}  # For their shapes and types.
    adata.uns[prefixed(POSTERIOR, key)] = arrays
    if signatures is None:
        adata.uns.pop(prefixed(SIGNATURES, key), None)
        return
    adata.uns[prefixed(SIGNATURES, key)] = {
        "molecules": signatures.molecules,
        "modules": signatures.modules,
        "genes": signatures.genes.reset_index(drop=True).rename(index=str),
        # Not as the columns of a table, whose names cannot hold a slash.
        "cluster_shares": signatures.cluster_shares.to_numpy(),
        "clusters": signatures.cluster_shares.columns.to_numpy(object),
        "verdict": signatures.verdict,
    }


def fit_of(adata: AnnData, key: str = "velocity") -> SavedFit:
    """The fit that `tl.velocity` left under `key`, for the cells that `adata` now has."""
    name = prefixed(POSTERIOR, key)
    if name not in adata.uns or name not in adata.obsm:
        raise _no_fit(key)
    arrays, rows = dict(adata.uns[name]), np.asarray(adata.obsm[name]).T
    for each in CELL_ARRAYS:
        like = arrays["cell_arrays"][each]
        own, rows = rows[: like.size], rows[like.size :]
        arrays[each] = np.ascontiguousarray(own.reshape(*like.shape[:-1], -1), like.dtype)
    return from_arrays(arrays | {"cells": adata.obs_names})


def signatures_of(adata: AnnData, key: str = "velocity") -> Signatures:
    if (stored := adata.uns.get(prefixed(SIGNATURES, key))) is None:
        raise _no_fit(key)
    shares = pd.DataFrame(stored["cluster_shares"], stored["modules"].index, stored["clusters"])
    return Signatures(stored["molecules"], stored["modules"], stored["genes"].astype(str), shares, stored["verdict"])


def _no_fit(key: str) -> InputError:
    return InputError(f"The AnnData holds no fit under the key '{key}'. Run ff.tl.velocity on it first.")
