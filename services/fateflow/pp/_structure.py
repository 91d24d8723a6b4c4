"""The functions of `ff.pp` that describe the cells, from spliced plus unspliced counts."""

import numpy as np
from anndata import AnnData

from fateflow.core.limits import MIN_CELLS
from fateflow.core.notebook import notebook_call, target
from fateflow.errors import InputError
from fateflow.pp._working import NAME, holdable, settings_from, working_cells, write_obs
from fateflow.qc.embedding import Neighbourhood
from fateflow.qc.markers import find_markers
from fateflow.qc.subset import in_fixed_order
from fateflow.settings.prepare import RESOLUTION, PrepareSettings


def cluster(
    adata: AnnData,
    *,
    resolution: float = RESOLUTION,
    seed: int = 0,
    threads: int | None = None,
    key_added: str = "clusters",
    copy: bool = False,
) -> AnnData | None:
    """Find Leiden clusters that know nothing of the split between the layers, as the test of direction needs.

    Reads the raw `layers`, and writes `obs["clusters"]`. A column of yours with that name becomes `clusters_input`.

    Parameters
    ----------
    adata
        Cells.
    resolution
        Higher gives more clusters.
    seed, threads
        Of all random numbers; to use, or None for all cores.
    key_added
        The column to write.
    copy
        Return a changed copy, and leave `adata` as it is.

    Examples
    --------
    >>> ff.pp.cluster(adata, key_added="leiden")
    >>> adata.obs["leiden"].cat.categories[0]
    '0'
    """
    arguments = dict(locals())
    with notebook_call(threads) as listener:
        adata = target(adata, copy)
        found, back = _neighbourhood(adata, settings_from(arguments))
        write_obs(adata, listener, **{key_added: found.clusters()[back]})
        if key_added == "clusters":
            adata.uns["cluster_source"] = "fateflow"
    return adata if copy else None


def embed(
    adata: AnnData, *, seed: int = 0, threads: int | None = None, key_added: str | None = None, copy: bool = False
) -> AnnData | None:
    """Add principal components and a UMAP.

    Reads the raw `layers`. Writes `obsm["X_pca"]` and `obsm["X_umap"]` where they are missing.

    Parameters
    ----------
    adata
        Cells.
    seed, threads
        Of all random numbers; to use, or None for all cores.
    key_added
        Write `X_pca_KEY` and `X_umap_KEY`, beside those that you have.
    copy
        Return a changed copy, and leave `adata` as it is.

    Examples
    --------
    >>> ff.pp.embed(adata, key_added="new")
    >>> adata.obsm["X_umap_new"].shape[1]
    2
    """
    arguments = dict(locals())
    with notebook_call(threads) as listener:
        adata = target(adata, copy)
        found, back = _neighbourhood(adata, settings_from(arguments))
        for key, make in {"X_pca": lambda: found.points, "X_umap": found.umap}.items():
            if key_added or key not in adata.obsm:
                adata.obsm[f"{key}_{key_added}" if key_added else key] = make()[back]
            else:
                listener.warn(f"Your {key} was kept. For a new one beside it, give `key_added`.")
    return adata if copy else None


def markers(
    adata: AnnData, *, cluster_key: str | None = None, key_added: str = "markers", copy: bool = False
) -> AnnData | None:
    """Rank the genes that mark each cluster, by Welch's t of logged totals against the other clusters.

    Reads the raw `layers` and `obs["clusters"]`. Writes `uns["markers"]`, a table of each cluster's top 50 genes.

    Parameters
    ----------
    adata
        Clustered cells.
    cluster_key
        The column of `obs` with the clusters. None: `clusters` or the like.
    key_added
        The key in `uns`.
    copy
        Return a changed copy, and leave `adata` as it is.

    Examples
    --------
    >>> ff.pp.markers(adata)
    >>> list(adata.uns["markers"].columns[:3])
    ['cluster', 'rank', 'gene']
    """
    arguments = dict(locals())
    with notebook_call():
        adata = target(adata, copy)
        cells = working_cells(adata, settings_from(arguments))
        if "clusters" not in cells.obs:
            raise InputError(f"{NAME} has no clusters. Name their column in `cluster_key`, or run ff.pp.cluster.")
        adata.uns[key_added] = holdable(find_markers(cells, adata.var_names))
    return adata if copy else None


def _neighbourhood(adata: AnnData, settings: PrepareSettings) -> tuple[Neighbourhood, np.ndarray]:
    """Also the order that puts its cells back as they are in `adata`."""
    if adata.n_obs < MIN_CELLS or adata.n_vars < 3:
        raise InputError(f"{NAME} has {adata.n_obs} cells and {adata.n_vars} genes. {MIN_CELLS} and 3 are needed.")
    work, rows = in_fixed_order(working_cells(adata, settings))
    return Neighbourhood.of(work.X, settings), np.argsort(rows)
